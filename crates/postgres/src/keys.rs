//! Conditions that pick a part of the table that a query calls `t`.

use std::fmt::Write;

use segue_core::{Cell, Part, Row, Table};

use crate::catalog::{Attribute, relation};
use crate::sql::{join, quote_literal};

pub fn key_columns(table: &Table) -> Vec<&Attribute> {
    table.key.iter().map(|name| relation(table).attribute(name)).collect()
}

/// The leading key columns that one row comparison can cover: it names a single operator.
pub fn range_columns(table: &Table) -> Vec<&Attribute> {
    let key = key_columns(table);
    let comparable = |column: &&&Attribute| column.operator_schema == key[0].operator_schema;
    key.iter().take_while(comparable).copied().collect()
}

/// Matches `t` with text columns `k0`, `k1` and so on of `u`.
pub fn matches_key(table: &Table) -> String {
    let key = key_columns(table).into_iter().enumerate();
    join(key.map(|(index, column)| column.equals(&format!("u.k{index}"))), " AND ")
}

pub fn condition(table: &Table, part: &Part) -> String {
    let mut terms = vec!["true".to_owned()];
    match part {
        Part::Whole => {}
        Part::Pages { start, end, .. } => {
            terms.push(format!("t.ctid >= '({start},0)'"));
            terms.extend(end.map(|end| format!("t.ctid < '({end},0)'")));
        }
        Part::KeyRange { start, end } => {
            terms.extend(start.iter().map(|bound| compare(table, ">=", bound)));
            terms.extend(end.iter().map(|bound| compare(table, "<", bound)));
        }
        Part::Keys(keys) => {
            let columns = (0..table.key.len()).map(|index| {
                let cells = keys.iter().filter_map(|key| Row(key).cells().nth(index));
                format!("unnest({}::text[]) AS k{index}", array_literal(cells))
            });
            let (columns, matches) = (join(columns, ", "), matches_key(table));
            terms.push(format!("EXISTS (SELECT FROM (SELECT {columns}) u WHERE {matches})"));
        }
    }
    terms.join(" AND ")
}

fn compare(table: &Table, symbol: &str, bound: &[String]) -> String {
    let columns = range_columns(table);
    let values =
        columns.iter().zip(bound).map(|(column, value)| column.parse(&quote_literal(value)));
    let keys = join(columns.iter().map(|column| column.of_table()), ", ");
    format!("({keys}) {} ({})", columns[0].operator(symbol), join(values, ", "))
}

/// `COPY` takes no parameters, and keys in a `SQL_ASCII` database may be any bytes.
fn array_literal<'a>(cells: impl Iterator<Item = Cell<'a>>) -> String {
    let mut literal = "E'{".to_owned();
    for (index, cell) in cells.enumerate() {
        literal.push_str(if index == 0 { "" } else { "," });
        let Cell::Value(value) = cell else {
            literal.push_str("NULL");
            continue;
        };
        literal.push('"');
        for chunk in value.utf8_chunks() {
            for character in chunk.valid().chars() {
                match character {
                    '\\' => literal.push_str(r"\\\\"),
                    '"' => literal.push_str(r#"\\""#),
                    '\'' => literal.push_str("''"),
                    _ => literal.push(character),
                }
            }
            for byte in chunk.invalid() {
                let _ = write!(literal, r"\x{byte:02x}");
            }
        }
        literal.push('"');
    }
    literal + "}'"
}
