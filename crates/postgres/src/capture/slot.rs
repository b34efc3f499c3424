use std::time::Duration;

use segue_core::{Catalog, Checkpoint, Epoch, Error, Position, Result};
use segue_pgclient::Connection;
use serde::Deserialize;

use crate::Postgres;
use crate::error::Classify;
use crate::sql::{parse_position, quote_literal};

/// Names the temporary copy of a slot.
pub const BULK_SUFFIX: &str = "_bulk";

#[derive(Deserialize)]
pub struct Slot {
    pub name: String,
    confirmed: Option<String>,
    pub retained_bytes: u64,
    pub lost: bool,
    active: bool,
    log_end: String,
}

impl Slot {
    pub fn log_end(&self) -> Result<Position> {
        parse_position(&self.log_end)
    }
}

pub async fn describe(db: &Postgres) -> Result<Option<Slot>> {
    let sql = format!(
        "SELECT slot_name AS name, confirmed_flush_lsn AS confirmed,
           pg_current_wal_flush_lsn() AS log_end, active OR EXISTS (SELECT FROM pg_replication_slots b
             WHERE b.slot_name = s.slot_name || '{BULK_SUFFIX}') AS active,
           greatest(pg_current_wal_lsn() - restart_lsn, 0)::bigint AS retained_bytes,
           coalesce(wal_status = 'lost', false) AS lost
         FROM pg_replication_slots s WHERE slot_name = {}",
        db.helpers.slot_expression()
    );
    Ok(db.session().await?.records(&sql, &[]).await?.pop())
}

/// Ends whoever reads the slot: a frozen worker, or our own connection that has not noticed yet.
async fn free(db: &Postgres) -> Result<Option<Slot>> {
    let end_reader = format!(
        "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots
         WHERE slot_name::text IN ({0}::text, {0} || '{BULK_SUFFIX}')",
        db.helpers.slot_expression()
    );
    for _ in 0..500 {
        match describe(db).await? {
            Some(slot) if slot.active => db.session().await?.run(&end_reader).await?,
            slot => return Ok(slot),
        };
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Err(Error::transient(format!("{}: another process holds the replication slot", db.role)))
}

pub async fn retain(db: &Postgres, epoch: Epoch) -> Result<Checkpoint> {
    let (guard, name) = (db.helpers.guard(epoch), db.helpers.slot_expression());
    let slot = free(db).await?;
    let confirmed = match slot {
        Some(Slot { confirmed: Some(confirmed), lost: false, .. }) => confirmed,
        _ => {
            let discard =
                slot.map_or(String::new(), |_| format!("SELECT pg_drop_replication_slot({name});"));
            let sql = format!(
                "{guard}; {discard} SELECT lsn FROM pg_create_logical_replication_slot({name}, 'pgoutput')"
            );
            let mut outcomes = db.session().await?.run(&sql).await?;
            outcomes.remove(outcomes.len() - 1).rows[0].text(0).to_owned()
        }
    };
    let (timeline, position) = (db.timeline().await?, parse_position(&confirmed)?);
    Ok(Checkpoint { timeline, position, bookmark: None })
}

/// Returns the slot if it still has every transaction from `start` on.
pub async fn claim(db: &Postgres, stream: &mut Connection, start: &Checkpoint) -> Result<Slot> {
    let gap = |cause: &str| {
        Err(Error::failed(format!("changes on the {} can no longer be read: {cause}", db.role)))
    };
    let timeline = db.timeline().await?;
    if timeline.database != start.timeline.database {
        return gap("the URL now leads to another database");
    }
    if timeline != start.timeline {
        let sql = format!("TIMELINE_HISTORY {}", timeline.branch);
        let history = match timeline.branch > start.timeline.branch {
            true => stream.batch(&sql).await.classify(db.role)?[0].rows[0].text(1).to_owned(),
            false => String::new(),
        };
        if fork(&history, start.timeline.branch).is_none_or(|fork| fork < start.position) {
            return gap("after a failover or restore, the server lacks changes that were applied");
        }
    }
    match free(db).await? {
        None => gap("the replication slot is gone"),
        Some(slot @ Slot { confirmed: Some(_), lost: false, .. }) => {
            if slot.confirmed.as_deref().map(parse_position).transpose()? > Some(start.position) {
                let name = &slot.name;
                return gap(&format!("replication slot {name} was created anew or read by others"));
            }
            Ok(slot)
        }
        Some(Slot { name, .. }) => {
            gap(&format!("the server has invalidated replication slot {name}"))
        }
    }
}

/// Where a timeline's history says that it left `ancestor`.
fn fork(history: &str, ancestor: u32) -> Option<Position> {
    history.lines().find_map(|line| {
        let mut fields = line.split_whitespace();
        let (branch, position) = (fields.next()?.parse::<u32>().ok()?, fields.next()?);
        parse_position(position).ok().filter(|_| branch == ancestor)
    })
}

pub async fn skip_to(db: &Postgres, position: Position) -> Result<()> {
    let sql = format!(
        "SELECT pg_replication_slot_advance(slot_name, $1::pg_lsn) FROM pg_replication_slots
         WHERE slot_name = {} AND NOT active AND wal_status <> 'lost'
           AND confirmed_flush_lsn < least($1::pg_lsn, pg_current_wal_flush_lsn())",
        db.helpers.slot_expression()
    );
    db.session().await?.rows(&sql, &[&position.to_string()]).await.map(drop)
}

/// A temporary copy is moved first, so that the new slot never exists at another place.
pub async fn fork_at(db: &Postgres, wanted: &segue_core::Slot, at: Position) -> Result<()> {
    let mut session = db.session().await?;
    let exists = "EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1)";
    if session.holds(exists, &[&wanted.name]).await? {
        return Ok(());
    }
    free(db).await?;
    let (name, plugin) = (quote_literal(&wanted.name), quote_literal(&wanted.plugin));
    let own = db.helpers.slot_expression();
    let copy = format!("({own} || '{BULK_SUFFIX}')::name");
    let sql = format!(
        "SELECT pg_copy_logical_replication_slot({own}, {copy}, true);
         SELECT pg_replication_slot_advance({copy}, '{at}');
         SELECT pg_copy_logical_replication_slot({copy}, {name}, false, {plugin});
         SELECT pg_drop_replication_slot({copy})"
    );
    session.run(&sql).await.map(drop)
}

pub async fn remove(db: &Postgres) -> Result<()> {
    if let Some(slot) = free(db).await? {
        db.session().await?.rows("SELECT pg_drop_replication_slot($1)", &[&slot.name]).await?;
    }
    Ok(())
}
