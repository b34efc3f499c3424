//! Taking the right to write from earlier workers.
//!
//! A transaction locks the epoch's row, but a definition commits by itself and holds no such lock.
//! So the earlier workers' connections are ended too. Each is known by a named lock that it holds.

use std::time::{Duration, Instant};

use segue_core::{Catalog, Epoch, Error, Result, Store};

use crate::MySql;
use crate::error::{Classify, gave_way};
use crate::polite::Patience;
use crate::session::Session;
use crate::sql::{join, quote_literal};

const NO_SUCH_CONNECTION: u16 = 1094;
const NOT_OUR_CONNECTION: u16 = 1095;
const LOCKS_PER_QUERY: usize = 500;
/// A connection that was ended first has to undo its transaction.
const UNDO_PATIENCE: Duration = Duration::from_secs(30);

pub async fn take_over(db: &MySql, Epoch(epoch): Epoch) -> Result<()> {
    let (table, mut session) = (&db.helpers.epoch, db.session().await?);
    let identity = quote_literal(&db.timeline().await?.database);
    if db.epoch().await?.is_none() {
        let sql = format!(
            "CREATE TABLE IF NOT EXISTS {table} (
               id TINYINT PRIMARY KEY, epoch BIGINT NOT NULL, identity TEXT NOT NULL
             ) ENGINE = InnoDB CHARACTER SET utf8mb4"
        );
        session.run(sql).await?;
    }
    session.discard();
    let sql = format!(
        "SET innodb_lock_wait_timeout = 1;
         INSERT INTO {table} VALUES (1, {epoch}, {identity}) ON DUPLICATE KEY UPDATE epoch = {epoch}"
    );
    let mut patience = Patience::new();
    loop {
        end_writers(db, &mut session).await?;
        match session.batch(&sql).await {
            Err(error) if gave_way(&error) && patience.rest().await => {}
            result => break result.map(drop).classify(db.role)?,
        }
    }
    // One may have connected and passed the guard just before.
    end_writers(db, &mut session).await
}

/// The ids of the workflow's writing connections.
async fn writers(db: &MySql, session: &mut Session) -> Result<Vec<u64>> {
    let (lock, mut ids) = (db.helpers.writer_lock(db.name()), Vec::new());
    for processes in session.processes().await?.chunks(LOCKS_PER_QUERY) {
        let holders = processes.iter().map(|it| format!("IS_USED_LOCK('{lock}{}')", it.id));
        let row = session.rows(format!("SELECT {}", join(holders, ", "))).await?.remove(0);
        ids.extend((0..row.len()).filter_map(|column| row.parse::<u64>(column).ok()));
    }
    Ok(ids)
}

async fn end_writers(db: &MySql, session: &mut Session) -> Result<()> {
    db.writers.clear();
    let mut ended = Vec::new();
    for id in writers(db, session).await? {
        match session.batch(format!("KILL {id}")).await {
            Err(e) if matches!(e.code(), Some(NO_SUCH_CONNECTION | NOT_OUR_CONNECTION)) => {}
            result => ended.push(result.map(|_| id).classify(db.role)?),
        }
    }
    let began = Instant::now();
    while !ended.is_empty() && writers(db, session).await?.iter().any(|id| ended.contains(id)) {
        if began.elapsed() > UNDO_PATIENCE {
            let role = db.role;
            return Err(Error::transient(format!(
                "the {role} is undoing an earlier worker's writes"
            )));
        }
        tokio::time::sleep(Duration::from_millis(1).max(began.elapsed() / 4)).await;
    }
    Ok(())
}
