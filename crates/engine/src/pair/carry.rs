//! Rows, keys and changes of the writable side, as the receiving side is to be given them.

use std::sync::Arc;

use async_trait::async_trait;
use foldhash::HashSet;
use segue_core::{Key, PACKED, Part, Reader, Result, Role, Row, RowChunk, Rows, TableChanges};
use segue_mapping::Translation;

use super::Pair;

impl Pair {
    pub async fn rows(&self, reader: &dyn Reader, part: &Part) -> Result<Box<dyn Rows>> {
        let Some(translation) = self.translation.clone() else {
            return reader.rows(&self.from, part).await;
        };
        let rows = reader.packed_rows(&self.from, part).await?;
        let wanted = match self.receiving_part(part) {
            Part::Keys(keys) => Some(keys.into_iter().collect()),
            _ => None,
        };
        Ok(Box::new(CarriedRows { rows, translation, from: self.direction.from(), wanted }))
    }

    /// One side's part for a part whose keys are in the form in which the sides are compared.
    pub fn own_part(&self, role: Role, part: &Part) -> Part {
        let (Some(translation), Part::Keys(keys)) = (&self.translation, part) else {
            return part.clone();
        };
        Part::Keys(keys.iter().filter_map(|key| translation.own_key(role, Row(key))).collect())
    }

    /// `part` is the whole table or some keys. A key that cannot be carried is not there.
    pub fn receiving_part(&self, part: &Part) -> Part {
        let (Some(translation), Part::Keys(keys)) = (&self.translation, part) else {
            return part.clone();
        };
        let carry = |key: &[u8]| {
            let mut carried = Vec::new();
            translation.carry_key(self.direction.from(), Row(key), &mut carried).ok()?;
            Some(carried.into())
        };
        Part::Keys(keys.iter().filter_map(|key| carry(key)).collect())
    }
}

struct CarriedRows {
    rows: Box<dyn Rows>,
    translation: Arc<Translation>,
    from: Role,
    /// A collation may find a row by a key that is another row's on the receiving side.
    wanted: Option<HashSet<Key>>,
}

#[async_trait]
impl Rows for CarriedRows {
    fn format(&self) -> &'static str {
        PACKED
    }

    async fn next(&mut self) -> Result<Option<RowChunk>> {
        let Some(RowChunk { bytes, rows }) = self.rows.next().await? else { return Ok(None) };
        let mut carried = Vec::with_capacity(bytes.len() + bytes.len() / 8);
        self.translation.carry_rows(self.from, Row(&bytes), &mut carried)?;
        if let Some(wanted) = &self.wanted {
            let width = self.translation.table(self.from.other()).columns.len();
            let rows = Row(&carried).split(width);
            let rows = rows.filter(|row| wanted.contains(&*self.translation.key_of(*row)));
            carried = rows.flat_map(|row| row.0).copied().collect();
        }
        Ok(Some(RowChunk { bytes: carried.into(), rows }))
    }
}

/// Holds the keys and rows of one table's changes, one after another.
#[derive(Default)]
pub struct CarriedChanges {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl CarriedChanges {
    pub fn carry<'a>(
        &'a mut self,
        pair: &Pair,
        changes: TableChanges<'a>,
    ) -> Result<TableChanges<'a>> {
        let Some(translation) = &pair.translation else { return Ok(changes) };
        let TableChanges { truncate, deletes, updates, moves, inserts } = changes;
        let keys = deletes.iter().chain(updates.iter().chain(&moves).map(|(key, _)| key));
        for key in keys {
            translation.carry_key(pair.direction.from(), *key, &mut self.bytes)?;
            self.ends.push(self.bytes.len());
        }
        for row in updates.iter().chain(&moves).map(|(_, row)| row).chain(&inserts) {
            translation.carry_rows(pair.direction.from(), Row(row), &mut self.bytes)?;
            self.ends.push(self.bytes.len());
        }

        let (bytes, ends) = (&self.bytes, &self.ends);
        let item = |index: usize| {
            &bytes[index.checked_sub(1).map_or(0, |before| ends[before])..ends[index]]
        };
        let key_count = deletes.len() + updates.len() + moves.len();
        let mut keys = (0..key_count).map(|index| Row(item(index)));
        let mut rows = (key_count..ends.len()).map(|index| item(index).into());
        Ok(TableChanges {
            truncate,
            deletes: keys.by_ref().take(deletes.len()).collect(),
            updates: keys.by_ref().take(updates.len()).zip(rows.by_ref()).collect(),
            moves: keys.zip(rows.by_ref()).collect(),
            inserts: rows.collect(),
        })
    }
}
