//! The last word on each row of a table, for sources that cannot tell an insert from an update.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use segue_core::{Cell, Codec, Database, Error, Key, Kind, Part, Result, Row, Table, TableChanges};

use crate::stream::order;

/// What an entry costs beside its key and cells.
const ENTRY_BYTES: usize = 128;

/// Keys and rows hold the target's cells. The table must have a key.
#[derive(Default)]
pub struct Upserts {
    truncate: bool,
    rows: HashMap<Key, Entry>,
    bytes: usize,
}

#[derive(Default)]
struct Entry {
    /// A deleted row keeps them, since it may come back under another key.
    cells: Vec<u8>,
    is_deleted: bool,
    /// Where the cells that are still unchanged come from.
    origin: Origin,
    /// Whether it may be left out if there is no row to take those cells from.
    is_repeat: bool,
}

#[derive(Default, Clone)]
enum Origin {
    #[default]
    SameKey,
    OtherKey(Key),
    Nowhere,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lookup {
    Needed,
    /// Takes all rows for new, if it can. Writing them fails if one is not.
    Hopeful,
}

impl Upserts {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        !self.truncate && self.rows.is_empty()
    }

    /// Cells that are unchanged keep the value that the row has.
    pub fn put(&mut self, key: Row<'_>, row: Row<'_>) {
        self.put_or_repeat(key, row, false);
    }

    /// A repeated change may be of a row that a later one has deleted already.
    pub fn put_or_repeat(&mut self, key: Row<'_>, row: Row<'_>, is_repeat: bool) {
        self.change(key, |entry| {
            if entry.is_deleted {
                *entry = Entry { origin: Origin::Nowhere, ..Entry::default() };
            }
            let is_whole = entry.cells.is_empty() || row.is_complete();
            entry.cells = if is_whole { row.0.to_vec() } else { row.over(Row(&entry.cells)) };
            entry.is_repeat = is_repeat;
        });
    }

    /// Makes `key` start out as the row that was deleted under `old_key`, if there is one.
    pub fn rekey(&mut self, old_key: Row<'_>, key: Row<'_>) {
        let Some(old) = self.rows.get(old_key.0).filter(|old| old.is_deleted) else { return };
        let origin = match &old.origin {
            Origin::SameKey => Origin::OtherKey(old_key.0.into()),
            origin => origin.clone(),
        };
        let moved = Entry { cells: old.cells.clone(), origin, ..Entry::default() };
        self.change(key, |entry| *entry = moved);
    }

    pub fn delete(&mut self, key: Row<'_>) {
        self.change(key, |entry| entry.is_deleted = true);
    }

    pub fn truncate(&mut self) {
        *self = Self { truncate: true, ..Self::default() };
    }

    fn change(&mut self, key: Row<'_>, change: impl FnOnce(&mut Entry)) {
        let entry = self.rows.entry(key.0.into()).or_insert_with(|| {
            self.bytes += ENTRY_BYTES + key.0.len();
            Entry::default()
        });
        self.bytes -= entry.cells.len();
        change(entry);
        self.bytes += entry.cells.len();
    }

    /// Asks which rows the table has. So it must come before the transaction that writes them.
    pub async fn resolve(
        &self,
        database: &dyn Database,
        table: &Table,
        lookup: Lookup,
    ) -> Result<TableChanges<'_>> {
        let may_be_new = |entry: &Entry| !entry.is_deleted && Row(&entry.cells).is_complete();
        let is_hopeful = lookup == Lookup::Hopeful && self.rows.values().all(may_be_new);
        let present = match self.truncate || self.rows.is_empty() || is_hopeful {
            true => HashSet::default(),
            false => self.present(database, table).await?,
        };
        self.changes(present).map_err(|key| {
            let (name, key) = (&table.name, table.describe_key(key));
            Error::failed(format!("a change to {name} leaves out a value, and it has no row {key}"))
                .hint("insert that row with the source's values, and run the command again")
        })
    }

    /// Fails with the key of a row whose unchanged cells are nowhere to be had.
    fn changes<'a>(&'a self, mut present: HashSet<&'a [u8]>) -> Result<TableChanges<'a>, Row<'a>> {
        let mut changes = TableChanges { truncate: self.truncate, ..TableChanges::default() };
        // Sorted writes touch each page of the key's index once.
        let mut rows: Vec<_> = self.rows.iter().map(|(key, it)| (order(Row(key)), it)).collect();
        rows.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let mut rest = Vec::with_capacity(rows.len());
        for ((_, key), entry) in rows {
            let row = Some(Row(&entry.cells)).filter(|_| !entry.is_deleted);
            let lacks_cells = row.is_some_and(|row| !row.is_complete());
            let origin = match &entry.origin {
                Origin::SameKey => Some(key),
                Origin::OtherKey(origin) => Some(&**origin),
                Origin::Nowhere => None,
            };
            if !lacks_cells {
                rest.push((key, row));
            } else if let Some(origin) = origin.filter(|it| *it != key && present.remove(it)) {
                changes.moves.push((Row(origin), Cow::from(&entry.cells)));
                rest.push((key, None));
            } else if (origin == Some(key) || entry.is_repeat) && present.remove(key) {
                changes.updates.push((Row(key), Cow::from(&entry.cells)));
            } else if !entry.is_repeat {
                return Err(Row(key));
            }
        }
        for (key, row) in rest {
            match (present.contains(key), row) {
                (true, Some(row)) => changes.updates.push((Row(key), row.0.into())),
                (false, Some(row)) => changes.inserts.push(row.0.into()),
                (true, None) => changes.deletes.push(Row(key)),
                (false, None) => {}
            }
        }
        Ok(changes)
    }

    /// The keys that the table has exactly. A row that only a collation takes for the same is not.
    async fn present(&self, database: &dyn Database, table: &Table) -> Result<HashSet<&[u8]>> {
        let column = |name: &String| table.columns.iter().find(|it| it.name == *name).cloned();
        let keys =
            Table { columns: table.key.iter().filter_map(column).collect(), ..table.clone() };
        let codecs: Vec<_> =
            table.key.iter().map(|name| database.codec(table, name, &Kind::Any)).collect();
        let wanted: HashMap<_, _> =
            self.rows.keys().map(|key| (plain(Row(key), &codecs), &**key)).collect();
        let reader = database.latest();
        let part = Part::Keys(self.rows.keys().cloned().collect());
        let mut rows = reader.packed_rows(&keys, &part).await?;
        let (mut present, mut has_strangers) = (HashSet::default(), false);
        while let Some(chunk) = rows.next().await? {
            for key in Row(&chunk.bytes).split(codecs.len()) {
                let found = wanted.get(&plain(key, &codecs));
                has_strangers |= found.is_none();
                present.extend(found);
            }
        }
        drop(rows);
        // Only the server can compare the types that have no plain form.
        if has_strangers && table.key.iter().any(|it| database.kind(table, it) == Kind::Other) {
            for key in self.rows.keys() {
                let mut rows = reader.packed_rows(&keys, &Part::Keys(vec![key.clone()])).await?;
                while let Some(chunk) = rows.next().await? {
                    present.extend((!chunk.bytes.is_empty()).then_some(&**key));
                }
            }
        }
        Ok(present)
    }
}

/// A server may print a cell in another way than it was given.
fn plain(key: Row<'_>, codecs: &[Option<Box<dyn Codec>>]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(key.0.len());
    for (cell, codec) in key.cells().zip(codecs) {
        let start = plain.len();
        let (Cell::Value(value), Some(codec)) = (cell, codec) else {
            cell.write(&mut plain);
            continue;
        };
        if Cell::write_with(&mut plain, |out| codec.decode(value, out)).is_err() {
            plain.truncate(start);
            cell.write(&mut plain);
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    fn packed(values: &[Option<u8>]) -> Vec<u8> {
        Row::pack(values.iter().map(|value| {
            value.as_ref().map_or(Cell::Unchanged, |it| Cell::Value(std::slice::from_ref(it)))
        }))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::with_cases(1000)
        })]

        #[test]
        fn changes_have_the_effect_of_the_steps(
            steps in prop::collection::vec((0..20u8, 0..5u8, 0..5u8, any::<Option<u8>>()), 0..30),
        ) {
            let start = |key| (packed(&[Some(key)]), packed(&[Some(key), Some(key)]));
            let mut actual: BTreeMap<_, _> = (0..3).map(start).collect();
            let (mut expected, mut upserts) = (actual.clone(), Upserts::default());
            for (kind, old, new, value) in steps {
                let new = if kind < 12 { old } else { new };
                let (old_key, key) = (packed(&[Some(old)]), packed(&[Some(new)]));
                if kind == 0 {
                    expected.clear();
                    upserts.truncate();
                } else if kind < 4 {
                    expected.remove(&key);
                    upserts.delete(Row(&key));
                } else if old == new || !expected.contains_key(&key) {
                    let earlier = expected.remove(&old_key);
                    let row = packed(&[Some(new), value.or(earlier.is_none().then_some(9))]);
                    let whole = Row(&row).over(Row(earlier.as_ref().unwrap_or(&row)));
                    expected.insert(key.clone(), whole);
                    if old != new {
                        upserts.delete(Row(&old_key));
                        upserts.rekey(Row(&old_key), Row(&key));
                    }
                    upserts.put(Row(&key), Row(&row));
                }
            }
            if upserts.truncate {
                actual.clear();
            }
            let present: Vec<_> = actual.keys().cloned().collect();
            let changes = upserts.changes(present.iter().map(|key| &key[..]).collect()).unwrap();
            changes.deletes.iter().for_each(|key| assert!(actual.remove(key.0).is_some()));
            let take = |(key, row): &(Row<'_>, Cow<'_, [u8]>)| {
                Row(row).over(Row(&actual.remove(key.0).unwrap()))
            };
            let changed: Vec<_> = changes.updates.iter().chain(&changes.moves).map(take).collect();
            for row in changed.into_iter().chain(changes.inserts.iter().map(|row| row.to_vec())) {
                prop_assert!(actual.insert(Row::pack(Row(&row).cells().take(1)), row).is_none());
            }
            prop_assert_eq!(actual, expected);
        }
    }
}
