use async_trait::async_trait;

use crate::findings::blocker;
use crate::{Accepted, Direction, Epoch, Finding, Job, Plan, Result, Slot, Snapshot, Step, Table};

/// The work that has to know both sides: checking, and carrying what is not rows.
#[async_trait]
pub trait Planner: Send + Sync {
    /// Tries what `job` needs and reports every problem, unreachable servers too. Leaves nothing
    /// behind. Steps honour the `accepted` choices.
    async fn plan(&self, job: Job, accepted: &Accepted) -> Result<Plan>;

    /// Reads the source's rows, and finds the values that the target could not hold.
    async fn scan(&self) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    /// Creates the target database, if it is missing, like the source's.
    async fn create_target(&self) -> Result<()>;

    /// Drops the target database if it is empty, and says whether it did.
    async fn drop_target_if_empty(&self) -> Result<bool>;

    /// Finds whom moving the writes would lock out or strand, and what it would lose. With
    /// `way_back`, also proves that changes to `tables` could then flow the other way.
    async fn check_switch(
        &self,
        direction: Direction,
        tables: &[Table],
        way_back: bool,
    ) -> Result<Vec<Finding>>;

    /// Finds what keeps the slot `name` from following the writes, and what its consumer must do.
    async fn check_slot(&self, _direction: Direction, name: &str) -> Result<Vec<Finding>> {
        Ok(vec![blocker(
            format!("slot:{name}"),
            "a slot is carried only between two PostgreSQL databases that have the same tables",
            "leave out --carry-slot",
        )])
    }

    /// Gives the receiving side what the consumers of these slots need, and describes the slots.
    async fn prepare_slots(
        &self,
        _direction: Direction,
        _epoch: Epoch,
        _names: &[String],
    ) -> Result<Vec<Slot>> {
        Ok(Vec::new())
    }

    /// Finds what would act on the changes that the receiving side is given.
    async fn check_receiving(&self, direction: Direction) -> Result<Vec<Finding>>;

    /// Makes data outside tables, such as large objects, equal on the receiving side, under its
    /// epoch, and as of `instant` if there is one. Runs before the pause and again inside it.
    async fn carry_loose_data(
        &self,
        direction: Direction,
        epoch: Epoch,
        instant: Option<&dyn Snapshot>,
    ) -> Result<()>;

    /// Statements, in order, that recompute what the receiving side derives from its tables:
    /// materialized views, and statistics of partitioned tables.
    async fn refresh_steps(&self, direction: Direction) -> Result<Vec<Step>>;

    /// Statements that let the target hold values that the source could not, once there is no way
    /// back. Those that have run are left out.
    async fn free_target_steps(&self) -> Result<Vec<Step>> {
        Ok(Vec::new())
    }

    /// Statements, in order, that drop the moved tables from the source, with what moved along and
    /// depends on them. None cascades.
    async fn drop_source_steps(&self) -> Result<Vec<Step>>;

    /// Statements that rename the moved tables on the source, so that stale reads fail. Those
    /// already renamed are left out.
    async fn retire_source_steps(&self) -> Result<Vec<Step>>;
}
