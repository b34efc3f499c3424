//! Plans a move whose target has another engine or other definitions. Knows no driver.

mod documents;
mod given;
mod guards;
mod names;
mod native;
mod pair;
mod parts;
mod plan;
mod references;
mod rehearsal;
mod report;
mod sql;
mod switch;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use segue_core::{
    Accepted, Designer, Direction, Epoch, Error, Finding, Job, Kind, Plan, Planner, Result, Role,
    Snapshot, Step, Table, TableName,
};
use segue_mapping::{Mapping, Projection};

pub struct Translator {
    source: Arc<dyn Designer>,
    target: Arc<dyn Designer>,
    mapping: Arc<Mapping>,
    /// Within one engine, its own planner, which does all that the spec leaves alone.
    native: Option<Arc<dyn Planner>>,
    /// From the last plan: what is read of each table, and the kinds that it will be held as.
    planned: Mutex<Vec<(Projection, Vec<Kind>)>>,
}

impl Translator {
    pub fn new(
        source: Arc<dyn Designer>,
        target: Arc<dyn Designer>,
        mapping: Arc<Mapping>,
        native: Option<Arc<dyn Planner>>,
    ) -> Self {
        Self { source, target, mapping, native, planned: Mutex::default() }
    }

    /// The selected tables that both sides have, as one of them names them.
    async fn moved_names(&self, role: Role) -> Result<Vec<TableName>> {
        let (here, there) = tokio::try_join!(self.source.tables(), self.target.tables())?;
        let there: BTreeSet<_> = there.into_iter().map(|table| table.name).collect();
        let names =
            here.into_iter().map(|table| (self.mapping.target_name(&table.name), table.name));
        let moved = names.filter(|(to, _)| there.contains(to));
        Ok(moved.map(|(to, from)| if role == Role::Source { from } else { to }).collect())
    }

    /// The native planner, if it can tell by their names which tables have moved.
    fn native_by_name(&self) -> Option<&dyn Planner> {
        self.native.as_deref().filter(|_| !self.mapping.renames_tables())
    }
}

#[async_trait]
impl Planner for Translator {
    async fn plan(&self, job: Job, accepted: &Accepted) -> Result<Plan> {
        plan::make(self, job, accepted).await
    }

    async fn scan(&self) -> Result<Vec<Finding>> {
        let planned = self.planned.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let mut findings = Vec::new();
        for (projection, kinds) in &planned {
            let scan = segue_mapping::scan(&*self.source, projection, kinds, self.target.engine());
            findings.extend(scan.await?);
        }
        if let Some(native) = &self.native {
            findings.extend(native.scan().await?);
        }
        Ok(findings)
    }

    async fn create_target(&self) -> Result<()> {
        match &self.native {
            Some(native) => native.create_target().await,
            None => self.target.create_database().await,
        }
    }

    async fn drop_target_if_empty(&self) -> Result<bool> {
        self.target.drop_database_if_empty().await
    }

    async fn check_switch(
        &self,
        direction: Direction,
        tables: &[Table],
        way_back: bool,
    ) -> Result<Vec<Finding>> {
        match &self.native {
            Some(native) => native.check_switch(direction, tables, way_back).await,
            None => switch::check(self, direction, tables, way_back).await,
        }
    }

    async fn check_receiving(&self, direction: Direction) -> Result<Vec<Finding>> {
        match &self.native {
            Some(native) => native.check_receiving(direction).await,
            None => switch::check_receiving(self, direction).await,
        }
    }

    async fn carry_loose_data(
        &self,
        direction: Direction,
        epoch: Epoch,
        instant: Option<&dyn Snapshot>,
    ) -> Result<()> {
        match &self.native {
            Some(native) => native.carry_loose_data(direction, epoch, instant).await,
            None => Ok(()),
        }
    }

    async fn refresh_steps(&self, direction: Direction) -> Result<Vec<Step>> {
        match &self.native {
            Some(native) => native.refresh_steps(direction).await,
            None => Ok(Vec::new()),
        }
    }

    async fn free_target_steps(&self) -> Result<Vec<Step>> {
        self.target.unguard_steps().await
    }

    async fn drop_source_steps(&self) -> Result<Vec<Step>> {
        let tables = self.moved_names(Role::Source).await?;
        if let Some(table) = tables.iter().find(|name| self.mapping.table(name).filter.is_some()) {
            let cause = format!("{table} has rows that its where: has left on the source");
            return Err(Error::failed(cause).hint("complete without --drop-source"));
        }
        if let Some(native) = self.native_by_name() {
            return native.drop_source_steps().await;
        }
        // A view that the target lacks has not moved, and must stop the drop rather than go with it.
        let (design, there) = tokio::try_join!(self.source.design(), self.target.relation_names())?;
        let views = design.views.into_iter().rev().map(|view| view.name);
        let views: Vec<_> =
            views.filter(|name| there.contains(&self.mapping.target_name(name))).collect();
        self.source.drop_steps(&tables, &views).await
    }

    async fn retire_source_steps(&self) -> Result<Vec<Step>> {
        match self.native_by_name() {
            Some(native) => native.retire_source_steps().await,
            None => self.source.retire_steps(&self.moved_names(Role::Source).await?).await,
        }
    }
}
