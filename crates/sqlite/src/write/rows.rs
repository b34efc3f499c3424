//! Adding and removing rows in bulk.

use rusqlite::Connection;
use segue_core::{Error, Part, Role, Row, Table};

use crate::catalog::relation;
use crate::cell;
use crate::error::{Fault, Outcome};
use crate::read::query;
use crate::sql::{column_list, join, parameters, quote_ident};

/// `OR ABORT` overrides a table's own `ON CONFLICT`, which would drop or alter rows in silence.
pub fn insert_statement<'a>(
    table: &Table,
    columns: impl Iterator<Item = &'a str> + Clone,
) -> String {
    let (name, values) = (quote_ident(&table.name.name), parameters(columns.clone().count()));
    format!("INSERT OR ABORT INTO {name} ({}) VALUES ({values})", column_list(columns))
}

/// Returns the number of rows.
pub fn insert<'a>(
    connection: &Connection,
    role: Role,
    table: &Table,
    rows: impl Iterator<Item = Row<'a>>,
) -> Outcome<u64> {
    let mut statement =
        connection.prepare_cached(&insert_statement(table, table.written_columns()))?;
    let mut count = 0;
    for row in rows {
        let inserted = cell::bind(&mut statement, row).and_then(|()| Ok(statement.raw_execute()?));
        inserted.map_err(|fault| refused(fault, role, table, row))?;
        count += 1;
    }
    Ok(count)
}

/// Says which row could not be written.
pub fn refused(fault: Fault, role: Role, table: &Table, row: Row<'_>) -> Error {
    let place = |name: &&str| table.written_columns().position(|written| written == *name);
    let places: Vec<_> = table.identity_columns().iter().filter_map(place).collect();
    let mut key = Vec::new();
    cell::pick(row, &places, &mut key);
    let name = relation(table).table_name();
    fault.classify(role).context(format!("{name}, row {}", table.describe_key(Row(&key))))
}

pub fn delete(connection: &Connection, table: &Table, part: &Part) -> Outcome<()> {
    let all = format!("DELETE FROM {}", quote_ident(&table.name.name));
    let sql = match part {
        // Without a condition, SQLite frees whole pages.
        Part::Whole => all,
        _ => format!("{all} WHERE {}", query::condition(table, part)?),
    };
    let mut statement = connection.prepare_cached(&sql)?;
    let Part::Keys(keys) = part else { return Ok(statement.execute([]).map(drop)?) };
    let helper = "_segue_lookup";
    // Each key would otherwise scan the table.
    let is_indexed = keys.len() < 2 || has_key_index(connection, table)?;
    if !is_indexed {
        index_key(connection, helper, table)?;
    }
    for key in keys {
        cell::bind(&mut statement, Row(key))?;
        statement.raw_execute()?;
    }
    if !is_indexed {
        connection.execute_batch(&format!("DROP INDEX IF EXISTS {helper}"))?;
    }
    Ok(())
}

fn has_key_index(connection: &Connection, table: &Table) -> Outcome<bool> {
    let condition = query::condition(table, &Part::Keys(Vec::new()))?;
    let name = quote_ident(&table.name.name);
    let mut plan =
        connection.prepare(&format!("EXPLAIN QUERY PLAN DELETE FROM {name} WHERE {condition}"))?;
    let step = plan.raw_query().next()?.map(|row| row.get::<_, String>(3)).transpose()?;
    Ok(step.is_some_and(|step| step.starts_with("SEARCH")))
}

/// Makes sure that an index finds rows by their key.
pub fn index_key(connection: &Connection, index: &str, table: &Table) -> Outcome<()> {
    if has_key_index(connection, table)? {
        return Ok(());
    }
    let term = |name: &str| match relation(table).search_collation(name) {
        Some(collation) => format!("{} COLLATE {}", quote_ident(name), quote_ident(collation)),
        None => quote_ident(name),
    };
    let terms = join(table.identity_columns().into_iter().map(term), ", ");
    let name = quote_ident(&table.name.name);
    Ok(connection
        .execute_batch(&format!("CREATE INDEX IF NOT EXISTS {index} ON {name} ({terms})"))?)
}
