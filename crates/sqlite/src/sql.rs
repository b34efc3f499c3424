//! Spelling SQL, and the small queries that every module needs.

pub use segue_core::join;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, Params, Row};

use crate::error::Outcome;

pub fn quote_ident(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn quote_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub fn column_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    join(names.into_iter().map(quote_ident), ", ")
}

/// `?1, ?2, …`
pub fn parameters(count: usize) -> String {
    join((1..=count).map(|number| format!("?{number}")), ", ")
}

/// The user's SQL as one operand. It may end in a comment.
pub fn enclosed(sql: &str) -> String {
    format!("({sql}\n)")
}

pub fn rows<T>(
    connection: &Connection,
    sql: &str,
    parameters: impl Params,
    read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> Outcome<Vec<T>> {
    Ok(connection.prepare_cached(sql)?.query_map(parameters, read)?.collect::<Result<_, _>>()?)
}

pub fn value<T: rusqlite::types::FromSql>(connection: &Connection, sql: &str) -> Outcome<T> {
    Ok(connection.prepare_cached(sql)?.query_row([], |row| row.get(0))?)
}

/// Asks the parsed schema, since a query on `sqlite_schema` reads all of it.
pub fn has_table(connection: &Connection, name: &str) -> Outcome<bool> {
    Ok(connection.prepare_cached("SELECT 1 FROM pragma_table_info(?1)")?.exists([name])?)
}

/// Runs `work` with an option of the connection set to `setting`.
pub fn with_option<T>(
    connection: &Connection,
    option: DbConfig,
    setting: bool,
    work: impl FnOnce() -> Outcome<T>,
) -> Outcome<T> {
    let before = connection.db_config(option)?;
    connection.set_db_config(option, setting)?;
    let result = work();
    connection.set_db_config(option, before)?;
    result
}
