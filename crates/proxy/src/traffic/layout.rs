//! A route as one type of traffic in one cell sees it.

use std::ops::{BitOr, BitOrAssign};
use std::sync::Arc;

use foldhash::HashMap;
use segue_core::{DatabaseId, Placement, Route, TrafficType, WorkflowName};

/// A set of the things that move separately: the rest, and each scope. It has meaning only
/// together with a [`Layout`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Parts(pub(super) u64);

impl Parts {
    pub const NONE: Self = Self(0);
    pub const REST: Self = Self(1);
    pub const ALL: Self = Self(u64::MAX);

    /// Parts past the last bit share it, so they are held together and must be in one database.
    fn only(index: usize) -> Self {
        Self(1 << index.min(63))
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn is_several(self) -> bool {
        self.0.count_ones() > 1
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn covers(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Parts {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Parts {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

pub struct Layout {
    pub route: Arc<Route>,
    pub traffic: TrafficType,
    cell: Option<String>,
    /// The database of each part.
    databases: Vec<DatabaseId>,
    /// For each relation name in any scope, the schemas that have it.
    schemas: HashMap<String, Vec<(String, Parts)>>,
}

impl Layout {
    pub fn new(route: Arc<Route>, traffic: TrafficType, cell: Option<&str>) -> Self {
        let databases = route.placements().map(|place| place.database(traffic, cell)).collect();
        let mut schemas: HashMap<_, Vec<_>> = HashMap::default();
        for (index, scope) in route.scopes.iter().enumerate() {
            for relation in &scope.relations {
                let entry = (relation.schema.clone(), Parts::only(index + 1));
                schemas.entry(relation.name.clone()).or_default().push(entry);
            }
        }
        Self { route, traffic, cell: cell.map(str::to_owned), databases, schemas }
    }

    pub fn has_scopes(&self) -> bool {
        self.databases.len() > 1
    }

    /// Whether this traffic goes to more than one database.
    pub fn is_split(&self) -> bool {
        self.databases.iter().any(|&database| database != self.home())
    }

    /// The database of the rest, where sessions start.
    pub fn home(&self) -> DatabaseId {
        self.databases[0]
    }

    pub fn databases_of(&self, parts: Parts) -> Vec<DatabaseId> {
        let mut databases: Vec<_> = self.indexes(parts).map(|it| self.databases[it]).collect();
        databases.sort_unstable();
        databases.dedup();
        databases
    }

    /// Each database in use with one of its parts, the home first.
    pub fn places(&self) -> Vec<(DatabaseId, Parts)> {
        let is_first = |&index: &usize| !self.databases[..index].contains(&self.databases[index]);
        let firsts = (0..self.databases.len()).filter(is_first);
        firsts.map(|index| (self.databases[index], Parts::only(index))).collect()
    }

    pub fn servers(&self, database: DatabaseId) -> Vec<&str> {
        self.route.servers(database, self.traffic, self.cell.as_deref())
    }

    /// The servers in the order in which to try them. `turn` spreads the load.
    pub fn servers_in_turn(&self, database: DatabaseId, turn: u64) -> Vec<&str> {
        let mut servers = self.servers(database);
        let first = turn as usize % servers.len();
        servers.rotate_left(first);
        servers
    }

    pub fn uses(&self, database: DatabaseId, server: &str) -> bool {
        self.databases.contains(&database) && self.servers(database).contains(&server)
    }

    /// Whether any scope has a relation of this name, in whichever schema.
    pub fn knows(&self, name: &str) -> bool {
        self.schemas.contains_key(name)
    }

    pub fn scope_of(&self, schema: &str, name: &str) -> Option<Parts> {
        let found = self.schemas.get(name)?.iter().find(|(candidate, _)| candidate == schema);
        found.map(|&(_, part)| part)
    }

    /// The one database that has all of `parts`, if there is one.
    pub fn database_of(&self, parts: Parts) -> Option<DatabaseId> {
        let mut databases = self.indexes(parts).map(|index| self.databases[index]);
        let first = databases.next()?;
        databases.all(|other| other == first).then_some(first)
    }

    /// The workflow of each part, and `None` for the rest.
    pub fn workflows(&self, parts: Parts) -> Vec<Option<WorkflowName>> {
        let workflow =
            |index: usize| Some(self.route.scopes[index.checked_sub(1)?].workflow.clone());
        self.indexes(parts).map(workflow).collect()
    }

    /// The parts of which `next` sends anything elsewhere.
    pub fn moved_by(&self, next: &Route) -> Parts {
        let (traffic, cell) = (self.traffic, self.cell.as_deref());
        let differs = |now: &Placement, then: &Placement| {
            let (now, then) = (now.database(traffic, cell), then.database(traffic, cell));
            now != then || self.servers(now) != next.servers(then, traffic, cell)
        };
        let mut moved =
            if differs(&self.route.rest, &next.rest) { Parts::REST } else { Parts::NONE };
        for relation in self.route.scopes.iter().chain(&next.scopes).flat_map(|it| &it.relations) {
            if differs(self.route.placement_of(relation), next.placement_of(relation)) {
                moved |= self.scope_of(&relation.schema, &relation.name).unwrap_or(Parts::REST);
            }
        }
        moved
    }

    fn indexes(&self, parts: Parts) -> impl Iterator<Item = usize> {
        (0..self.databases.len()).filter(move |&index| parts.overlaps(Parts::only(index)))
    }
}
