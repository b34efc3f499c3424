//! What the change stream is asked for, and what its events say.

use std::collections::HashMap;

use bson::{RawBsonRef, RawDocument, RawDocumentBuf, doc};
use segue_core::{Cell, Error, Position, Result, Row, Table, TableId};

use crate::error::Outcome;
use crate::row::{ID, Layout};
use crate::server::{cluster_time, position};

pub struct Watched {
    pub id: TableId,
    pub table: Table,
    pub layout: Layout,
}

impl Watched {
    /// Appends the row of an update that changes nothing.
    pub fn write_unchanged(&self, key: Row<'_>, row: &mut Vec<u8>) {
        for column in self.table.written_columns() {
            match column == ID {
                true => row.extend_from_slice(key.0),
                false => Cell::Unchanged.write(row),
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Insert,
    Update,
    Delete,
    /// The collection was dropped or renamed, or another took its name.
    Replaced,
}

pub struct Change<'a> {
    pub time: Position,
    pub wall_micros: Option<i64>,
    pub kind: Kind,
    pub collection: &'a Watched,
    /// `{_id: …}`
    pub key: Option<&'a RawDocument>,
    pub document: Option<&'a RawDocument>,
}

/// The collections whose changes are wanted, by name.
pub struct Watchlist(HashMap<String, Watched>);

impl Watchlist {
    pub fn new(tables: &[(TableId, Table)]) -> Result<Self> {
        let mut all = HashMap::new();
        for (id, table) in tables {
            if !table.is_keyed() {
                let name = &table.name;
                return Err(Error::failed(format!("{name} can be followed only by its _id"))
                    .hint("remove its filter and expressions from the spec"));
            }
            let watched = Watched { id: *id, table: table.clone(), layout: Layout::new(table)? };
            all.insert(table.name.name.clone(), watched);
        }
        Ok(Self(all))
    }

    /// Opens the stream at the events of the time `first`.
    pub fn command(&self, first: Position) -> Outcome<RawDocumentBuf> {
        let names: Vec<_> = self.0.keys().cloned().collect();
        let pipeline = vec![
            doc! { "$changeStream": {
                "startAtOperationTime": cluster_time(first),
                "fullDocument": "whenAvailable",
            } },
            doc! { "$match": { "$or": [
                { "ns.coll": { "$in": names.clone() } },
                { "to.coll": { "$in": names } },
                { "operationType": "dropDatabase" },
            ] } },
            // An event may be little larger than the largest document, so it holds only one copy.
            doc! { "$project": {
                "operationType": 1, "clusterTime": 1, "wallTime": 1, "ns": 1, "to": 1,
                "documentKey": 1, "fullDocument": 1,
            } },
        ];
        Ok(doc! { "aggregate": 1, "pipeline": pipeline, "cursor": {} }.try_into()?)
    }

    /// Appends what `event` does to the watched collections, and returns its time.
    pub fn decode<'a>(
        &'a self,
        event: &'a RawDocument,
        changes: &mut Vec<Change<'a>>,
    ) -> Outcome<Position> {
        let (mut operation, mut time, mut wall_micros) = ("", None, None);
        let (mut names, mut key, mut document) = ([None; 2], None, None);
        for field in event {
            let (name, value) = field?;
            match (name.as_str(), value) {
                ("operationType", RawBsonRef::String(it)) => operation = it,
                ("clusterTime", RawBsonRef::Timestamp(it)) => time = Some(position(it)),
                ("wallTime", RawBsonRef::DateTime(it)) => {
                    wall_micros = Some(it.timestamp_millis() * 1000);
                }
                ("ns", RawBsonRef::Document(it)) => names[0] = it.get_str("coll").ok(),
                ("to", RawBsonRef::Document(it)) => names[1] = it.get_str("coll").ok(),
                ("documentKey", RawBsonRef::Document(it)) => key = Some(it),
                ("fullDocument", RawBsonRef::Document(it)) => document = Some(it),
                _ => {}
            }
        }
        let time = time.ok_or_else(|| Error::failed("a change event has no cluster time"))?;
        let kind = match operation {
            "insert" => Kind::Insert,
            "update" | "replace" => Kind::Update,
            "delete" => Kind::Delete,
            "drop" | "rename" => Kind::Replaced,
            "dropDatabase" => {
                return Err(Error::failed("the database whose changes are followed was dropped")
                    .hint("end the workflow with segue abort")
                    .into());
            }
            other => return Err(Error::failed(format!("unknown change event {other:?}")).into()),
        };
        for collection in names.into_iter().filter_map(|name| self.0.get(name?)) {
            changes.push(Change { time, wall_micros, kind, collection, key, document });
        }
        Ok(time)
    }
}

/// A token is a hexadecimal key that begins with a type byte and the cluster time.
pub fn token_time(token: &RawDocument) -> Outcome<Position> {
    let digits = token.get_str("_data")?.strip_prefix("82").and_then(|rest| rest.get(..16));
    let time = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
    Ok(Position(time.ok_or_else(|| Error::failed("a resume token has an unknown form"))?))
}
