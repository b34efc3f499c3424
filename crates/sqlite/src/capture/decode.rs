//! Turns a log entry into the change from the state that it records to the row's next state.

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, Statement};
use segue_core::{Error, Event, Row, Table, TableId};

use super::layout::{Layout, slot};
use crate::cell;
use crate::error::Outcome;
use crate::helpers::Helpers;
use crate::sql::{join, quote_ident};

/// Where an entry has its parts, before its slots.
pub const ID: usize = 0;
pub const TAG: usize = 1;
const PRESENT: usize = 2;
const FIRST_SLOT: usize = 3;

pub struct Decoder {
    id: TableId,
    table: Table,
    identity_width: usize,
    has_nullable_key: bool,
    /// Where an entry has the written columns.
    places: Vec<usize>,
    /// Where a row has its key.
    key_places: Vec<usize>,
    next_entry: String,
    current_row: String,
}

/// Reused from entry to entry.
#[derive(Default)]
pub struct Buffers {
    old: Vec<u8>,
    new: Vec<u8>,
    old_key: Vec<u8>,
    key: Vec<u8>,
}

impl Buffers {
    /// Of the last entry's row, before and after.
    pub fn row_bytes(&self) -> usize {
        self.old.len() + self.new.len()
    }
}

impl Decoder {
    /// `None` if the table no longer has these columns.
    pub fn new(id: TableId, table: &Table, layout: &Layout, helpers: &Helpers) -> Option<Self> {
        let slot_of = |name| {
            let place = layout.relation.attributes.iter().position(|it| it.name == name)?;
            Some(layout.first_value_slot() + place)
        };
        let slots = table.written_columns().map(slot_of).collect::<Option<Vec<_>>>()?;
        let place_in_row = |name: &String| table.written_columns().position(|it| it == name);
        let identity_width = layout.identity.len();
        let same_row = (0..layout.first_value_slot()).map(|number| match number < identity_width {
            true => format!("{} IS ?{}", slot(number), number + 1),
            false => format!("{} IS NULL", slot(number)),
        });
        Some(Self {
            id,
            table: table.clone(),
            identity_width,
            has_nullable_key: layout.relation.nullable_key_columns().next().is_some(),
            places: slots.iter().map(|slot| FIRST_SLOT + slot).collect(),
            key_places: table.key.iter().map(place_in_row).collect::<Option<_>>()?,
            next_entry: format!(
                "SELECT present, {} FROM {} INDEXED BY {} WHERE tag = {} AND {} AND id > ?{}
                 ORDER BY id LIMIT 1",
                join(slots.into_iter().map(slot), ", "),
                helpers.log,
                helpers.log_index,
                layout.tag(),
                join(same_row, " AND "),
                identity_width + 1
            ),
            current_row: format!(
                "SELECT 1, {} FROM {} WHERE {}",
                join(table.written_columns().map(|it| layout.qualified(&quote_ident(it))), ", "),
                layout.source(),
                layout.has_identity(|place, _| format!("?{}", place + 1))
            ),
        })
    }

    /// The entry's events, in order.
    pub fn decode<'b>(
        &self,
        connection: &Connection,
        entry: &rusqlite::Row<'_>,
        buffers: &'b mut Buffers,
    ) -> Outcome<[Option<Event<'b>>; 2]> {
        let Buffers { old, new, old_key, key } = buffers;
        [&mut *old, new, old_key, key].into_iter().for_each(Vec::clear);
        if entry.get(PRESENT)? {
            cell::pack(entry, self.places.iter().copied(), old);
        }
        let mut next_entry = connection.prepare_cached(&self.next_entry)?;
        next_entry.raw_bind_parameter(self.identity_width + 1, entry.get::<_, i64>(ID)?)?;
        if !self.look_up(&mut next_entry, entry, new)? {
            self.look_up(&mut *connection.prepare_cached(&self.current_row)?, entry, new)?;
        }
        if old.is_empty() && new.is_empty() {
            return Ok([None, None]);
        }
        if self.has_nullable_key && self.identity(entry).any(|value| value == ValueRef::Null) {
            return Ok([Some(self.null_in_key(connection, entry)?), None]);
        }
        cell::pick(Row(old), &self.key_places, old_key);
        cell::pick(Row(new), &self.key_places, key);
        let (table, old, row, old_key, key) = (self.id, Row(old), Row(new), Row(old_key), Row(key));
        let (was, is, keyed) = (!old.0.is_empty(), !row.0.is_empty(), self.table.is_keyed());
        Ok(match keyed {
            // Also if no value changes: the row may have moved to a rowid that was copied already.
            true if was && is => [Some(Event::Update { table, old_key, key, row }), None],
            false if old == row => [None, None],
            _ => [
                was.then_some(Event::Delete { table, key: if keyed { old_key } else { old } }),
                is.then_some(Event::Insert { table, key, row }),
            ],
        })
    }

    fn identity<'e>(&self, entry: &'e rusqlite::Row<'_>) -> impl Iterator<Item = ValueRef<'e>> {
        (0..self.identity_width).map(|number| entry.get_ref_unwrap(FIRST_SLOT + number))
    }

    /// Whether `query` knows the entry's row. Packs its values, unless it is absent.
    fn look_up(
        &self,
        query: &mut Statement<'_>,
        entry: &rusqlite::Row<'_>,
        row: &mut Vec<u8>,
    ) -> Outcome<bool> {
        for (value, number) in self.identity(entry).zip(1..) {
            query.raw_bind_parameter(number, ToSqlOutput::Borrowed(value))?;
        }
        let mut found = query.raw_query();
        let Some(values) = found.next()? else { return Ok(false) };
        if values.get(0)? {
            cell::pack(values, 1..=self.places.len(), row);
        }
        Ok(true)
    }

    /// Nothing tells such rows apart. Once they are gone, a new copy makes the table right.
    fn null_in_key(
        &self,
        connection: &Connection,
        entry: &rusqlite::Row<'_>,
    ) -> Outcome<Event<'static>> {
        let mut row = Vec::new();
        if !self.look_up(&mut *connection.prepare_cached(&self.current_row)?, entry, &mut row)? {
            return Ok(Event::Reshaped { table: self.id });
        }
        let (name, row) = (&self.table.name, Row(&row).describe(self.table.written_columns()));
        let error = Error::failed(format!("cannot carry {name}, row {row}: its key holds NULL"));
        Err(error.hint("give the row a key, or delete it, and run again").into())
    }
}
