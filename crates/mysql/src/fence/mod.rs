//! The fence: row triggers on every moved table that read one row under a shared lock.
//!
//! That lock is held until commit, so changing the row waits for writers and holds new ones.

mod guards;
mod hold;
mod triggers;

use async_trait::async_trait;
pub use hold::Hold;
use segue_core::{Epoch, Fence, FenceChange, FenceRecord, FenceTimeouts, Result, Table};

use self::triggers::FenceTriggers;
use crate::MySql;
use crate::sql::quote_literal;

impl MySql {
    /// A source that is kept stays closed, so its events keep their guards. Its triggers need none.
    pub(crate) async fn restore_triggers_if_completed(&self) -> Result<()> {
        if self.read().await?.is_some_and(|record| record.completed) {
            let triggers = FenceTriggers::list(self).await?;
            guards::restore_triggers(self, |table| triggers.encloses(table)).await?;
        }
        Ok(())
    }

    fn parse_record(&self, json: &str) -> Result<FenceRecord> {
        FenceRecord::parse(
            json,
            format_args!("the row of {} on the {}", self.helpers.fence, self.role),
        )
    }
}

fn assignments(record: &FenceRecord) -> String {
    let json = serde_json::to_string(record).expect("records are plain data");
    format!("is_open = {}, record = {}", record.state.open, quote_literal(&json))
}

#[async_trait]
impl Fence for MySql {
    async fn read(&self) -> Result<Option<FenceRecord>> {
        let sql = format!("SELECT record FROM {}", self.helpers.fence);
        let rows = self.session().await?.rows_if_present(sql).await?;
        rows.first().map(|row| self.parse_record(row.text(0))).transpose()
    }

    async fn create(&self, epoch: Epoch, record: &FenceRecord) -> Result<()> {
        let (fence, guard) = (&self.helpers.fence, self.helpers.guard(epoch));
        let sql = format!(
            "{guard};
             CREATE TABLE IF NOT EXISTS {fence} (
               id TINYINT PRIMARY KEY, is_open BOOL NOT NULL, record MEDIUMTEXT NOT NULL
             ) ENGINE = InnoDB CHARACTER SET utf8mb4;
             BEGIN; {guard}; INSERT INTO {fence} SET id = 1, {}; COMMIT",
            assignments(record)
        );
        self.writers.get().await?.run(sql).await.map(drop)
    }

    async fn enclose(&self, epoch: Epoch, tables: &[Table]) -> Result<()> {
        FenceTriggers::list(self).await?.add_missing(epoch, tables).await?;
        // Only a closed side is written to by Segue, and there no trigger is being used.
        if self.read().await?.is_some_and(|record| !record.state.open) {
            guards::add(self, epoch, tables).await?;
        }
        Ok(())
    }

    async fn unenclosed<'a>(&self, tables: &'a [Table]) -> Result<Vec<&'a Table>> {
        let triggers = FenceTriggers::list(self).await?;
        Ok(tables.iter().filter(|table| !triggers.missing(table).is_empty()).collect())
    }

    async fn change(
        &self,
        epoch: Epoch,
        expected: &FenceRecord,
        next: &FenceRecord,
        FenceTimeouts { wait, hold }: FenceTimeouts,
    ) -> Result<Option<Box<dyn FenceChange>>> {
        let (fence, guard) = (&self.helpers.fence, self.helpers.guard(epoch));
        // The old record is read under the lock and compared here, which saves a round trip.
        let update = format!("{guard}; UPDATE {fence} SET {} WHERE id = 1", assignments(next));
        let held = Hold::take(self, self.writers.get().await?, wait, hold, &update).await?;
        if self.parse_record(&held.record)? != *expected {
            return held.end("ROLLBACK").await.map(|()| None);
        }
        Ok(Some(Box::new(Uncommitted(held.into()))))
    }

    async fn open_writers(&self) -> Result<Vec<String>> {
        let sql = "SELECT trx_mysql_thread_id FROM information_schema.innodb_trx
                   WHERE trx_rows_modified > 0 ORDER BY trx_started";
        let mut session = self.session().await?;
        let (rows, processes) = (session.rows(sql).await?, session.processes().await?);
        let writers = rows.iter().filter_map(|row| {
            let Some(it) =
                processes.iter().find(|it| row.parse(0).is_ok_and(|id: u64| id == it.id))
            else {
                return Some("a prepared transaction".to_owned());
            };
            (it.database.is_empty() || it.database == self.name()).then(|| {
                format!("connection {} of {}, idle or busy for {} s", it.id, it.user, it.seconds)
            })
        });
        Ok(writers.take(5).collect())
    }

    async fn remove(&self) -> Result<()> {
        let triggers = FenceTriggers::list(self).await?;
        guards::restore_triggers(self, |table| triggers.encloses(table) || self.selects(table))
            .await?;
        guards::restore_events(self).await?;
        triggers.remove().await?;
        let sql = format!("DROP TABLE IF EXISTS {}", self.helpers.fence);
        self.session().await?.run_politely(sql).await
    }
}

struct Uncommitted(tokio::sync::Mutex<Hold>);

#[async_trait]
impl FenceChange for Uncommitted {
    async fn commit(self: Box<Self>) -> Result<()> {
        self.0.into_inner().end("COMMIT").await
    }
}
