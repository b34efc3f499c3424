//! InnoDB carries out the cascades of foreign keys without logging them. Triggers on the parents
//! therefore write notes, which reach the log as rows of a helper table.

mod note;
mod read;
mod steps;
mod trigger;

use std::collections::BTreeSet;
use std::time::Duration;

pub use read::Cascades;
use segue_core::{Epoch, Result, Table, TableName};
pub use steps::outside_parents;

use self::trigger::Trigger;
use crate::MySql;
use crate::catalog::describe;
use crate::helpers::is_helper;
use crate::session::Session;
use crate::sql::{join, quote_ident};

const KIND: &str = "cascade";
const PRUNE_INTERVAL: Duration = Duration::from_secs(2);
const NOTES_PER_PRUNE: usize = 2000;

pub fn notes_table(db: &MySql) -> String {
    db.helpers.object(KIND)
}

/// From MySQL 9.6 on, the server can carry cascades out above InnoDB, and then logs them.
pub async fn logs_cascades(session: &mut Session) -> Result<bool> {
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
    has_notes_table: bool,
    missing: Vec<Trigger>,
    /// Names and bodies.
    stale: Vec<(String, String)>,
}

async fn survey(db: &MySql, session: &mut Session, tables: &[Table]) -> Result<Survey> {
    let followed: BTreeSet<_> = tables.iter().map(|table| table.name.name.as_str()).collect();
    let notes = notes_table(db);
    let sql = format!(
        "SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = '{notes}';
         SELECT trigger_name, event_object_table, event_manipulation, action_statement
         FROM information_schema.triggers WHERE trigger_schema = DATABASE() AND action_timing = 'BEFORE'
         ORDER BY action_order"
    );
    let outcomes = session.run(sql).await?;
    let (has_notes_table, present) = (!outcomes[0].rows.is_empty(), &outcomes[1].rows);
    let mut missing = Vec::new();
    if !followed.is_empty() && !logs_cascades(session).await? {
        let all = describe(session).await?;
        if let Some(finding) = outside_parents(&all, followed.iter().copied()).pop() {
            return Err(super::refusal(finding));
        }
        missing = trigger::all(db, &all, &followed);
    }
    let mut stale = Vec::new();
    for (index, row) in present.iter().enumerate() {
        if !db.helpers.kind_of(row.text(0)).is_some_and(|kind| kind.starts_with(KIND)) {
            continue;
        }
        // A user's trigger that fires after ours could change what the cascade does.
        let is_overtaken = present[index..].iter().any(|later| {
            !is_helper(later.text(0)) && [1, 2].iter().all(|n| later.text(*n) == row.text(*n))
        });
        match missing.iter().position(|wanted| wanted.name == row.text(0)) {
            Some(place) if has_notes_table && !is_overtaken => drop(missing.remove(place)),
            _ => stale.push((row.text(0).to_owned(), row.text(3).to_owned())),
        }
    }
    Ok(Survey { has_notes_table, missing, stale })
}

pub async fn unpublished(db: &MySql, tables: &[Table]) -> Result<Vec<TableName>> {
    let Survey { missing, stale, .. } = survey(db, &mut db.session().await?, tables).await?;
    let is_affected = |name: &&TableName| {
        missing.iter().any(|trigger| trigger.reach.contains(&name.name))
            || stale.iter().any(|(_, body)| trigger::reads(body, &name.name))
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
    drop_triggers(&mut session, &survey).await?;
    if !survey.has_notes_table {
        let columns = "id bigint unsigned PRIMARY KEY, note longblob";
        session
            .run(format!("CREATE TABLE {} ({columns}) ENGINE = InnoDB", notes_table(db)))
            .await?;
    }
    for trigger in survey.missing {
        session.run_politely(trigger.sql).await?;
    }
    Ok(())
}

pub async fn remove(db: &MySql) -> Result<()> {
    let mut session = db.session().await?;
    let survey = survey(db, &mut session, &[]).await?;
    drop_triggers(&mut session, &survey).await?;
    if survey.has_notes_table {
        session.run_politely(format!("DROP TABLE IF EXISTS {}", notes_table(db))).await?;
    }
    Ok(())
}

async fn drop_triggers(session: &mut Session, survey: &Survey) -> Result<()> {
    for (name, _) in &survey.stale {
        session.run_politely(format!("DROP TRIGGER IF EXISTS {}", quote_ident(name))).await?;
    }
    Ok(())
}

/// A note is in the log once it has committed. Deleting by id locks nothing that a trigger wants.
pub async fn prune(db: MySql) {
    let notes = notes_table(&db);
    let prune = async || -> Result<()> {
        let mut session = db.session().await?;
        loop {
            let oldest = format!("SELECT id FROM {notes} ORDER BY id LIMIT {NOTES_PER_PRUNE}");
            let rows = session.rows_if_present(oldest).await?;
            if !rows.is_empty() {
                let ids = join(rows.iter().map(|row| row.text(0)), ",");
                let from = format!("FROM {notes} FORCE INDEX (PRIMARY) WHERE id IN ({ids})");
                session.run(format!("DELETE {notes} {from}")).await?;
            }
            if rows.len() < NOTES_PER_PRUNE {
                return Ok(());
            }
        }
    };
    loop {
        if let Err(error) = prune().await {
            tracing::debug!("cannot prune {notes}: {error}");
        }
        tokio::time::sleep(PRUNE_INTERVAL).await;
    }
}
