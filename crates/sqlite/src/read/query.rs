//! The SQL that picks some of a table's rows.

use segue_core::{Column, Error, Part, Table};

use crate::catalog::{relation, rowid_of_page};
use crate::error::Outcome;
use crate::session::IDENTICAL;
use crate::sql::{enclosed, join, quote_ident, quote_literal};

/// Qualified, because SQLite takes a quoted name that no column has for a text.
fn operand(table: &Table, column: &Column) -> String {
    let stored = || format!("{}.{}", quote_ident(&table.name.name), quote_ident(&column.name));
    column.expression.as_deref().map_or_else(stored, enclosed)
}

fn operand_named(table: &Table, name: &str) -> String {
    let column = table.columns.iter().find(|column| column.name == name);
    column.map_or_else(|| quote_ident(name), |column| operand(table, column))
}

/// Reads the written columns of `table` from the rows of `from` that meet `condition` and the filter.
pub fn select(table: &Table, from: &str, condition: &str) -> String {
    let written = table.columns.iter().filter(|column| !column.generated);
    let columns = join(written.map(|column| operand(table, column)), ", ");
    let filter = table.filter.as_deref().map_or("1".to_owned(), enclosed);
    let name = quote_ident(&table.name.name);
    format!("SELECT {columns} FROM {from} AS {name} WHERE {condition} AND {filter}")
}

/// Whether each of `columns` has exactly the value of the parameter with the number beside it.
pub fn matching<'a>(table: &Table, columns: impl IntoIterator<Item = (&'a str, usize)>) -> String {
    let (mut operands, mut values, mut exact) = (Vec::new(), Vec::new(), Vec::new());
    for (name, number) in columns {
        let operand = operand_named(table, name);
        exact.push(format!("{IDENTICAL}({operand}, ?{number})"));
        values.push(format!("?{number}"));
        operands.push(match relation(table).search_collation(name) {
            Some(collation) => format!("{operand} COLLATE {}", quote_ident(collation)),
            None => operand,
        });
    }
    // The first test lets an index find the row.
    format!("({}) IS ({}) AND {}", operands.join(", "), values.join(", "), exact.join(" AND "))
}

/// For [`Part::Keys`], it takes one key as its parameters.
pub fn condition(table: &Table, part: &Part) -> Outcome<String> {
    let mut tests = Vec::new();
    match part {
        Part::Whole => {}
        Part::Keys(_) => tests.push(matching(table, table.identity_columns().into_iter().zip(1..))),
        Part::Pages { start, end, .. } => {
            let rebuilt = || Error::transient(format!("{} has lost its rowids", table.name));
            let rowid = relation(table).rowid.ok_or_else(rebuilt)?;
            tests.push(format!("{rowid} >= {}", rowid_of_page(*start)));
            tests.extend(end.map(|end| format!("{rowid} < {}", rowid_of_page(end))));
        }
        Part::KeyRange { start, end } => {
            let compare = |bound: &Vec<String>, operator: &str| {
                let columns = table.key.iter().take(bound.len());
                let columns = join(columns.map(|name| operand_named(table, name)), ", ");
                format!(
                    "({columns}) {operator} ({})",
                    join(bound.iter().map(|it| literal(it)), ", ")
                )
            };
            tests.extend(start.iter().map(|start| compare(start, ">=")));
            tests.extend(end.iter().map(|end| compare(end, "<")));
            let is_nullable =
                |name: &&String| relation(table).nullable_key_columns().any(|n| n == *name);
            // NULL sorts first, but no comparison finds it.
            if let (None, [below]) = (start, &mut tests[..])
                && let Some(leading) = table.key.first().filter(is_nullable)
            {
                *below = format!("({below} OR {} IS NULL)", operand_named(table, leading));
            }
        }
    }
    Ok(if tests.is_empty() { "1".to_owned() } else { tests.join(" AND ") })
}

fn literal(bound: &str) -> String {
    let is_integer = bound.parse::<i64>().is_ok_and(|number| number.to_string() == bound);
    if is_integer { bound.to_owned() } else { quote_literal(bound) }
}
