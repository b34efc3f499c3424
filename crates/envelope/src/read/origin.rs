//! The `source` of a message: its table, and its place in the source's log.

use std::borrow::Cow;

use segue_core::TableName;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::record::Text;

/// Members are kept as they are spelled, since their types differ between connectors and versions.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Origin<'a> {
    version: Option<&'a RawValue>,
    connector: Option<&'a RawValue>,
    schema: Option<&'a RawValue>,
    table: Option<&'a RawValue>,
    collection: Option<&'a RawValue>,
    snapshot: Option<&'a RawValue>,
    ts_ms: Option<&'a RawValue>,
    sequence: Option<&'a RawValue>,
    lsn: Option<&'a RawValue>,
    file: Option<&'a RawValue>,
    pos: Option<&'a RawValue>,
    row: Option<&'a RawValue>,
}

/// Grows from one change to the next, or stays the same for rows that were written together.
pub type Order = [u64; 3];

fn text(value: Option<&RawValue>) -> Option<Cow<'_, str>> {
    serde_json::from_str(value?.get()).ok().map(|Text(text)| text)
}

fn number(value: Option<&RawValue>) -> Option<u64> {
    value?.get().parse().ok()
}

impl Origin<'_> {
    pub fn is_mysql(&self) -> bool {
        self.connector.is_some_and(|it| matches!(it.get(), "\"mysql\"" | "\"mariadb\""))
    }

    pub fn is_segue(&self) -> bool {
        self.version.is_some_and(|it| it.get().starts_with("\"segue"))
    }

    pub fn is_document(&self) -> bool {
        self.connector.is_some_and(|it| it.get() == "\"mongodb\"")
    }

    pub fn table(&self) -> Option<TableName> {
        let name = text(self.table).or_else(|| text(self.collection))?;
        Some(TableName::new(text(self.schema).unwrap_or_default(), name))
    }

    /// Whether it is the first row of its table's snapshot, and whether the last. An only row is last.
    pub fn snapshot_ends(&self) -> (bool, bool) {
        let starts = |word| self.snapshot.is_some_and(|it| it.get().starts_with(word));
        (starts("\"first"), starts("\"last"))
    }

    pub fn unix_millis(&self) -> u64 {
        number(self.ts_ms).unwrap_or(0)
    }

    /// Where it was logged. That is not the order of commits, but a truncation's lock keeps it
    /// apart from the other changes to its table.
    pub fn logged_at(&self) -> Option<[u64; 2]> {
        if self.is_segue() {
            return self.order().map(|[position, ..]| [0, position]);
        } else if let Some(lsn) = number(self.lsn) {
            return Some([0, lsn]);
        }
        Some([text(self.file)?.rsplit('.').next()?.parse().ok()?, number(self.pos)?])
    }

    pub fn order(&self) -> Option<Order> {
        if self.file.is_some() && !self.is_segue() {
            let [file, position] = self.logged_at()?;
            return Some([file, position, number(self.row)?]);
        }
        let [commit, change]: [Option<String>; 2] =
            serde_json::from_str(&text(self.sequence)?).ok()?;
        Some([commit.map_or(Some(0), |it| it.parse().ok())?, change?.parse().ok()?, 0])
    }
}
