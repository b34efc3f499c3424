//! The user's expressions and filters, worked out by SQLite in a temporary table whose columns
//! compare and convert like the real ones.

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use segue_core::{Column, Error, Row, Table};

use crate::catalog::{Attribute, relation};
use crate::error::Outcome;
use crate::read::query;
use crate::sql::{column_list, enclosed, join, parameters, quote_ident, with_option};
use crate::{cell, lexer};

const SCRATCH: &str = "temp._segue_scratch";
/// With these, the date functions depend on the clock or on the machine's time zone.
const VOLATILE_ARGUMENTS: [&str; 3] = ["'now'", "'localtime'", "'utc'"];

pub fn compute(
    connection: &Connection,
    mut table: Table,
    expressions: Vec<(String, String)>,
) -> Outcome<Table> {
    let refused = |table: &Table, what: &str, cause: String| {
        Error::failed(format!("{what} of {}: {cause}", table.name))
            .hint("use only the row's own columns, and functions that always give the same result")
    };
    if let Some(filter) = &table.filter {
        admit(connection, &table, filter).map_err(|it| refused(&table, "the filter", it))?;
    }
    for (name, sql) in expressions {
        let what = format!("the expression for column {name}");
        admit(connection, &table, &sql).map_err(|cause| refused(&table, &what, cause))?;
        let type_name = type_name(connection, &table, &sql)?;
        table.columns.push(Column { name, type_name, generated: false, expression: Some(sql) });
    }
    Ok(table)
}

/// SQLite allows in a generated column exactly what depends on the row alone.
fn admit(connection: &Connection, table: &Table, sql: &str) -> Result<(), String> {
    let tokens = lexer::tokens(sql);
    if tokens.iter().any(|token| token.depth < 0 || token.is(";")) {
        return Err("it is not one expression".to_owned());
    }
    let has_word = |words: &[&str]| tokens.iter().any(|it| words.iter().any(|word| it.is(word)));
    let dates = ["date", "time", "datetime", "julianday", "unixepoch", "strftime", "timediff"];
    if has_word(&VOLATILE_ARGUMENTS) && has_word(&dates) {
        return Err("it depends on the clock or the time zone".to_owned());
    }
    let probe = format!("{}, _segue_probe AS {} STORED", definitions(table), enclosed(sql));
    // A misspelt name in double quotes would otherwise pass as a text.
    let tried = with_option(connection, DbConfig::SQLITE_DBCONFIG_DQS_DDL, false, || {
        connection.execute(&format!("CREATE TABLE {SCRATCH} ({probe})"), [])?;
        let sql = format!("INSERT INTO {SCRATCH} DEFAULT VALUES; DROP TABLE {SCRATCH}");
        Ok(connection.execute_batch(&sql)?)
    });
    tried.map_err(|fault| {
        let cause = fault.to_string();
        cause.replace(" in generated columns", "").replace(" in a generated column", "")
    })
}

/// That of a bare column or a `CAST`. Any other expression has none.
fn type_name(connection: &Connection, table: &Table, sql: &str) -> Outcome<String> {
    let tokens = lexer::tokens(sql);
    if let (Some(first), (items, [])) = (tokens.first(), lexer::list(&tokens))
        && first.is("CAST")
        && let Some(name) = items.last().and_then(|item| lexer::after(item, "AS"))
    {
        return Ok(lexer::span(sql, name).to_owned());
    }
    let name = quote_ident(&table.name.name);
    let statement = connection.prepare(&format!("SELECT {} FROM {name}", enclosed(sql)))?;
    Ok(statement.columns()[0].decl_type().unwrap_or_default().to_owned())
}

/// All of the real table's columns, without constraints. Those that `table` writes are not generated.
fn definitions(table: &Table) -> String {
    let relation = relation(table);
    let define = |attribute: &Attribute| {
        let Attribute { name, type_name, collation, generated, .. } = attribute;
        let converts = !(type_name.is_empty() || relation.strict && type_name == "ANY");
        let type_name = if converts { quote_ident(type_name) } else { String::new() };
        let generated =
            generated.as_deref().filter(|_| !table.written_columns().any(|c| c == name));
        let generated = generated.map(|sql| format!("AS {}", enclosed(sql))).unwrap_or_default();
        format!("{} {type_name} COLLATE {} {generated}", quote_ident(name), quote_ident(collation))
    };
    join(relation.attributes.iter().map(define), ", ")
}

pub fn evaluate(
    connection: &Connection,
    table: &Table,
    computed: &Table,
    rows: &[Vec<u8>],
) -> Outcome<Vec<Option<Vec<u8>>>> {
    connection.execute(&format!("CREATE TABLE {SCRATCH} ({})", definitions(table)), [])?;
    let mut insert = connection.prepare(&format!(
        "INSERT INTO {SCRATCH} ({}) VALUES ({})",
        column_list(table.written_columns()),
        parameters(table.written_columns().count())
    ))?;
    let mut select = connection.prepare(&query::select(computed, SCRATCH, "1"))?;
    let mut clear = connection.prepare(&format!("DELETE FROM {SCRATCH}"))?;
    let width = select.column_count();
    let evaluate = |row: &Vec<u8>| {
        clear.raw_execute()?;
        cell::bind(&mut insert, Row(row))?;
        insert.raw_execute()?;
        Ok(select.raw_query().next()?.map(|values| {
            let mut row = Vec::with_capacity(row.len());
            cell::pack(values, 0..width, &mut row);
            row
        }))
    };
    rows.iter().map(evaluate).collect()
}
