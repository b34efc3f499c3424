//! What becomes of the source's tables once they have moved.

use std::collections::BTreeSet;

use segue_core::{Error, Phase, Result, Step, TableName};

use super::crossing::foreign_keys;
use crate::Sqlite;
use crate::catalog::{Object, Schema};
use crate::fence::fenced_tables;
use crate::sql::quote_ident;

/// SQLite has no limit of its own.
const MOST_NAME_BYTES: usize = 1024;

fn step(label: String, sql: String, table: Option<TableName>) -> Step {
    Step { phase: Phase::Tables, label, sql, undo: None, table }
}

/// Drops `views`, and those of `tables` that are behind the fence. Foreign keys are off on Segue's
/// connections, so no row of another table goes along.
pub async fn drop_steps(
    database: &Sqlite,
    tables: Vec<TableName>,
    views: Vec<TableName>,
) -> Result<Vec<Step>> {
    database
        .query(move |connection, this| {
            let schema = Schema::read(connection)?;
            let fenced = fenced_tables(&schema, &this.helpers);
            let is_doomed = |name: &String| {
                fenced.contains(name) && tables.iter().any(|table| table.name == *name)
            };
            let mut keys = foreign_keys(connection, &schema)?.into_iter();
            if let Some((child, parent)) = keys.find(|it| is_doomed(&it.1) && !is_doomed(&it.0)) {
                let error = Error::failed(format!("{child} stays, and refers to {parent}"));
                return Err(error.hint("drop it first, or complete without --drop-source").into());
            }
            let views = schema.of_kind("view").filter(|view| views.contains(&view.host_name()));
            let doomed = views.chain(schema.of_kind("table").filter(|it| is_doomed(&it.name)));
            let drop = |it: &Object| step(it.label(), it.drop_statement(), it.definition().table);
            Ok(doomed.map(drop).collect())
        })
        .await
}

/// Renames those of `tables` that still have their names.
pub async fn retire_steps(database: &Sqlite, tables: Vec<TableName>) -> Result<Vec<Step>> {
    let schema = database.query(|connection, _| Schema::read(connection)).await?;
    let mut taken: BTreeSet<_> = schema.0.iter().map(|it| TableName::new("", &it.name)).collect();
    let present = schema.of_kind("table").map(Object::host_name).filter(|it| tables.contains(it));
    let rename = |table: TableName| {
        let retired = table.retired(MOST_NAME_BYTES.max(table.name.len()), &taken);
        let (old, new) = (quote_ident(&table.name), quote_ident(&retired.name));
        let label = format!("TABLE {table} to {retired}");
        taken.insert(retired);
        step(label, format!("ALTER TABLE {old} RENAME TO {new}"), Some(table))
    };
    Ok(present.map(rename).collect())
}
