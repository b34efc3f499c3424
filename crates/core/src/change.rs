use std::borrow::Cow;

use bytes::{Buf, BufMut, Bytes};

use crate::{Position, Row};

/// A table's number within a workflow, by which stored frames refer to it.
pub type TableId = u32;
pub type TransactionId = u64;

/// One item of a change stream. Rows hold a table's written columns, in its order.
///
/// A table without a key has no updates: its rows are deleted, with the whole row as `key`, and
/// inserted, with an empty `key`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event<'a> {
    Begin {
        id: TransactionId,
        position: Position,
    },
    Insert {
        table: TableId,
        key: Row<'a>,
        row: Row<'a>,
    },
    Update {
        table: TableId,
        old_key: Row<'a>,
        key: Row<'a>,
        row: Row<'a>,
    },
    Delete {
        table: TableId,
        key: Row<'a>,
    },
    Truncate {
        table: TableId,
    },
    /// A change that cannot be read, because the table had other columns at the time.
    Reshaped {
        table: TableId,
    },
}

impl Event<'_> {
    pub fn table(&self) -> Option<TableId> {
        match *self {
            Self::Begin { .. } => None,
            Self::Insert { table, .. }
            | Self::Update { table, .. }
            | Self::Delete { table, .. }
            | Self::Truncate { table }
            | Self::Reshaped { table } => Some(table),
        }
    }
}

/// A point between transactions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Boundary {
    pub position: Position,
    /// When the last transaction before it committed, in microseconds since 1970, if known.
    pub committed_at_micros: Option<i64>,
}

/// Packed events. A block either ends between transactions or lies within a single one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Block {
    pub bytes: Bytes,
    pub end: Option<Boundary>,
}

impl Block {
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || read_event(&mut rest))
    }

    /// Cuts before the first transaction for which `starts_rest` holds, and returns the rest.
    pub fn split_before(
        &mut self,
        mut starts_rest: impl FnMut(TransactionId, Position) -> bool,
    ) -> Option<Block> {
        let mut rest = &self.bytes[..];
        loop {
            let offset = self.bytes.len() - rest.len();
            if let Event::Begin { id, position } = read_event(&mut rest)?
                && starts_rest(id, position)
            {
                let end = self.end.replace(Boundary { position, committed_at_micros: None });
                return Some(Block { bytes: self.bytes.split_off(offset), end });
            }
        }
    }
}

#[inline]
fn read_event<'a>(rest: &mut &'a [u8]) -> Option<Event<'a>> {
    let tag = rest.try_get_u8().ok()?;
    if tag == b'B' {
        let id = rest.try_get_u64_le().ok()?;
        return Some(Event::Begin { id, position: Position(rest.try_get_u64_le().ok()?) });
    }
    let table = rest.try_get_u32_le().ok()?;
    let mut row = || {
        let length = rest.try_get_u32_le().ok()?;
        rest.split_off(..length as usize).map(Row)
    };
    Some(match tag {
        b'I' => Event::Insert { table, key: row()?, row: row()? },
        b'U' => {
            let key = row()?;
            Event::Update { table, old_key: key, key, row: row()? }
        }
        b'K' => Event::Update { table, old_key: row()?, key: row()?, row: row()? },
        b'D' => Event::Delete { table, key: row()? },
        b'T' => Event::Truncate { table },
        _ => Event::Reshaped { table },
    })
}

/// Packs events as they are decoded.
#[derive(Default)]
pub struct BlockWriter {
    bytes: Vec<u8>,
    last_boundary: Option<(usize, Boundary)>,
}

impl BlockWriter {
    #[inline]
    pub fn push(&mut self, event: Event<'_>) {
        match event {
            Event::Begin { id, position } => {
                self.bytes.put_u8(b'B');
                self.bytes.put_u64_le(id);
                self.bytes.put_u64_le(position.0);
            }
            Event::Insert { table, key, row } => self.change(b'I', table, &[key, row]),
            Event::Update { table, old_key, key, row } if old_key == key => {
                self.change(b'U', table, &[key, row]);
            }
            Event::Update { table, old_key, key, row } => {
                self.change(b'K', table, &[old_key, key, row]);
            }
            Event::Delete { table, key } => self.change(b'D', table, &[key]),
            Event::Truncate { table } => self.change(b'T', table, &[]),
            Event::Reshaped { table } => self.change(b'R', table, &[]),
        }
    }

    #[inline]
    fn change(&mut self, tag: u8, table: TableId, rows: &[Row<'_>]) {
        self.bytes.put_u8(tag);
        self.bytes.put_u32_le(table);
        for row in rows {
            self.bytes.put_u32_le(row.0.len() as u32);
            self.bytes.extend_from_slice(row.0);
        }
    }

    /// Records that no transaction is open after the events pushed so far.
    pub fn boundary(&mut self, mut boundary: Boundary) {
        if let Some((_, earlier)) = self.last_boundary {
            boundary.committed_at_micros =
                boundary.committed_at_micros.or(earlier.committed_at_micros);
        }
        self.last_boundary = Some((self.bytes.len(), boundary));
    }

    /// Takes the whole transactions as one block, and the start of an open one as another.
    pub fn take(&mut self) -> impl Iterator<Item = Block> + use<> {
        // Consumers bound their memory by length, so spare capacity must not travel along.
        let mut bytes = Bytes::from(std::mem::take(&mut self.bytes).into_boxed_slice());
        let whole = (self.last_boundary.take())
            .map(|(length, end)| Block { bytes: bytes.split_to(length), end: Some(end) });
        whole.into_iter().chain((!bytes.is_empty()).then_some(Block { bytes, end: None }))
    }
}

/// The net effect of many transactions on one table, to be written in the order of the fields.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct TableChanges<'a> {
    pub truncate: bool,
    /// Keys of rows that must exist. Without a key: whole rows, once for each copy to delete.
    pub deletes: Vec<Row<'a>>,
    /// Rows that keep their key. They must exist, and may have unchanged cells.
    pub updates: Vec<(Row<'a>, Cow<'a, [u8]>)>,
    /// Rows whose key changes, by old key. They may take each other's keys.
    pub moves: Vec<(Row<'a>, Cow<'a, [u8]>)>,
    pub inserts: Vec<Cow<'a, [u8]>>,
}

impl TableChanges<'_> {
    pub fn rows(&self) -> usize {
        self.deletes.len() + self.updates.len() + self.moves.len() + self.inserts.len()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Cell;

    fn packed_row() -> impl Strategy<Value = Vec<u8>> {
        prop::collection::vec(prop::option::of(prop::collection::vec(any::<u8>(), 0..4)), 0..3)
            .prop_map(|cells| {
                Row::pack(cells.iter().map(|cell| cell.as_deref().map_or(Cell::Null, Cell::Value)))
            })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn events_survive_packing_and_splitting(
            rows in prop::collection::vec((0..6u8, packed_row(), packed_row()), 0..20),
            cut in 0..20u64,
        ) {
            let events: Vec<_> = rows.iter().zip(0..).map(|((kind, a, b), n)| match kind {
                0 => Event::Begin { id: n, position: Position(n) },
                1 => Event::Insert { table: 1, key: Row(a), row: Row(b) },
                2 => Event::Update { table: 2, old_key: Row(a), key: Row(b), row: Row(a) },
                3 => Event::Delete { table: 3, key: Row(a) },
                4 => Event::Truncate { table: 4 },
                _ => Event::Reshaped { table: 5 },
            }).collect();
            let mut writer = BlockWriter::default();
            events.iter().for_each(|event| writer.push(*event));
            writer.boundary(Boundary { position: Position(99), committed_at_micros: None });
            let mut head = writer.take().next().unwrap();
            let tail = head.split_before(|id, _| id >= cut);
            let read: Vec<_> = head.events().chain(tail.iter().flat_map(Block::events)).collect();
            prop_assert_eq!(read, events);
            prop_assert_eq!(tail.as_ref().unwrap_or(&head).end.unwrap().position, Position(99));
        }
    }
}
