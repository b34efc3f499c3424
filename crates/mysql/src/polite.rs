//! Statements that take a table's metadata lock, and give way to the application instead of
//! queueing for it.

use std::time::{Duration, Instant};

use segue_core::Result;
use tokio::sync::oneshot;

use crate::error::{Classify, gave_way};
use crate::processes::Process;
use crate::session::{LONG_SECONDS, Session};
use crate::sql::quote_ident;

/// A queued lock stalls everyone behind it, so we never queue for longer than this.
pub const LOCK_TIMEOUT: Duration = Duration::from_millis(100);
const LOCK_PATIENCE: Duration = Duration::from_secs(30);
/// A transaction that has read a table and then writes it deadlocks with any lock queued between,
/// and the server ends the transaction. So for this long we look for a moment without one.
const GAP_PATIENCE: Duration = Duration::from_secs(2);
const GAP_INTERVAL: Duration = Duration::from_millis(1);
const TABLES_BEING_READ: &str = "
    SELECT DISTINCT object_name FROM performance_schema.metadata_locks
    WHERE object_type = 'TABLE' AND object_schema = DATABASE() AND lock_type = 'SHARED_READ'";

/// Rests for longer and longer between tries for a lock, up to a limit.
pub struct Patience {
    deadline: Instant,
    rest: Duration,
}

impl Patience {
    pub fn new() -> Self {
        Self { deadline: Instant::now() + LOCK_PATIENCE, rest: LOCK_TIMEOUT }
    }

    /// Returns false, at once, if it is time to give up.
    pub async fn rest(&mut self) -> bool {
        if Instant::now() > self.deadline {
            return false;
        }
        tokio::time::sleep(self.rest.mul_f32(0.5 + fastrand::f32())).await;
        self.rest = (self.rest * 2).min(Duration::from_secs(1));
        true
    }
}

impl Session {
    /// Runs one statement, again and again if it gives way.
    pub async fn run_politely(&mut self, sql: impl AsRef<[u8]>) -> Result<()> {
        self.try_politely(sql.as_ref()).await.classify(self.role())
    }

    /// Like [`Self::run_politely`], with the driver's error.
    pub async fn try_politely(&mut self, sql: &[u8]) -> segue_mysqlclient::Result<()> {
        self.give_way(sql, GAP_PATIENCE).await
    }

    /// Like [`Self::run_politely`], where no reader can go on to write.
    pub async fn run_on_closed_table(&mut self, sql: impl AsRef<[u8]>) -> Result<()> {
        self.give_way(sql.as_ref(), Duration::ZERO).await.classify(self.role())
    }

    async fn give_way(
        &mut self,
        sql: &[u8],
        gap_patience: Duration,
    ) -> segue_mysqlclient::Result<()> {
        let result = self.insist(sql, gap_patience).await;
        if self.is_ready() {
            self.batch(format!("SET lock_wait_timeout = {LONG_SECONDS}")).await?;
        }
        result
    }

    async fn insist(
        &mut self,
        sql: &[u8],
        gap_patience: Duration,
    ) -> segue_mysqlclient::Result<()> {
        let within =
            |seconds: u8| [format!("SET lock_wait_timeout = {seconds};").as_bytes(), sql].concat();
        let mut patience = Patience::new();
        loop {
            let lull = match self.lull().filter(|_| !gap_patience.is_zero()) {
                Some(lull) => lull.begin().await,
                None => None,
            };
            let (began, gap_patience) =
                (Instant::now(), lull.as_ref().map_or(gap_patience, |_| LOCK_TIMEOUT));
            while began.elapsed() < gap_patience {
                if self.is_mariadb() {
                    // It can try for a lock without queueing.
                    match self.batch(within(0)).await {
                        Err(error) if gave_way(&error) => {}
                        result => return result.map(drop),
                    }
                } else if !self.meets_readers(sql).await {
                    break;
                }
                tokio::time::sleep(GAP_INTERVAL).await;
            }
            let result = self.watched(&within(1)).await;
            drop(lull);
            match result {
                Err(error) if gave_way(&error) && patience.rest().await => {}
                result => return result,
            }
        }
    }

    /// Whether a table that `sql` names is being read, as far as the account can see.
    async fn meets_readers(&mut self, sql: &[u8]) -> bool {
        let sql = String::from_utf8_lossy(sql);
        let tables = self.query(TABLES_BEING_READ).await.unwrap_or_default();
        tables.iter().any(|row| sql.contains(&quote_ident(row.text(0))))
    }

    /// The server's own timeout is a second at the least, so a second connection ends the wait.
    async fn watched(&mut self, sql: &[u8]) -> segue_mysqlclient::Result<()> {
        let (id, watcher) = (self.id(), self.sibling().await);
        let (done, mut finished) = oneshot::channel::<()>();
        let work = async {
            let result = self.batch(sql).await;
            drop(done);
            result
        };
        // It is never cut short, or its KILL could hit the statement after this one.
        let watch = async {
            let mut watcher = watcher?;
            let waits =
                |it: &Process| it.id == u64::from(id) && it.state.starts_with("Waiting for ");
            while tokio::time::timeout(LOCK_TIMEOUT, &mut finished).await.is_err() {
                if watcher.processes().await?.iter().any(waits) {
                    watcher.run(format!("KILL QUERY {id}")).await?;
                }
            }
            Ok::<_, segue_core::Error>(())
        };
        tokio::join!(work, watch).0.map(drop)
    }
}
