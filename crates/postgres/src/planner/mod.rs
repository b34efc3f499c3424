//! The work that knows both databases: checks, the target's schema, and data outside tables.

mod checks;
pub mod database;
mod large_objects;
pub mod one_side;
mod plan;
mod plpgsql;
mod probe;
mod refresh;
pub mod rehearsal;
mod roles;
mod script;
mod server;
mod slots;
pub mod source_cleanup;
mod switch;

use async_trait::async_trait;
use segue_core::{
    Accepted, Direction, Epoch, Finding, Job, Plan, Planner, Result, Role, Slot, Snapshot, Step,
    Table,
};

use crate::Postgres;
use crate::catalog::Relation;

pub struct PostgresPlanner {
    source: Postgres,
    target: Postgres,
}

impl PostgresPlanner {
    pub fn new(source: Postgres, target: Postgres) -> Self {
        Self { source, target }
    }

    /// The side that changes leave, and the side that they reach.
    fn sides(&self, direction: Direction) -> (&Postgres, &Postgres) {
        match direction.from() {
            Role::Source => (&self.source, &self.target),
            Role::Target => (&self.target, &self.source),
        }
    }
}

#[async_trait]
impl Planner for PostgresPlanner {
    async fn plan(&self, job: Job, accepted: &Accepted) -> Result<Plan> {
        plan::make(&self.source, &self.target, job, accepted).await
    }

    async fn create_target(&self) -> Result<()> {
        database::create_if_missing(&self.source, &self.target).await
    }

    async fn drop_target_if_empty(&self) -> Result<bool> {
        database::drop_if_empty(&self.target).await
    }

    async fn check_switch(
        &self,
        direction: Direction,
        tables: &[Table],
        way_back: bool,
    ) -> Result<Vec<Finding>> {
        let (from, to) = self.sides(direction);
        switch::check(from, to, tables, way_back).await
    }

    async fn check_slot(&self, direction: Direction, name: &str) -> Result<Vec<Finding>> {
        let (from, to) = self.sides(direction);
        slots::check(from, to, name).await
    }

    async fn prepare_slots(
        &self,
        direction: Direction,
        epoch: Epoch,
        names: &[String],
    ) -> Result<Vec<Slot>> {
        let (from, to) = self.sides(direction);
        slots::prepare(from, to, epoch, names).await
    }

    async fn free_target_steps(&self) -> Result<Vec<Step>> {
        slots::widen_steps(&self.target).await
    }

    async fn check_receiving(&self, direction: Direction) -> Result<Vec<Finding>> {
        switch::firing_twice(self.sides(direction).1).await
    }

    async fn carry_loose_data(
        &self,
        direction: Direction,
        epoch: Epoch,
        instant: Option<&dyn Snapshot>,
    ) -> Result<()> {
        let (from, to) = self.sides(direction);
        large_objects::carry(from, to, epoch, instant).await
    }

    async fn refresh_steps(&self, direction: Direction) -> Result<Vec<Step>> {
        let (from, to) = self.sides(direction);
        refresh::steps(from, to).await
    }

    async fn drop_source_steps(&self) -> Result<Vec<Step>> {
        source_cleanup::drop_steps(&self.source, &self.target).await
    }

    async fn retire_source_steps(&self) -> Result<Vec<Step>> {
        source_cleanup::retire_steps(&self.source, &self.target).await
    }
}

/// The selected ones among `relations`, partitioned parents too.
fn selected<'a>(db: &Postgres, relations: &'a [Relation]) -> Vec<&'a Relation> {
    relations.iter().filter(|relation| db.selection.includes(relation.lineage())).collect()
}
