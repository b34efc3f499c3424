//! Following changes: triggers write to one log table, whose ids are the positions.

mod decode;
mod layout;
mod prune;
mod publish;
mod stream;

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use rusqlite::Connection;
use segue_core::{
    Acknowledge, Capture, Catalog, Changes, Checkpoint, Epoch, Error, LogUsage, Position, Result,
    Table, TableId, TableName,
};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub use self::layout::Layout;
pub use self::publish::install;
use self::publish::{Coverage, survey};
use self::stream::{Cursor, Stream};
use crate::Sqlite;
use crate::error::Outcome;
use crate::helpers::Helpers;
use crate::sql::{has_table, value};

/// Far above the ids that SQLite would hand out in a log that somebody has emptied.
const START: Position = Position(1 << 32);

/// The position after the last entry.
pub fn end(connection: &Connection, helpers: &Helpers) -> Outcome<Position> {
    if !has_table(connection, &helpers.log)? {
        return Ok(START);
    }
    value(connection, &format!("SELECT coalesce(max(id), 0) + 1 FROM {}", helpers.log))
        .map(Position)
}

fn names(tables: &[Table]) -> HashSet<TableName> {
    tables.iter().map(|table| table.name.clone()).collect()
}

#[async_trait]
impl Capture for Sqlite {
    async fn unpublished(&self, tables: &[Table]) -> Result<Vec<TableName>> {
        let wanted = names(tables);
        let found = self.query(move |c, this| survey(c, &this.helpers, &wanted)).await?;
        let lacking = found.into_iter().filter(|(_, coverage)| *coverage != Coverage::Complete);
        Ok(lacking.map(|(layout, _)| layout.relation.table_name()).collect())
    }

    async fn publish(&self, epoch: Epoch, tables: &[Table]) -> Result<()> {
        publish::publish(self, epoch, names(tables)).await
    }

    async fn retain(&self, epoch: Epoch) -> Result<Checkpoint> {
        self.write(Some(epoch), |c, this| publish::create_log(c, &this.helpers)).await?;
        let (timeline, position) = (self.timeline().await?, self.position().await?);
        Ok(Checkpoint { timeline, position, bookmark: None })
    }

    async fn blockers(&self) -> Result<Vec<String>> {
        segue_core::Fence::open_writers(self).await
    }

    /// An entry commits with its change.
    async fn wait_until_visible(&self) -> Result<()> {
        Ok(())
    }

    async fn open(
        &self,
        start: &Checkpoint,
        tables: &[(TableId, Table)],
    ) -> Result<(Box<dyn Changes>, Acknowledge)> {
        let mut cursor = Cursor::new(start.position, tables);
        let cursor = self.query(move |c, this| cursor.validate(c, this).map(|_| cursor)).await?;
        let (acknowledged, watched) = watch::channel(Position::default());
        let mut pruning = JoinSet::new();
        pruning.spawn(prune::follow(self.clone(), watched));
        let acknowledge = Arc::new(move |position| _ = acknowledged.send(position));
        Ok((Box::new(Stream::new(self.clone(), cursor, pruning)), acknowledge))
    }

    async fn mark(&self) -> Result<Position> {
        self.position().await.inspect(|_| self.marks.send_replace(()))
    }

    async fn position(&self) -> Result<Position> {
        self.query(|connection, this| end(connection, &this.helpers)).await
    }

    fn position_unit(&self) -> Option<&'static str> {
        Some("change")
    }

    async fn flushed(&self) -> Result<Position> {
        self.position().await
    }

    async fn replica_position(&self, _url: &str) -> Result<Position> {
        Err(Error::failed("SQLite has no replicas"))
    }

    async fn skip_to(&self, position: Position) -> Result<()> {
        prune::prune(self, position).await
    }

    async fn usage(&self) -> Result<Option<LogUsage>> {
        self.query(|connection, this| {
            let log = &this.helpers.log;
            if !has_table(connection, log)? {
                return Ok(None);
            }
            let retained_bytes = crate::catalog::estimate_size(connection, log)?.bytes;
            Ok(Some(LogUsage { retained_bytes, lost: false }))
        })
        .await
    }

    async fn release(&self) -> Result<()> {
        self.uninstall(layout::KIND, &[&self.helpers.log, &self.helpers.seal]).await
    }
}
