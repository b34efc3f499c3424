//! Cells keep a value's storage class: `-12`, `1.5e0`, `'text'` and `x'bytes'`, with no escaping.

use std::io::Write;

use rusqlite::Statement;
use rusqlite::types::{ToSqlOutput, ValueRef};
use segue_core::{Cell, Error, Row};

use crate::error::Outcome;

/// Appends the values at `places` of a result to a packed row.
#[inline]
pub fn pack(
    values: &rusqlite::Row<'_>,
    places: impl IntoIterator<Item = usize>,
    row: &mut Vec<u8>,
) {
    places.into_iter().for_each(|place| write(values.get_ref_unwrap(place), row));
}

#[inline]
fn write(value: ValueRef<'_>, row: &mut Vec<u8>) {
    let mut quoted = |opening: &[u8], bytes: &[u8]| {
        row.extend_from_slice(&((opening.len() + bytes.len() + 1) as i32).to_le_bytes());
        row.extend_from_slice(opening);
        row.extend_from_slice(bytes);
        row.push(b'\'');
    };
    match value {
        ValueRef::Text(bytes) => quoted(b"'", bytes),
        ValueRef::Blob(bytes) => quoted(b"x'", bytes),
        ValueRef::Null => Cell::Null.write(row),
        ValueRef::Integer(number) => {
            Cell::Value(itoa::Buffer::new().format(number).as_bytes()).write(row);
        }
        ValueRef::Real(number) => {
            let mut digits = std::io::Cursor::new([0; 32]);
            write!(digits, "{number:e}").expect("a real takes at most 24 characters");
            Cell::Value(&digits.get_ref()[..digits.position() as usize]).write(row);
        }
    }
}

/// `None` if no value is spelled like this.
#[inline]
pub fn read(cell: &[u8]) -> Option<ValueRef<'_>> {
    match cell {
        [b'\'', text @ .., b'\''] => Some(ValueRef::Text(text)),
        [b'x', b'\'', bytes @ .., b'\''] => Some(ValueRef::Blob(bytes)),
        _ => {
            let text = std::str::from_utf8(cell).ok()?;
            // SQLite would store NaN as NULL.
            let real = || text.parse().ok().filter(|real: &f64| !real.is_nan());
            text.parse().ok().map(ValueRef::Integer).or_else(|| real().map(ValueRef::Real))
        }
    }
}

/// Binds the cells of `row` to the parameters from `?1` on, as far as the statement has any.
#[inline]
pub fn bind(statement: &mut Statement<'_>, row: Row<'_>) -> Outcome<()> {
    for (number, cell) in (1..=statement.parameter_count()).zip(row.cells()) {
        let value = match cell {
            Cell::Null => Some(ValueRef::Null),
            Cell::Value(cell) => read(cell),
            Cell::Unchanged => None,
        };
        let unfit = || Error::failed(format!("value {number} of the row is none that SQLite has"));
        statement.raw_bind_parameter(number, ToSqlOutput::Borrowed(value.ok_or_else(unfit)?))?;
    }
    Ok(())
}

/// Appends the cells at `places` of `row` to `picked`.
pub fn pick(row: Row<'_>, places: &[usize], picked: &mut Vec<u8>) {
    places.iter().filter_map(|place| row.cells().nth(*place)).for_each(|cell| cell.write(picked));
}

/// Unlike SQL's `IS`, this tells `1` from `1.0`, `0.0` from `-0.0`, and `a` from `A`.
pub fn are_identical(a: ValueRef<'_>, b: ValueRef<'_>) -> bool {
    match (a, b) {
        (ValueRef::Real(a), ValueRef::Real(b)) => a.to_bits() == b.to_bits(),
        _ => a == b,
    }
}
