//! Where a proxy sends traffic. A route outlives the workflows that change it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, TableName, WorkflowName};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrafficType {
    /// All writes, and the reads of the clients that write.
    Primary,
    Replica,
    Rdonly,
}

impl TrafficType {
    pub const ALL: [Self; 3] = [Self::Primary, Self::Replica, Self::Rdonly];
    pub const READS: [Self; 2] = [Self::Replica, Self::Rdonly];
}

impl FromStr for TrafficType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().as_str() {
            "primary" | "master" => Ok(Self::Primary),
            "replica" => Ok(Self::Replica),
            "rdonly" => Ok(Self::Rdonly),
            _ => Err(Error::usage("a traffic type is primary, replica or rdonly")),
        }
    }
}

impl fmt::Display for TrafficType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(["primary", "replica", "rdonly"][*self as usize])
    }
}

/// An index into [`Route::databases`]. Databases are only ever added, so it keeps its meaning.
pub type DatabaseId = usize;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    /// Rises with every change, so that a late announcement cannot undo a newer one.
    pub revision: u64,
    pub databases: Vec<RouteDatabase>,
    /// For all that no scope names, and for statements that name no table.
    pub rest: Placement,
    /// Tables that have moved, or are moving, without the rest. No table is in two.
    pub scopes: Vec<Scope>,
}

/// URLs here hold no user or password: clients bring their own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RouteDatabase {
    pub url: String,
    pub replicas: Vec<Replica>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replica {
    pub traffic: TrafficType,
    /// `None` serves every cell that has no replica of its own.
    pub cell: Option<String>,
    pub url: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    pub workflow: WorkflowName,
    /// Tables, with the parents, views and sequences that move along.
    pub relations: BTreeSet<TableName>,
    pub placement: Placement,
}

/// The database for each type of traffic.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub primary: DatabaseId,
    pub replica: Reads,
    pub rdonly: Reads,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reads {
    pub other_cells: DatabaseId,
    /// Only the cells that differ from the others.
    pub cells: BTreeMap<String, DatabaseId>,
}

impl Route {
    pub fn to(url: String) -> Self {
        let databases = vec![RouteDatabase { url, replicas: Vec::new() }];
        Self { revision: 1, databases, rest: Placement::all_on(0), scopes: Vec::new() }
    }

    pub fn placement_of(&self, relation: &TableName) -> &Placement {
        let scope = self.scopes.iter().find(|scope| scope.relations.contains(relation));
        scope.map_or(&self.rest, |scope| &scope.placement)
    }

    pub fn placements(&self) -> impl Iterator<Item = &Placement> {
        std::iter::once(&self.rest).chain(self.scopes.iter().map(|scope| &scope.placement))
    }

    /// The servers that may take this traffic: the cell's own replicas, or else those of no cell,
    /// or else the primary. Never empty.
    pub fn servers(&self, id: DatabaseId, traffic: TrafficType, cell: Option<&str>) -> Vec<&str> {
        let database = &self.databases[id];
        let replicas = |cell: Option<&str>| {
            let listed = database.replicas.iter();
            let fitting = listed.filter(|r| r.traffic == traffic && r.cell.as_deref() == cell);
            Some(fitting.map(|r| r.url.as_str()).collect::<Vec<_>>())
                .filter(|urls| !urls.is_empty())
        };
        replicas(cell).or_else(|| replicas(None)).unwrap_or_else(|| vec![&database.url])
    }
}

impl Placement {
    pub fn all_on(id: DatabaseId) -> Self {
        let reads = || Reads { other_cells: id, cells: BTreeMap::new() };
        Self { primary: id, replica: reads(), rdonly: reads() }
    }

    pub fn database(&self, traffic: TrafficType, cell: Option<&str>) -> DatabaseId {
        let Some(reads) = self.reads(traffic) else { return self.primary };
        cell.and_then(|cell| reads.cells.get(cell).copied()).unwrap_or(reads.other_cells)
    }

    pub fn reads(&self, traffic: TrafficType) -> Option<&Reads> {
        [None, Some(&self.replica), Some(&self.rdonly)][traffic as usize]
    }

    /// Sends one type of traffic to `id`, in `cells` or, if there are none, everywhere. Writes
    /// have one place whatever the cell.
    pub fn send(&mut self, traffic: TrafficType, cells: &[String], id: DatabaseId) {
        let reads = match traffic {
            TrafficType::Primary => return self.primary = id,
            TrafficType::Replica => &mut self.replica,
            TrafficType::Rdonly => &mut self.rdonly,
        };
        if cells.is_empty() {
            *reads = Reads { other_cells: id, cells: BTreeMap::new() };
        }
        reads.cells.extend(cells.iter().map(|cell| (cell.clone(), id)));
        reads.cells.retain(|_, database| *database != reads.other_cells);
    }

    /// Whether any read type, in any cell, goes to `id`.
    pub fn has_reads_on(&self, id: DatabaseId) -> bool {
        let uses =
            |reads: &Reads| reads.other_cells == id || reads.cells.values().any(|d| *d == id);
        uses(&self.replica) || uses(&self.rdonly)
    }
}
