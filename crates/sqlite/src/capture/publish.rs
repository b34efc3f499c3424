//! Installing the log and its triggers, and telling whether they have been in place all along.
//!
//! The *seal* is a table and a trigger that are created anew each time. A table or trigger that
//! comes after its own kind of seal in `sqlite_schema` has been dropped and put back since. The
//! seal's one row has rowid 2 until a `VACUUM` renumbers the rows of tables without an index.

use std::collections::{HashMap, HashSet};

use rusqlite::Connection;
use segue_core::{Epoch, Result, TableName};

use super::START;
use super::layout::{INDEXED_SLOTS, KIND, Layout, break_tag, slot};
use crate::catalog::{Object, Schema};
use crate::error::Outcome;
use crate::helpers::{Helpers, is_helper};
use crate::sql::{has_table, join, value};
use crate::{Sqlite, triggers};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    Complete,
    /// The triggers are right, but rows have changed behind them.
    Broken,
    /// The triggers are missing or out of date, or one of the user's fires before them.
    Missing,
}

/// Those of the `wanted` tables that exist, and how the log covers each.
pub fn survey(
    connection: &Connection,
    helpers: &Helpers,
    wanted: &HashSet<TableName>,
) -> Outcome<Vec<(Layout, Coverage)>> {
    let schema = Schema::read(connection)?;
    let places: HashMap<_, _> = schema.0.iter().zip(0..).map(|(it, n)| (&it.sql, n)).collect();
    let [table_seal, trigger_seal] = ["table", "trigger"]
        .map(|kind| schema.0.iter().position(|it| it.kind == kind && it.host == helpers.seal));
    let has_log = has_table(connection, &helpers.log)?;
    let keeps_rowids = table_seal.is_some()
        && value(connection, &format!("SELECT max(rowid) IS 2 FROM {}", helpers.seal))?;
    let users_triggers = schema.0.iter().filter(|it| it.kind == "trigger" && !is_helper(&it.name));
    let newest: HashMap<_, _> = users_triggers.map(|it| (&it.host, places[&it.sql])).collect();
    let judge = |relation| {
        let layout = Layout::new(relation)?;
        let relation = &layout.relation;
        let ours = layout.triggers(helpers).map(|trigger| places.get(&trigger.sql).copied());
        // The newest trigger fires first.
        let lead = ours.iter().all(|place| place.as_ref() > newest.get(&relation.name));
        let is_sealed = Some(places[&relation.sql]) < table_seal
            && ours.iter().all(|place| *place < trigger_seal)
            && (relation.key().is_some() || keeps_rowids);
        let coverage = match (has_log && lead, is_sealed) {
            (false, _) => Coverage::Missing,
            (true, false) => Coverage::Broken,
            (true, true) => Coverage::Complete,
        };
        Ok((layout, coverage))
    };
    schema.relations(connection, |name| wanted.contains(name))?.into_iter().map(judge).collect()
}

pub async fn publish(database: &Sqlite, epoch: Epoch, tables: HashSet<TableName>) -> Result<()> {
    let wanted = tables.clone();
    let find = move |connection: &Connection, this: &Sqlite| {
        let schema = Schema::read(connection)?;
        // Such as those that went along with a table that was renamed.
        let strays = triggers::installed(&schema, &this.helpers, KIND)
            .filter(|trigger| !wanted.contains(&trigger.host_name()));
        Ok((strays.cloned().collect::<Vec<_>>(), survey(connection, &this.helpers, &wanted)?))
    };
    let (strays, found) = database.query(find).await?;
    let drop = |connection: &Connection, _: &Helpers, stray: Object| {
        Ok(connection.execute_batch(&stray.drop_statement())?)
    };
    database.write_politely(Some(epoch), strays, drop).await?;
    if found.iter().all(|(_, coverage)| *coverage == Coverage::Complete) {
        return Ok(());
    }
    let missing = found.into_iter().filter(|(_, coverage)| *coverage == Coverage::Missing);
    let missing = missing.map(|(layout, _)| layout).collect();
    database
        .write_politely(Some(epoch), missing, |c, helpers, it| install(c, helpers, &it))
        .await?;
    database.write(Some(epoch), move |c, this| renew_seal(c, &this.helpers, &tables)).await
}

pub fn create_log(connection: &Connection, helpers: &Helpers) -> Outcome<()> {
    let (log, index) = (&helpers.log, &helpers.log_index);
    if has_table(connection, log)? {
        return Ok(());
    }
    let slots = join((0..INDEXED_SLOTS).map(slot), ", ");
    // Slots have no type, so they change no value. Ids go on from the last entry, which stays.
    Ok(connection.execute_batch(&format!(
        "CREATE TABLE {log} (id INTEGER PRIMARY KEY, tag, present, {slots});
         CREATE INDEX {index} ON {log} (tag, {slots});
         INSERT INTO {log} (id, tag) VALUES ({}, 0)",
        START.0 - 1
    ))?)
}

pub fn install(connection: &Connection, helpers: &Helpers, layout: &Layout) -> Outcome<()> {
    let (log, table) = (&helpers.log, &layout.relation.name);
    create_log(connection, helpers)?;
    let sql = format!("SELECT count(*) FROM pragma_table_info('{log}') WHERE name GLOB 'c*'");
    for number in value(connection, &sql)?..layout.slots() {
        connection.execute_batch(&format!("ALTER TABLE {log} ADD {}", slot(number)))?;
    }
    let compiled_before = triggers::compile(connection, table).is_ok();
    triggers::replace(connection, &layout.triggers(helpers))?;
    // A trigger that is wrong would fail the application's writes, so it must not commit.
    if compiled_before {
        triggers::compile(connection, table)?;
    }
    note_break(connection, helpers, table)
}

fn note_break(connection: &Connection, helpers: &Helpers, table: &str) -> Outcome<()> {
    let sql = format!("INSERT INTO {} (tag) VALUES (?1)", helpers.log);
    Ok(connection.prepare_cached(&sql)?.execute([break_tag(table)]).map(drop)?)
}

fn renew_seal(
    connection: &Connection,
    helpers: &Helpers,
    tables: &HashSet<TableName>,
) -> Outcome<()> {
    for (layout, coverage) in survey(connection, helpers, tables)? {
        if coverage != Coverage::Complete {
            note_break(connection, helpers, &layout.relation.name)?;
        }
    }
    let seal = &helpers.seal;
    Ok(connection.execute_batch(&format!(
        "DROP TABLE IF EXISTS {seal}; CREATE TABLE {seal} (unused);
         INSERT INTO {seal} (rowid) VALUES (2);
         CREATE TRIGGER {seal} AFTER DELETE ON {seal} BEGIN SELECT 0; END"
    ))?)
}
