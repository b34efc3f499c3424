//! Following the binary log, which the server keeps for a time of its own choosing.

mod cascade;
mod check;
mod columns;
mod decode;
mod dump;
mod followed;
mod journal;
mod naming;
mod output;
mod position;
mod repeats;
mod stream;
mod tables;
mod truncations;

use async_trait::async_trait;
pub use check::check;
pub use journal::Bookmarks;
pub use position::{log_status, logged_position};
use segue_core::{
    Acknowledge, Capture, Catalog, Changes, Checkpoint, Epoch, Error, Finding, LogUsage, Position,
    Result, Table, TableId, TableName, Truncations,
};

use self::journal::Bookmark;
use self::position::{committed_position, executed, gtids};
use crate::MySql;

#[async_trait]
impl Capture for MySql {
    async fn unpublished(&self, tables: &[Table]) -> Result<Vec<TableName>> {
        cascade::unpublished(self, tables).await
    }

    async fn publish(&self, epoch: Epoch, tables: &[Table]) -> Result<()> {
        cascade::publish(self, epoch, tables).await
    }

    async fn retain(&self, _epoch: Epoch) -> Result<Checkpoint> {
        let (timeline, position) = tokio::try_join!(self.timeline(), self.position())?;
        Ok(Checkpoint { timeline, position, bookmark: self.bookmark(position) })
    }

    async fn blockers(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn wait_until_visible(&self) -> Result<()> {
        position::wait_until_visible(&mut self.session().await?).await
    }

    async fn open(
        &self,
        start: &Checkpoint,
        tables: &[(TableId, Table)],
    ) -> Result<(Box<dyn Changes>, Acknowledge)> {
        stream::open(self, start, tables).await
    }

    async fn mark(&self) -> Result<Position> {
        let position = logged_position(&mut self.session().await?).await?;
        self.marks.send_replace(());
        Ok(position)
    }

    async fn position(&self) -> Result<Position> {
        let passed = executed(&mut self.session().await?).await?;
        let position = Position(passed.count());
        self.bookmarks.remember(Bookmark { passed, before_undecided: None });
        Ok(position)
    }

    fn bookmark(&self, position: Position) -> Option<String> {
        self.bookmarks.find(position).map(|bookmark| bookmark.to_string())
    }

    fn position_unit(&self) -> Option<&'static str> {
        Some("transaction")
    }

    async fn flushed(&self) -> Result<Position> {
        committed_position(&mut self.session().await?).await
    }

    async fn replica_position(&self, url: &str) -> Result<Position> {
        let replica = Self::new(url, self.role, &self.helpers.workflow, &self.selection)?;
        let (mut own, mut other) = tokio::try_join!(self.session(), replica.session())?;
        let replayed = match other.is_mariadb() {
            true => gtids(&mut other, "SELECT @@global.gtid_slave_pos").await?,
            false => executed(&mut other).await?,
        };
        // Transactions of the replica's own do not count.
        let common = executed(&mut own).await?.count_shared(&replayed);
        let id = "SELECT @@server_id";
        if common == 0 || own.value(id).await? == other.value(id).await? {
            return Err(Error::failed(format!("it is not a replica of the {}", self.role)));
        }
        Ok(Position(common))
    }

    async fn skip_to(&self, _position: Position) -> Result<()> {
        Ok(())
    }

    async fn usage(&self) -> Result<Option<LogUsage>> {
        Ok(None)
    }

    async fn release(&self) -> Result<()> {
        cascade::remove(self).await
    }

    fn truncations(&self) -> Option<&dyn Truncations> {
        Some(self)
    }
}

/// For what `check` would have found, had it been so from the start.
fn refusal(finding: Finding) -> Error {
    Error::failed(finding.message).hint(finding.remedy)
}
