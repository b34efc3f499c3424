//! How a column's value becomes a cell: partly on the server, and partly here.

use std::io::Write;

use segue_core::{Cell, Table};

use crate::catalog::{Attribute, Class, attribute};
use crate::sql::{enclosed, join, quote_ident};

/// The SQL that yields the cell of `value`, which has the type of `column`.
pub fn cell_of(column: &Attribute, value: &str) -> String {
    match column.class {
        Class::Integer | Class::Decimal if column.column_type.ends_with("zerofill") => {
            format!("{value} + 0")
        }
        Class::Year | Class::Bit => format!("CAST({value} AS UNSIGNED)"),
        // The server prints only six digits of a FLOAT. Adding would lose the sign of a zero.
        Class::Float => format!("{value} * 1e0"),
        Class::Text if column.charset.as_deref() != Some("utf8mb4") => {
            format!("CAST({value} AS BINARY)")
        }
        _ => value.to_owned(),
    }
}

/// Appends to a packed row the cell for what [`cell_expression`] yielded.
#[inline]
pub fn finish_cell(class: Class, value: Option<&[u8]>, row: &mut Vec<u8>) {
    let Some(value) = value else { return Cell::Null.write(row) };
    if class == Class::Float
        && let Some(number) = str::from_utf8(value).ok().and_then(|text| text.parse::<f64>().ok())
    {
        let mut digits = std::io::Cursor::new([0; 32]);
        let _ = write!(digits, "{number:e}");
        return Cell::Value(&digits.get_ref()[..digits.position() as usize]).write(row);
    }
    Cell::Value(value).write(row);
}

/// The SQL for a column's value: its name, or the expression that it is computed from.
pub fn column_value(table: &Table, name: &str) -> String {
    let column = table.columns.iter().find(|column| column.name == name);
    column.and_then(|it| it.expression.as_deref()).map_or_else(|| quote_ident(name), enclosed)
}

/// What is selected to read the written columns of a table, and how each cell is then finished.
pub fn select_list(table: &Table) -> (String, Vec<Class>) {
    let cell = |name| cell_of(attribute(table, name), &column_value(table, name));
    let classes = table.written_columns().map(|name| attribute(table, name).class);
    (join(table.written_columns().map(cell), ", "), classes.collect())
}
