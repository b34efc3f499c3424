//! Reduces a run of changes to one change a row.

use std::borrow::Cow;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use segue_core::{Event, Row, TableChanges};

/// The result depends only on the events, which lets a batch be cut the same way after a crash.
#[derive(Default)]
pub struct Fold<'a> {
    truncate: bool,
    deletes: Vec<Row<'a>>,
    /// The rows that the run leaves behind, by their last key.
    rows: HashMap<Row<'a>, Written<'a>>,
    keyless_inserts: Vec<Row<'a>>,
}

struct Written<'a> {
    /// The key that the row had before the run, if it existed.
    origin: Option<Row<'a>>,
    cells: Cow<'a, [u8]>,
}

impl<'a> Written<'a> {
    fn update(&mut self, row: Row<'a>) {
        self.cells =
            if row.is_complete() { row.0.into() } else { row.over(Row(&self.cells)).into() };
    }
}

impl<'a> Fold<'a> {
    /// Takes one table's events in order.
    #[inline]
    pub fn add(&mut self, event: Event<'a>, keyed: bool) {
        match event {
            Event::Insert { row, .. } if !keyed => self.keyless_inserts.push(row),
            Event::Insert { key, row, .. } => {
                self.rows.insert(key, Written { origin: None, cells: row.0.into() });
            }
            Event::Update { old_key, key, row, .. } if old_key == key => match self.rows.entry(key)
            {
                Entry::Occupied(written) => written.into_mut().update(row),
                Entry::Vacant(free) => {
                    free.insert(Written { origin: Some(key), cells: row.0.into() });
                }
            },
            Event::Update { old_key, key, row, .. } => {
                let fresh = || Written { origin: Some(old_key), cells: row.0.into() };
                let mut written = self.rows.remove(&old_key).unwrap_or_else(fresh);
                written.update(row);
                self.rows.insert(key, written);
            }
            Event::Delete { key, .. } => {
                self.deletes.extend(self.rows.remove(&key).map_or(Some(key), |row| row.origin));
            }
            Event::Truncate { .. } => *self = Self { truncate: true, ..Self::default() },
            Event::Begin { .. } | Event::Reshaped { .. } => {}
        }
    }

    pub fn finish(mut self) -> TableChanges<'a> {
        self.cancel_keyless();
        let mut changes = TableChanges { truncate: self.truncate, ..TableChanges::default() };
        // Sorted writes touch each page of the key's index once.
        let mut rows: Vec<_> = self.rows.into_iter().map(|(key, row)| (order(key), row)).collect();
        rows.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for ((_, key), Written { origin, cells }) in rows {
            match origin {
                None => changes.inserts.push(cells),
                Some(origin) if origin.0 == key => changes.updates.push((origin, cells)),
                Some(origin) => changes.moves.push((origin, cells)),
            }
        }
        changes.inserts.extend(self.keyless_inserts.into_iter().map(|row| row.0.into()));
        changes.deletes = self.deletes;
        changes.deletes.sort_unstable_by_key(|key| order(*key));
        changes
    }

    /// Deletes are written first, so one that undoes an insert of this run must not be written.
    fn cancel_keyless(&mut self) {
        if self.deletes.is_empty() || self.keyless_inserts.is_empty() {
            return;
        }
        let mut balance = HashMap::<Row<'a>, i64>::default();
        self.keyless_inserts.iter().for_each(|row| *balance.entry(*row).or_default() += 1);
        self.deletes.iter().for_each(|row| *balance.entry(*row).or_default() -= 1);
        for (rows, sign) in [(&mut self.keyless_inserts, 1), (&mut self.deletes, -1)] {
            rows.retain(|row| {
                let count = balance.entry(*row).or_default();
                let needed = count.signum() == sign;
                *count -= if needed { sign } else { 0 };
                needed
            });
        }
    }
}

/// A cell starts with its length, so bytes order whole numbers by value. The first sixteen, as
/// one integer, spare most comparisons a visit to the bytes.
pub fn order(key: Row<'_>) -> (u128, &[u8]) {
    let mut head = [0; 16];
    let length = key.0.len().min(head.len());
    head[..length].copy_from_slice(&key.0[..length]);
    (u128::from_be_bytes(head), key.0)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use segue_core::Cell;

    use super::*;

    type Table = BTreeMap<Vec<u8>, Vec<u8>>;

    fn packed(values: &[Option<u8>]) -> Vec<u8> {
        let cell = |value: &'_ Option<u8>| value.map(|value| vec![value]);
        let cells: Vec<_> = values.iter().map(cell).collect();
        Row::pack(cells.iter().map(|cell| cell.as_deref().map_or(Cell::Unchanged, Cell::Value)))
    }

    fn key_of(row: &[u8]) -> Vec<u8> {
        Row::pack(Row(row).cells().take(1))
    }

    /// Writes changes as strictly as a database would.
    fn write(table: &mut Table, changes: &TableChanges<'_>) {
        if changes.truncate {
            table.clear();
        }
        changes.deletes.iter().for_each(|key| assert!(table.remove(key.0).is_some()));
        for (key, row) in &changes.updates {
            let merged = Row(row).over(Row(&table[key.0]));
            table.insert(key.0.to_vec(), merged);
        }
        let take = |(key, row): &(Row<'_>, Cow<'_, [u8]>)| {
            Row(row).over(Row(&table.remove(key.0).unwrap()))
        };
        let moved: Vec<_> = changes.moves.iter().map(take).collect();
        for row in moved.into_iter().chain(changes.inserts.iter().map(|row| row.to_vec())) {
            assert!(Row(&row).is_complete());
            assert!(table.insert(key_of(&row), row).is_none());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::with_cases(1000)
        })]

        #[test]
        fn keyed_changes_fold_to_their_effect(
            steps in prop::collection::vec((0..20u8, 0..5u8, 0..5u8, any::<[Option<u8>; 2]>()), 0..40),
        ) {
            let rows = (0..3).map(|key| packed(&[Some(key), Some(0), Some(0)]));
            let before: Table = rows.map(|row| (key_of(&row), row)).collect();
            let mut expected = before.clone();
            let mut log = Vec::new();
            for (kind, old, new, [a, b]) in steps {
                let new = if kind < 10 { old } else { new };
                let (old_key, key) = (packed(&[Some(old)]), packed(&[Some(new)]));
                let mut row = packed(&[Some(new), a, b]);
                let tag = if kind == 0 {
                    expected.clear();
                    'T'
                } else if old != new && expected.contains_key(&key) {
                    continue;
                } else if let Some(earlier) = expected.remove(&old_key) {
                    if kind % 4 != 1 {
                        expected.insert(key.clone(), Row(&row).over(Row(&earlier)));
                    }
                    if kind % 4 == 1 { 'D' } else { 'U' }
                } else {
                    row = packed(&[Some(new), a.or(Some(1)), b.or(Some(1))]);
                    expected.insert(key.clone(), row.clone());
                    'I'
                };
                log.push((tag, old_key, key, row));
            }
            let mut fold = Fold::default();
            for (tag, old_key, key, row) in &log {
                let (table, old_key, key, row) = (0, Row(old_key), Row(key), Row(row));
                fold.add(match tag {
                    'T' => Event::Truncate { table },
                    'D' => Event::Delete { table, key: old_key },
                    'U' => Event::Update { table, old_key, key, row },
                    _ => Event::Insert { table, key, row },
                }, true);
            }
            let mut actual = before;
            write(&mut actual, &fold.finish());
            prop_assert_eq!(actual, expected);
        }

        #[test]
        fn keyless_changes_keep_the_number_of_copies(
            steps in prop::collection::vec((any::<bool>(), 0..3usize), 0..40),
        ) {
            let rows = [0, 1, 2].map(|value| packed(&[Some(value)]));
            let mut expected = [2u32; 3];
            let mut fold = Fold::default();
            for (delete, value) in steps {
                let row = Row(&rows[value]);
                if delete && expected[value] > 0 {
                    expected[value] -= 1;
                    fold.add(Event::Delete { table: 0, key: row }, false);
                } else {
                    expected[value] += 1;
                    fold.add(Event::Insert { table: 0, key: Row::default(), row }, false);
                }
            }
            let changes = fold.finish();
            let actual = rows.each_ref().map(|row| {
                let deleted = changes.deletes.iter().filter(|key| key.0 == &row[..]).count();
                let inserted = changes.inserts.iter().filter(|cells| cells[..] == row[..]).count();
                2u32.checked_sub(deleted as u32).map(|left| left + inserted as u32)
            });
            prop_assert_eq!(actual, expected.map(Some));
        }
    }
}
