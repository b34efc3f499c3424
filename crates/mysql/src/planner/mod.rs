//! The work that knows both databases: checks, and the target's schema.

mod accounts;
mod cleanup;
mod fidelity;
mod namesakes;
mod pair;
mod plan;
mod program;
pub mod rehearsal;
mod scope;
mod script;
pub mod side;
mod supplied;
mod switch;
pub mod text;
mod values;

use async_trait::async_trait;
use segue_core::{
    Accepted, Direction, Epoch, Finding, Job, Plan, Planner, Result, Role, Snapshot, Step, Table,
};

use crate::MySql;

/// Plans moves between MySQL and MariaDB servers, in any combination.
pub struct MySqlPlanner {
    source: MySql,
    target: MySql,
}

impl MySqlPlanner {
    pub fn new(source: MySql, target: MySql) -> Self {
        Self { source, target }
    }

    fn side(&self, role: Role) -> &MySql {
        if role == Role::Source { &self.source } else { &self.target }
    }
}

#[async_trait]
impl Planner for MySqlPlanner {
    async fn plan(&self, job: Job, _: &Accepted) -> Result<Plan> {
        // Each choice has one outcome, so the steps are the same whatever is accepted.
        plan::make(&self.source, &self.target, job).await
    }

    async fn scan(&self) -> Result<Vec<Finding>> {
        values::opaque_documents(&self.source).await
    }

    async fn create_target(&self) -> Result<()> {
        let (_, collation) = plan::port_between(&self.source, &self.target).await?;
        side::create_database(&self.target, &collation).await
    }

    async fn drop_target_if_empty(&self) -> Result<bool> {
        side::drop_database_if_empty(&self.target).await
    }

    async fn check_switch(
        &self,
        direction: Direction,
        tables: &[Table],
        way_back: bool,
    ) -> Result<Vec<Finding>> {
        switch::check(self.side(direction.from()), self.side(direction.to()), tables, way_back)
            .await
    }

    async fn check_receiving(&self, direction: Direction) -> Result<Vec<Finding>> {
        side::check_guarding(self.side(direction.to())).await
    }

    async fn carry_loose_data(
        &self,
        _: Direction,
        _: Epoch,
        _: Option<&dyn Snapshot>,
    ) -> Result<()> {
        Ok(())
    }

    async fn refresh_steps(&self, _: Direction) -> Result<Vec<Step>> {
        Ok(Vec::new())
    }

    async fn drop_source_steps(&self) -> Result<Vec<Step>> {
        cleanup::drop_steps(&self.source, &self.target).await
    }

    async fn retire_source_steps(&self) -> Result<Vec<Step>> {
        cleanup::retire_steps(&self.source, &self.target).await
    }
}
