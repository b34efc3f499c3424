use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Block, Checkpoint, Epoch, Error, Position, Result, Table, TableId, TableName};

/// Lets the server forget its log up to a position. Call it only with what is durable elsewhere.
pub type Acknowledge = Arc<dyn Fn(Position) + Send + Sync>;

#[async_trait]
pub trait Capture: Send + Sync {
    /// Those of the streamed `tables` whose changes the log does not carry in full.
    async fn unpublished(&self, tables: &[Table]) -> Result<Vec<TableName>>;

    /// Makes the log carry all changes to the streamed ones of `tables`.
    async fn publish(&self, epoch: Epoch, tables: &[Table]) -> Result<()>;

    /// Makes the server keep its log, unless it does already, and says from where.
    async fn retain(&self, epoch: Epoch) -> Result<Checkpoint>;

    /// Describes the oldest of the transactions that `retain` waits for.
    async fn blockers(&self) -> Result<Vec<String>>;

    /// Waits until readers see all that is in the log now. A commit can be logged well before.
    async fn wait_until_visible(&self) -> Result<()>;

    /// Streams the transactions from `start` on. Fails if any of them can no longer be had.
    async fn open(
        &self,
        start: &Checkpoint,
        tables: &[(TableId, Table)],
    ) -> Result<(Box<dyn Changes>, Acknowledge)>;

    /// A position after all that has committed, which an open stream reaches promptly.
    async fn mark(&self) -> Result<Position>;

    /// A position after all that has committed and before all that will. Writes nothing.
    async fn position(&self) -> Result<Position>;

    /// The [`Checkpoint::bookmark`] of a position that this connector has lately returned, or that
    /// its open stream has passed.
    fn bookmark(&self, _position: Position) -> Option<String> {
        None
    }

    /// What positions count, such as `transaction`. `None` stands for bytes of log.
    fn position_unit(&self) -> Option<&'static str> {
        None
    }

    /// How far replicas can have followed by now.
    async fn flushed(&self) -> Result<Position>;

    /// How far the replica at `url` has replayed this server's log. Fails if it is no replica.
    async fn replica_position(&self, url: &str) -> Result<Position>;

    /// Gives up the log before `position`, while no stream is open.
    async fn skip_to(&self, position: Position) -> Result<()>;

    /// `None` if no log is being kept.
    async fn usage(&self) -> Result<Option<LogUsage>>;

    /// Undoes `publish` and `retain`.
    async fn release(&self) -> Result<()>;

    /// Creates `slot`, unless it exists, at a position that the kept log has not passed.
    async fn fork(&self, slot: &Slot, _at: Position) -> Result<()> {
        Err(Error::failed(format!("this engine cannot have a slot {}", slot.name)))
    }

    /// `None` if the fence refuses `TRUNCATE`.
    fn truncations(&self) -> Option<&dyn Truncations> {
        None
    }
}

#[async_trait]
pub trait Truncations: Send + Sync {
    /// Those of `tables` that were emptied since the call that returned `cursor`.
    async fn since(&self, cursor: Option<&str>, tables: &[TableName]) -> Result<Truncated>;
}

#[derive(Debug, Default)]
pub struct Truncated {
    pub tables: Vec<TableName>,
    /// `None` if no table was, and the old cursor still serves.
    pub cursor: Option<String>,
}

/// Another consumer's place in a log.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Slot {
    pub name: String,
    /// What turns the log into that consumer's messages.
    pub plugin: String,
}

#[derive(Debug, Clone, Copy)]
pub struct LogUsage {
    pub retained_bytes: u64,
    /// Whether the server has discarded log that was still needed.
    pub lost: bool,
}

/// Transactions in commit order. Each is already visible to readers when it is delivered.
#[async_trait]
pub trait Changes: Send {
    /// Cancel-safe. An empty block reports progress through log that concerns other tables.
    async fn next(&mut self) -> Result<Block>;

    /// Whether much more was in the log already when the last block was read.
    fn is_behind(&self) -> bool;
}
