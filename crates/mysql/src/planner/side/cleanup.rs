//! Dropping and renaming tables that have moved away.

use std::collections::BTreeSet;

use segue_core::{Error, Phase, Result, Step, TableName};

use super::tables::children;
use crate::MySql;
use crate::sql::{qualified, table_name};

const MAX_NAME_BYTES: usize = 64;

pub fn cleanup_step(label: String, sql: String, table: Option<TableName>) -> Step {
    Step { phase: Phase::Tables, label, sql, undo: None, table }
}

/// Fails if a table that stays refers to one of them: Segue's writer checks no foreign key.
pub async fn drop_steps(db: &MySql, tables: &[TableName]) -> Result<Vec<Step>> {
    for child in children(db).await? {
        let parent = table_name(&child.parent);
        if tables.contains(&parent) && !tables.iter().any(|table| table.to_string() == child.name) {
            let message = format!("foreign key {} of {} leads to {parent}", child.key, child.name);
            return Err(Error::failed(message).hint("drop it, or complete without --drop-source"));
        }
    }
    let step = |table: &TableName| {
        let sql = format!("DROP TABLE IF EXISTS {}", qualified(table));
        cleanup_step(format!("TABLE {table}"), sql, Some(table.clone()))
    };
    Ok(tables.iter().map(step).collect())
}

/// Renames those of `tables` that still have their names.
pub async fn retire_steps(db: &MySql, tables: &[TableName]) -> Result<Vec<Step>> {
    let sql = "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()";
    let rows = db.session().await?.rows(sql).await?;
    let mut taken: BTreeSet<_> = rows.iter().map(|row| table_name(row.text(0))).collect();
    let mut steps = Vec::new();
    for table in tables {
        if taken.contains(table) {
            let retired = table.retired(MAX_NAME_BYTES, &taken);
            let sql = format!("RENAME TABLE {} TO {}", qualified(table), qualified(&retired));
            steps.push(cleanup_step(
                format!("TABLE {table} to {retired}"),
                sql,
                Some(table.clone()),
            ));
            taken.insert(retired);
        }
    }
    Ok(steps)
}
