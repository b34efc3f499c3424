//! Following changes: one change stream on the database, whose cluster times are the positions.

mod event;
mod images;
mod lookup;
mod stream;

use std::sync::Arc;

use async_trait::async_trait;
use bson::{Timestamp, doc};
use segue_core::{
    Acknowledge, Capture, Catalog, Changes, Checkpoint, Epoch, Error, LogUsage, Position, Result,
    Table, TableId, TableName,
};

pub use self::images::IMAGES_OPTION;
pub use self::stream::Urgency;
use crate::Mongo;
use crate::server::position;

async fn end_of_oplog(mongo: &Mongo) -> Result<Timestamp> {
    mongo.last_write().await?.ok_or_else(|| {
        Error::failed(format!("the {} is a standalone server, which has no oplog", mongo.role))
            .hint("restart it with --replSet")
    })
}

#[async_trait]
impl Capture for Mongo {
    /// Every change is in the oplog. An image that it lacks is looked up.
    async fn unpublished(&self, _: &[Table]) -> Result<Vec<TableName>> {
        Ok(Vec::new())
    }

    async fn publish(&self, _: Epoch, tables: &[Table]) -> Result<()> {
        Ok(images::enable(self, tables).await?)
    }

    /// No client can make the server keep its oplog.
    async fn retain(&self, _: Epoch) -> Result<Checkpoint> {
        let (timeline, position) = tokio::try_join!(self.timeline(), self.position())?;
        Ok(Checkpoint { timeline, position, bookmark: None })
    }

    async fn blockers(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn wait_until_visible(&self) -> Result<()> {
        let after = end_of_oplog(self).await?;
        let concern = doc! { "level": "majority", "afterClusterTime": after };
        self.all(doc! { "find": &self.helpers.epoch, "readConcern": concern }).await?;
        Ok(())
    }

    async fn open(
        &self,
        start: &Checkpoint,
        tables: &[(TableId, Table)],
    ) -> Result<(Box<dyn Changes>, Acknowledge)> {
        if start.timeline != self.timeline().await? {
            let role = self.role;
            return Err(Error::failed(format!(
                "the {role} is not the replica set whose changes were being followed"
            )));
        }
        Ok((Box::new(stream::open(self, start.position, tables).await?), Arc::new(|_| ())))
    }

    async fn mark(&self) -> Result<Position> {
        self.urgency.raise();
        self.position().await
    }

    async fn position(&self) -> Result<Position> {
        Ok(Position(position(end_of_oplog(self).await?).0 + 1))
    }

    fn position_unit(&self) -> Option<&'static str> {
        Some("second")
    }

    async fn flushed(&self) -> Result<Position> {
        self.position().await
    }

    async fn replica_position(&self, _url: &str) -> Result<Position> {
        Err(Error::failed("Segue routes no reads to the secondaries of a MongoDB replica set"))
    }

    async fn skip_to(&self, _: Position) -> Result<()> {
        Ok(())
    }

    async fn usage(&self) -> Result<Option<LogUsage>> {
        Ok(None)
    }

    async fn release(&self) -> Result<()> {
        Ok(images::restore(self).await?)
    }
}
