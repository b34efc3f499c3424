//! Where a cursor's rows go, and its progress with them.

use async_trait::async_trait;
use segue_core::{Plan, Result, Row, Snapshot, Table, TableName};

use super::ranges::Range;
use crate::VerifyReport;

#[async_trait]
pub trait Target: Send + Sync {
    fn address(&self) -> String;

    /// What a copy to this target would find and do.
    async fn plan(&self) -> Result<Plan>;

    /// Fails if what is stored under the workflow's name is another's.
    async fn has_started(&self) -> Result<bool>;

    /// `None` if the workflow has not started. Only reads.
    async fn ranges(&self) -> Result<Option<Vec<Range>>>;

    /// Takes over from any other process. A workflow that has not started comes with its `plan`.
    async fn open(&self, plan: Option<Plan>) -> Result<Box<dyn Sink>>;

    /// Fails if its rows cannot be compared with the source's.
    fn require_comparable(&self) -> Result<()> {
        Ok(())
    }

    async fn created(&self) -> Result<Vec<String>>;

    async fn end(&self, keep_data: bool) -> Result<Vec<String>>;
}

/// Of no use after an error, or after a call was dropped.
#[async_trait]
pub trait Sink: Send {
    /// Starts a run with the tables that the source has now, and returns them as they are read.
    async fn begin(&mut self, listed: Vec<Table>) -> Result<Vec<Table>>;

    /// Rows may arrive before the commit, and again after a crash.
    async fn write(&mut self, table: &TableName, rows: Row<'_>) -> Result<()>;

    /// Stores `range`, but not before all rows have arrived.
    async fn commit(&mut self, range: &Range) -> Result<()>;

    /// Whether `finish` needs all tables as of one instant.
    async fn needs_one_instant(&mut self) -> Result<bool> {
        Ok(false)
    }

    async fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// Follows a run that read `instant`.
    async fn verify(&mut self, _instant: &dyn Snapshot, _repair: bool) -> Result<VerifyReport> {
        unreachable!("the target is not comparable")
    }
}
