//! One table's changes that are not written yet.

use foldhash::HashSet;
use segue_core::{Database, Error, Event, Key, Result, Row, Table, TableChanges};

use crate::feed::upsert::{Lookup, Upserts};
use crate::stream::Fold;

const ROW_BYTES: usize = 64;

#[derive(Default)]
pub struct Batch {
    pub keyed: Upserts,
    /// Rows of a table without a key, each with whether it comes or goes.
    keyless: Vec<(bool, Vec<u8>)>,
    keyless_bytes: usize,
    /// Documents whose update came without them. MongoDB had deleted them by then, if all is well.
    pub vanished: HashSet<Key>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.keyed.is_empty() && self.keyless.is_empty() && self.vanished.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.keyed.bytes() + self.keyless_bytes
    }

    pub fn add_keyless(&mut self, comes: bool, row: Vec<u8>) {
        self.keyless_bytes += ROW_BYTES + row.len();
        self.keyless.push((comes, row));
    }

    pub fn truncate(&mut self) {
        *self = Self::default();
        self.keyed.truncate();
    }

    pub async fn resolve(
        &self,
        database: &dyn Database,
        table: &Table,
        lookup: Lookup,
    ) -> Result<TableChanges<'_>> {
        if let Some(key) = self.vanished.iter().next() {
            let (name, key) = (&table.name, table.describe_key(Row(key)));
            return Err(Error::failed(format!("an update of {name}, {key}, has no document"))
                .hint(
                    "give the connector capture.mode=change_streams_update_full, and start over",
                ));
        }
        let keyed = self.keyed.resolve(database, table, lookup).await?;
        if self.keyless.is_empty() {
            return Ok(keyed);
        }
        let mut fold = Fold::default();
        for (comes, row) in &self.keyless {
            let event = match comes {
                true => Event::Insert { table: 0, key: Row::default(), row: Row(row) },
                false => Event::Delete { table: 0, key: Row(row) },
            };
            fold.add(event, false);
        }
        Ok(TableChanges { truncate: keyed.truncate, ..fold.finish() })
    }
}
