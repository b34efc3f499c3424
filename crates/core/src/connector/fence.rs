use std::time::Duration;

use async_trait::async_trait;

use crate::{Epoch, FenceRecord, Result, Table};

/// The database's own refusal of row writes. Only Segue's [`Writer`](crate::Writer) passes it.
#[async_trait]
pub trait Fence: Send + Sync {
    async fn read(&self) -> Result<Option<FenceRecord>>;

    /// Creates the fence, around no table yet.
    async fn create(&self, epoch: Epoch, record: &FenceRecord) -> Result<()>;

    /// Extends the fence to `tables`, and mends it where it was taken down.
    async fn enclose(&self, epoch: Epoch, tables: &[Table]) -> Result<()>;

    async fn unenclosed<'a>(&self, tables: &'a [Table]) -> Result<Vec<&'a Table>>;

    /// Begins to replace `expected`, or returns `None` if that is not the current record. When it
    /// returns, earlier writers have finished and new ones wait.
    async fn change(
        &self,
        epoch: Epoch,
        expected: &FenceRecord,
        next: &FenceRecord,
        timeouts: FenceTimeouts,
    ) -> Result<Option<Box<dyn FenceChange>>>;

    /// The row writes that would pass it although it is closed, and why, as a sentence.
    async fn leak(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Describes the transactions that have written to fenced tables and are still open.
    async fn open_writers(&self) -> Result<Vec<String>>;

    async fn remove(&self) -> Result<()>;
}

/// Both are enforced by the server, so they hold when this process freezes.
#[derive(Debug, Clone, Copy)]
pub struct FenceTimeouts {
    /// For open writers to finish. New ones queue meanwhile, so keep it short.
    pub wait: Duration,
    /// Until an uncommitted change is undone.
    pub hold: Duration,
}

/// A change that is undone when it is dropped, or when its connection ends.
#[async_trait]
pub trait FenceChange: Send + Sync {
    async fn commit(self: Box<Self>) -> Result<()>;
}
