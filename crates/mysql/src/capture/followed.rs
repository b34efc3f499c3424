//! From the old and new image of a row to Segue's events.

use segue_core::{Cell, Event, Row, Table, TableId};
use segue_wire::Malformed;
use segue_wire::binlog::{Field, Image, Operation, Stored, write_patched_json, write_value};

use super::columns::{Column, digest};
use super::output::Output;
use super::repeats::Repeats;
use crate::catalog::{attribute, details};

pub struct Followed {
    pub id: TableId,
    pub name: String,
    /// All that the table has, in its own order.
    pub columns: Vec<Column>,
    pub digest: String,
    written: Vec<usize>,
    /// The key, or all written columns.
    identity: Vec<usize>,
    is_keyed: bool,
    may_repeat: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Age {
    Old,
    New,
}

/// The cells of one changed row.
pub trait Cells {
    /// Appends a cell to a packed row, and says whether it is known.
    fn write(&self, age: Age, column: usize, row: &mut Vec<u8>) -> Result<bool, Malformed>;
}

/// Reused from row to row.
#[derive(Default)]
pub struct Buffers {
    pub rows: [Vec<u8>; 3],
    pub repeats: Repeats,
}

impl Followed {
    pub fn new(id: TableId, table: &Table, columns: Vec<Column>, may_repeat: bool) -> Self {
        let place = |name: &str| attribute(table, name).position;
        Self {
            id,
            name: table.name.name.clone(),
            columns,
            digest: digest(details(table)),
            written: table.written_columns().map(place).collect(),
            identity: table.identity_columns().into_iter().map(place).collect(),
            is_keyed: table.is_keyed(),
            may_repeat,
        }
    }

    /// Columns that the catalog does not list, such as those of an index on an expression, come last.
    pub fn fits(&self, stored: &[Stored]) -> bool {
        stored.len() >= self.columns.len()
            && self.columns.iter().zip(stored).all(|(column, stored)| column.declared.fits(*stored))
    }

    pub fn needs_generated(&self) -> bool {
        self.written.iter().chain(&self.identity).any(|index| self.columns[*index].is_generated)
    }

    pub fn doubt(&self, out: &mut Output, reason: &str) {
        out.doubt(self.id, || {
            format!("the log does not tell all changes to {}: {reason}", self.name)
        });
    }

    #[inline]
    pub fn change(
        &self,
        operation: Operation,
        cells: &impl Cells,
        buffers: &mut Buffers,
        out: &mut Output,
    ) {
        match self.push(operation, cells, buffers, out) {
            Ok(true) => {}
            Ok(false) => self.doubt(out, "a session's binlog_row_image is not FULL"),
            Err(Malformed) => self.doubt(out, "a value cannot be read as its column's type"),
        }
    }

    /// Returns false, and pushes nothing, if a cell that is needed is not known.
    #[inline]
    fn push(
        &self,
        operation: Operation,
        cells: &impl Cells,
        buffers: &mut Buffers,
        out: &mut Output,
    ) -> Result<bool, Malformed> {
        let pack = |buffer: &mut Vec<u8>, age, columns: &[usize], is_wanted: bool| {
            buffer.clear();
            let mut columns = columns.iter().filter(|_| is_wanted);
            columns.try_fold(true, |known, column| {
                Ok::<_, Malformed>(cells.write(age, *column, buffer)? && known)
            })
        };
        let (has_old, has_new) = (operation != Operation::Insert, operation != Operation::Delete);
        let is_update = has_old && has_new && self.is_keyed;
        let [old_key, key, row] = &mut buffers.rows;
        if !(pack(old_key, Age::Old, &self.identity, has_old)?
            && pack(key, Age::New, &self.identity, has_new && self.is_keyed)?
            && (pack(row, Age::New, &self.written, has_new)? || is_update))
        {
            return Ok(false);
        }
        let (table, old_key, key, row) = (self.id, Row(old_key), Row(key), Row(row));
        if self.may_repeat {
            let new = if self.is_keyed { key } else { row };
            match buffers.repeats.note(table, has_old.then_some(old_key), has_new.then_some(new)) {
                Some(false) => {}
                Some(true) if self.is_keyed && !has_new => return Ok(true),
                _ => self.doubt(out, "a cascade may have changed a row twice"),
            }
        }
        if is_update {
            out.push(table, Event::Update { table, old_key, key, row });
            return Ok(true);
        }
        if has_old {
            out.push(table, Event::Delete { table, key: old_key });
        }
        if has_new {
            out.push(table, Event::Insert { table, key, row });
        }
        Ok(true)
    }
}

/// Appends a cell whose length is known only once `write` has written it.
#[inline]
pub fn write_cell(
    row: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    Cell::Value(&[]).write(row);
    let start = row.len();
    write(row)?;
    let length = i32::try_from(row.len() - start).map_err(|_| Malformed)?;
    row[start - size_of::<i32>()..start].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

/// A row as a row event has it.
pub struct Logged<'a> {
    pub columns: &'a [Column],
    pub stored: &'a [Stored],
    pub old: &'a Image<'a>,
    pub new: &'a Image<'a>,
}

impl Cells for Logged<'_> {
    #[inline]
    fn write(&self, age: Age, column: usize, row: &mut Vec<u8>) -> Result<bool, Malformed> {
        let old = self.old.get(column).copied().unwrap_or(Field::Absent);
        let new = self.new.get(column).filter(|new| age == Age::New && **new != Field::Absent);
        match (new.copied().unwrap_or(old), old) {
            (Field::Absent, _) => {
                Cell::Unchanged.write(row);
                return Ok(false);
            }
            (Field::Null, _) => Cell::Null.write(row),
            (Field::Value(bytes), _) => write_cell(row, |out| {
                write_value(&self.columns[column].declared, self.stored[column], bytes, out)
            })?,
            (Field::Edits(edits), Field::Value(stored)) => {
                write_cell(row, |out| write_patched_json(stored, edits, out))?;
            }
            (Field::Edits(_), _) => return Err(Malformed),
        }
        Ok(true)
    }
}
