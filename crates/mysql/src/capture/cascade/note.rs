//! The rows that triggers write to tell of a cascade: the SQL that packs them, and their reading.
//!
//! A note is a kind and cells. A cell is `-` for NULL, or its length, `:` and its bytes.

use segue_core::Cell;
use segue_wire::Malformed;
use segue_wire::binlog::{Declared, Operation, Stored, write_timestamp};

use crate::capture::columns::Column;
use crate::capture::followed::write_cell;
use crate::catalog::{Attribute, Class};
use crate::read::{cell_of, finish_cell};
use crate::sql::quote_bytes;

/// Followed by the parent, and all tables that the cascade can reach.
pub const PARENT_DELETED: u8 = b'D';
pub const PARENT_UPDATED: u8 = b'U';
/// Followed by a [`Label`], the old row, and for an update the new values of its foreign key.
pub const CHILD_DELETED: u8 = b'd';
pub const CHILD_UPDATED: u8 = b'u';
/// The parent's row that follows has no cascade.
pub const NO_CASCADE: u8 = b'.';
/// A row of a table that is not followed, on the way to one that is.
pub const PASSING: u8 = b'+';
/// Stands for a note that is NULL: one that failed, was too large, or cannot be exact.
pub const UNSURE: u8 = b'?';

/// What the notes of one step of a cascade have in common.
pub struct Label<'a> {
    pub table: &'a str,
    pub digest: &'a str,
    /// The step's number, if other steps reach the same table.
    pub shared_step: Option<usize>,
    /// Where the table has the foreign key's columns.
    pub key: Vec<usize>,
}

impl<'a> Label<'a> {
    pub fn sql(&self, kind: u8) -> String {
        let key: Vec<_> = self.key.iter().map(usize::to_string).collect();
        let step = self.shared_step.map(|step| step.to_string()).unwrap_or_default();
        literal(kind, [self.table, self.digest, &step, &key.join(",")])
    }

    pub fn read(cells: &[Cell<'a>]) -> Option<Self> {
        let text = |index: usize| text(*cells.get(index)?);
        let key = text(3)?.split(',').map(|place| place.parse().ok()).collect::<Option<_>>()?;
        Some(Self { table: text(0)?, digest: text(1)?, shared_step: text(2)?.parse().ok(), key })
    }
}

pub const LABEL_CELLS: usize = 4;

pub fn text(cell: Cell<'_>) -> Option<&str> {
    let Cell::Value(bytes) = cell else { return None };
    str::from_utf8(bytes).ok()
}

pub fn operation(kind: u8) -> Operation {
    if kind.eq_ignore_ascii_case(&PARENT_DELETED) { Operation::Delete } else { Operation::Update }
}

pub fn literal<'a>(kind: u8, cells: impl IntoIterator<Item = &'a str>) -> String {
    let mut note = vec![kind];
    cells.into_iter().for_each(|cell| note.extend(packed(cell).bytes()));
    quote_bytes(&note)
}

/// The digits that any [`literal`] with this cell holds.
pub fn mention(cell: &str) -> String {
    quote_bytes(packed(cell).as_bytes()).trim_matches(['X', '\'']).to_owned()
}

fn packed(cell: &str) -> String {
    format!("{}:{cell}", cell.len())
}

/// A trigger runs in the application's session, so nothing here depends on a session's settings.
pub fn cell_sql(column: &Attribute, value: &str) -> String {
    let spelled = match column.class {
        Class::Temporal if column.data_type == "timestamp" => format!("UNIX_TIMESTAMP({value})"),
        // MySQL cuts a double to 22 characters when it makes a string of it, except in JSON.
        Class::Float => format!("JSON_EXTRACT(JSON_ARRAY({}), '$[0]')", cell_of(column, value)),
        Class::Enum | Class::Set | Class::Json | Class::Printed => {
            format!("CAST({value} AS CHAR CHARACTER SET utf8mb4)")
        }
        _ => cell_of(column, value),
    };
    let bytes = format!("CAST({spelled} AS BINARY)");
    // `IS NULL` can hold for a zero date, and vectors have no comparison.
    let test = if column.data_type == "vector" { "IS NULL" } else { "<=> NULL" };
    format!("IF({value} {test}, {NULL_SQL}, CONCAT(LENGTH({bytes}), ':', {bytes}))")
}

pub const NULL_SQL: &str = "'-'";

pub fn cells(mut note: &[u8]) -> Option<Vec<Cell<'_>>> {
    let mut cells = Vec::new();
    while !note.is_empty() {
        if let Some(rest) = note.strip_prefix(b"-") {
            note = rest;
            cells.push(Cell::Null);
            continue;
        }
        let colon = note.iter().position(|byte| *byte == b':')?;
        let length: usize = str::from_utf8(&note[..colon]).ok()?.parse().ok()?;
        note = &note[colon + 1..];
        cells.push(Cell::Value(note.split_off(..length)?));
    }
    Some(cells)
}

/// Appends a note's cell to a packed row, in the spelling of the stream.
pub fn write(column: &Column, cell: Cell<'_>, row: &mut Vec<u8>) -> Result<(), Malformed> {
    let value = if let Cell::Value(bytes) = cell { Some(bytes) } else { None };
    let (Declared::Plain(Stored::Timestamp { digits }), Some(_)) = (&column.declared, value) else {
        finish_cell(column.class, value, row);
        return Ok(());
    };
    let text = text(cell).ok_or(Malformed)?;
    let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
    let number = |text: &str| text.parse().map_err(|_| Malformed);
    write_cell(row, |out| {
        write_timestamp(number(seconds)?, number(&format!("{fraction:0<6}"))?, *digits, out);
        Ok(())
    })
}
