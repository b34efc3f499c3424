//! InnoDB carries out the cascades of foreign keys without logging them. Triggers on the parents
//! therefore write notes, which reach the log as rows of helper tables.

mod body;
mod check;
mod locks;
mod note;
mod read;
mod steps;
mod trigger;

use std::collections::BTreeSet;
use std::time::Duration;

pub use check::check;
pub use read::Cascades;
use segue_core::{Epoch, Result, Table, TableName};
use xxhash_rust::xxh3::xxh3_64;

use self::steps::outside_parents;
use self::trigger::Trigger;
use crate::MySql;
use crate::catalog::describe;
use crate::helpers::{PREFIX, is_helper};
use crate::session::Session;
use crate::sql::{join, quote_ident};

const KIND: &str = "cascade";
const PRUNE_INTERVAL: Duration = Duration::from_secs(2);
const NOTES_PER_PRUNE: usize = 2000;

/// Each parent has its own, since `LOCK TABLES` also locks what a table's triggers write to.
fn notes_table(db: &MySql, parent: &str) -> String {
    db.helpers.object(&format!("{KIND}{:016x}", xxh3_64(parent.as_bytes())))
}

/// Whether a table or trigger serves the cascades of any workflow.
pub fn is_for_cascades(name: &str) -> bool {
    name.strip_prefix(PREFIX).is_some_and(|rest| rest.starts_with(KIND))
}

fn is_own(db: &MySql, name: &str) -> bool {
    is_for_cascades(name) && db.helpers.kind_of(name).is_some()
}

async fn notes_tables(db: &MySql, session: &mut Session) -> Result<BTreeSet<String>> {
    let rows = session.rows(format!("SHOW TABLES LIKE '{PREFIX}{KIND}%'")).await?;
    Ok(rows.iter().map(|row| row.text(0).to_owned()).filter(|name| is_own(db, name)).collect())
}

/// From MySQL 9.6 on, the server can carry cascades out above InnoDB, and then logs them.
async fn logs_cascades(session: &mut Session) -> Result<bool> {
    let rows = session.rows("SHOW GLOBAL VARIABLES LIKE 'innodb_native_foreign_keys'").await?;
    Ok(rows.iter().any(|row| !row.flag(1)))
}

/// The tables to which a cascade that the server logs can come back.
pub async fn logged_cycles(session: &mut Session) -> Result<BTreeSet<String>> {
    if !logs_cascades(session).await? {
        return Ok(BTreeSet::new());
    }
    let schema = describe(session).await?;
    let is_on_cycle = |name: &&String| {
        steps::ancestors(&schema, steps::parents(&schema[*name])).contains(name.as_str())
    };
    Ok(schema.keys().filter(is_on_cycle).cloned().collect())
}

/// How the database differs from what the followed tables need.
struct Survey {
    missing: Vec<Trigger>,
    stale: Vec<Stale>,
    /// The tables of notes.
    wanted_tables: BTreeSet<String>,
    present_tables: BTreeSet<String>,
}

struct Stale {
    name: String,
    table: String,
    body: String,
}

async fn survey(db: &MySql, session: &mut Session, tables: &[Table]) -> Result<Survey> {
    let followed: BTreeSet<_> = tables.iter().map(|table| table.name.name.as_str()).collect();
    let sql = "SELECT trigger_name, event_object_table, event_manipulation, action_statement
        FROM information_schema.triggers WHERE trigger_schema = DATABASE() AND action_timing = 'BEFORE'
        ORDER BY action_order";
    let (present, present_tables) = (session.rows(sql).await?, notes_tables(db, session).await?);
    let mut missing = Vec::new();
    if !followed.is_empty() && !logs_cascades(session).await? {
        let all = describe(session).await?;
        if let Some(finding) = outside_parents(&all, followed.iter().copied()).pop() {
            return Err(super::refusal(finding));
        }
        missing = trigger::all(db, &all, &followed);
    }
    let wanted_tables = missing.iter().map(|it| notes_table(db, &it.parent)).collect();
    let mut stale = Vec::new();
    for (index, row) in present.iter().enumerate() {
        if !is_own(db, row.text(0)) {
            continue;
        }
        // A user's trigger that fires after ours could change what the cascade does.
        let is_overtaken = present[index..].iter().any(|later| {
            !is_helper(later.text(0)) && [1, 2].iter().all(|n| later.text(*n) == row.text(*n))
        });
        let has_notes_table = present_tables.contains(&notes_table(db, row.text(1)));
        match missing.iter().position(|wanted| wanted.name == row.text(0)) {
            Some(place) if has_notes_table && !is_overtaken => drop(missing.remove(place)),
            _ => {
                let [name, table, body] = [0, 1, 3].map(|column| row.text(column).to_owned());
                stale.push(Stale { name, table, body });
            }
        }
    }
    Ok(Survey { missing, stale, wanted_tables, present_tables })
}

pub async fn unpublished(db: &MySql, tables: &[Table]) -> Result<Vec<TableName>> {
    let Survey { missing, stale, .. } = survey(db, &mut db.session().await?, tables).await?;
    let is_affected = |name: &&TableName| {
        missing.iter().any(|trigger| trigger.reach.contains(&name.name))
            || stale.iter().any(|stale| trigger::reads(&stale.body, &name.name))
    };
    Ok(tables.iter().map(|table| &table.name).filter(is_affected).cloned().collect())
}

pub async fn publish(db: &MySql, epoch: Epoch, tables: &[Table]) -> Result<()> {
    let mut session = db.writers.get().await?;
    let survey = survey(db, &mut session, tables).await?;
    if survey.missing.is_empty() && survey.stale.is_empty() {
        return Ok(());
    }
    session.run(db.helpers.guard(epoch)).await?;
    drop_stale(&mut session, &survey).await?;
    for notes in survey.wanted_tables.difference(&survey.present_tables) {
        let columns = "id bigint unsigned PRIMARY KEY, note longblob";
        session.run(format!("CREATE TABLE {notes} ({columns}) ENGINE = InnoDB")).await?;
    }
    for trigger in survey.missing {
        session.run_politely(trigger.sql).await?;
    }
    Ok(())
}

pub async fn remove(db: &MySql) -> Result<()> {
    let mut session = db.session().await?;
    let survey = survey(db, &mut session, &[]).await?;
    drop_stale(&mut session, &survey).await
}

async fn drop_stale(session: &mut Session, survey: &Survey) -> Result<()> {
    for Stale { name, table, .. } in &survey.stale {
        // The comment tells `run_politely` whose readers to avoid.
        let (name, table) = (quote_ident(name), quote_ident(table).replace('\n', " "));
        session.run_politely(format!("DROP TRIGGER IF EXISTS {name} -- {table}")).await?;
    }
    for notes in survey.present_tables.difference(&survey.wanted_tables) {
        session.run_politely(format!("DROP TABLE IF EXISTS {}", quote_ident(notes))).await?;
    }
    Ok(())
}

/// A note is in the log once it has committed.
pub async fn prune(db: MySql) {
    let prune = async || -> Result<()> {
        let mut session = db.session().await?;
        let mut tables = Vec::from_iter(notes_tables(&db, &mut session).await?);
        while let Some(notes) = tables.pop() {
            if prune_oldest(&mut session, &quote_ident(&notes)).await? == NOTES_PER_PRUNE {
                tables.insert(0, notes);
            }
        }
        Ok(())
    };
    loop {
        if let Err(error) = prune().await {
            tracing::debug!("cannot prune the notes of cascades: {error}");
        }
        tokio::time::sleep(PRUNE_INTERVAL).await;
    }
}

/// Returns how many there were. Deleting by id locks nothing that a trigger wants.
async fn prune_oldest(session: &mut Session, notes: &str) -> Result<usize> {
    let oldest = format!("SELECT id FROM {notes} ORDER BY id LIMIT {NOTES_PER_PRUNE}");
    let rows = session.rows_if_present(oldest).await?;
    if !rows.is_empty() {
        let ids = join(rows.iter().map(|row| row.text(0)), ",");
        let from = format!("FROM {notes} FORCE INDEX (PRIMARY) WHERE id IN ({ids})");
        session.run(format!("DELETE {notes} {from}")).await?;
    }
    Ok(rows.len())
}
