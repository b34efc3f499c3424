//! Deleting entries that are safe elsewhere.

use std::time::{Duration, Instant};

use segue_core::{Position, Result};
use tokio::sync::watch;

use crate::Sqlite;
use crate::sql::{has_table, value};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Pruning takes the application's write lock, so fewer entries are left for longer.
const WORTHWHILE_ENTRIES: u64 = 1000;
const LONGEST_INTERVAL: Duration = Duration::from_secs(10);
const ENTRIES_PER_STATEMENT: u64 = 256;

/// Deletes the entries before `position`, except the last one of all.
pub async fn prune(database: &Sqlite, position: Position) -> Result<()> {
    let ends = database.query(|connection, this| {
        let log = &this.helpers.log;
        if !has_table(connection, log)? {
            return Ok((0, 0));
        }
        let first = value(connection, &format!("SELECT coalesce(min(id), 0) FROM {log}"))?;
        Ok((first, super::end(connection, &this.helpers)?.0 - 1))
    });
    let (first, last): (u64, u64) = ends.await?;
    let stop = position.0.min(last);
    let steps = (0..stop.saturating_sub(first).div_ceil(ENTRIES_PER_STATEMENT)).rev();
    let bounds = steps.map(|step| stop.min(first + (step + 1) * ENTRIES_PER_STATEMENT));
    let delete = database.write_politely(None, bounds.collect(), |connection, helpers, bound| {
        let sql = format!("DELETE FROM {} WHERE id < ?1", helpers.log);
        Ok(connection.prepare_cached(&sql)?.execute([bound]).map(drop)?)
    });
    delete.await
}

pub async fn follow(database: Sqlite, acknowledged: watch::Receiver<Position>) {
    let (mut pruned, mut pruned_at) = (Position::default(), Instant::now());
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let position = *acknowledged.borrow();
        let is_due = position > pruned && pruned_at.elapsed() >= LONGEST_INTERVAL;
        if is_due || position.0 >= pruned.0 + WORTHWHILE_ENTRIES {
            match prune(&database, position).await {
                Ok(()) => (pruned, pruned_at) = (position, Instant::now()),
                Err(error) => tracing::debug!("cannot prune the log: {error}"),
            }
        }
    }
}
