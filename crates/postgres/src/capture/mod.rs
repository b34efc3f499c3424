//! Following the log: a publication, a logical slot, and the `pgoutput` stream.

mod bulk;
mod decode;
mod publication;
mod slot;
mod stream;

use std::time::Duration;

use async_trait::async_trait;
use segue_core::{
    Acknowledge, Capture, Catalog, Changes, Checkpoint, Epoch, Error, LogUsage, Position, Result,
    Slot, Table, TableId, TableName,
};

use crate::Postgres;
use crate::sql::parse_position;

#[async_trait]
impl Capture for Postgres {
    async fn unpublished(&self, tables: &[Table]) -> Result<Vec<TableName>> {
        let missing = publication::unpublished(self, tables).await?;
        Ok(missing.into_iter().map(|table| table.name.clone()).collect())
    }

    async fn publish(&self, epoch: Epoch, tables: &[Table]) -> Result<()> {
        publication::publish(self, epoch, tables).await
    }

    async fn retain(&self, epoch: Epoch) -> Result<Checkpoint> {
        slot::retain(self, epoch).await
    }

    async fn blockers(&self) -> Result<Vec<String>> {
        let sql = "
            SELECT concat('process ', pid, ' of ', usename, ' in database ', datname)
            FROM pg_stat_activity WHERE backend_xid IS NOT NULL ORDER BY age(backend_xid) DESC LIMIT 5";
        let rows = self.session().await?.rows(sql, &[]).await?;
        Ok(rows.iter().map(|row| row.text(0).to_owned()).collect())
    }

    async fn wait_until_visible(&self) -> Result<()> {
        let mut session = self.session().await?;
        let newest = session.rows("SELECT pg_current_xact_id()", &[]).await?.remove(0);
        let all_ended = "pg_snapshot_xmin(pg_current_snapshot()) > $1::xid8";
        let mut rest = Duration::from_millis(1);
        while !session.holds(all_ended, &[newest.text(0)]).await? {
            tokio::time::sleep(rest).await;
            rest = (rest * 2).min(Duration::from_millis(250));
        }
        Ok(())
    }

    async fn open(
        &self,
        start: &Checkpoint,
        tables: &[(TableId, Table)],
    ) -> Result<(Box<dyn Changes>, Acknowledge)> {
        stream::open(self, start, tables).await
    }

    async fn mark(&self) -> Result<Position> {
        // The commit flushes the log and wakes the sender, which then reports how far it has read.
        // A sequence is never streamed, so other consumers see nothing of this.
        let sql = format!(
            "SET LOCAL synchronous_commit = local;
             SELECT setval('{}', 1), pg_current_wal_insert_lsn()",
            self.helpers.marker
        );
        parse_position(self.session().await?.run(&sql).await?[1].rows[0].text(1))
    }

    async fn position(&self) -> Result<Position> {
        let rows = self.session().await?.rows("SELECT pg_current_wal_insert_lsn()", &[]).await?;
        parse_position(rows[0].text(0))
    }

    async fn flushed(&self) -> Result<Position> {
        let rows = self.session().await?.rows("SELECT pg_current_wal_flush_lsn()", &[]).await?;
        parse_position(rows[0].text(0))
    }

    async fn replica_position(&self, url: &str) -> Result<Position> {
        let replica = Self::new(url, self.role, &self.helpers.workflow, &self.selection)?;
        let sql = "SELECT pg_last_wal_replay_lsn() WHERE pg_is_in_recovery()";
        let replayed = replica.session().await?.value(sql, &[]).await?;
        let (ours, theirs) = tokio::try_join!(self.timeline(), replica.timeline())?;
        match replayed {
            Some(position) if ours.database == theirs.database => parse_position(&position),
            _ => Err(Error::failed(format!("it is not a physical replica of the {}", self.role))),
        }
    }

    async fn skip_to(&self, position: Position) -> Result<()> {
        slot::skip_to(self, position).await
    }

    async fn usage(&self) -> Result<Option<LogUsage>> {
        let slot = slot::describe(self).await?;
        Ok(slot.map(|slot| LogUsage { retained_bytes: slot.retained_bytes, lost: slot.lost }))
    }

    async fn fork(&self, slot: &Slot, at: Position) -> Result<()> {
        slot::fork_at(self, slot, at).await
    }

    async fn release(&self) -> Result<()> {
        slot::remove(self).await?;
        publication::remove(self).await
    }
}
