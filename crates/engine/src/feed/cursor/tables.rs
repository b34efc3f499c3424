//! A database as a cursor's target. It is built as for a copy, and then rows replace their like.

use std::sync::Arc;

use async_trait::async_trait;
use segue_core::findings::warning;
use segue_core::{Error, Job, Phase, Plan, Result, Role, Table};

use super::ranges::Range;
use super::table_sink::TableSink;
use super::target::{Sink, Target};
use super::{Follow, Following};
use crate::load::steps::Steps;
use crate::side::Claim;
use crate::state::{self, Setup};
use crate::{Workflow, finish, setup};

struct Tables {
    workflow: Arc<Workflow>,
    claim: Claim,
    mark: String,
}

impl Follow {
    pub fn into_database(workflow: Workflow, how: Following) -> Self {
        let (source, accepted) = (workflow.source.clone(), workflow.accepted.clone());
        let activity = workflow.activity.clone();
        let target = Tables { workflow: Arc::new(workflow), claim: Claim::new(), mark: how.mark() };
        Self::new(source, Box::new(target), how, accepted, activity)
    }
}

impl Tables {
    async fn setup(&self) -> Result<Option<Setup>> {
        let target = &*self.workflow.target;
        if target.exists().await? { state::one(target).await } else { Ok(None) }
    }
}

#[async_trait]
impl Target for Tables {
    fn address(&self) -> String {
        self.workflow.target.address()
    }

    async fn plan(&self) -> Result<Plan> {
        let mut plan = self.workflow.planner.plan(Job::Copy, &self.workflow.accepted).await?;
        let may_clash = |table: &Table| {
            let name = &table.name;
            warning(
                format!("cursor-unique:{name}"),
                format!(
                    "a row of {name} stops the run if it takes a unique value from another row"
                ),
                "if the application reuses such values, drop that unique index on the target",
            )
        };
        let constrained = plan.tables.iter().filter(|it| it.is_keyed() && it.has_other_unique);
        plan.findings.extend(constrained.map(may_clash));
        Ok(plan)
    }

    async fn has_started(&self) -> Result<bool> {
        let Some(setup) = self.setup().await? else { return Ok(false) };
        if setup.pairing == self.workflow.pairing().await? + &self.mark {
            return Ok(true);
        }
        let (name, other) = (&self.workflow.name, "another source, selection, spec or cursor");
        Err(Error::failed(format!("the target has a workflow {name} with {other}"))
            .hint("use its arguments, or another name"))
    }

    async fn ranges(&self) -> Result<Option<Vec<Range>>> {
        match self.setup().await? {
            Some(_) => state::all(&*self.workflow.target).await.map(Some),
            None => Ok(None),
        }
    }

    async fn open(&self, plan: Option<Plan>) -> Result<Box<dyn Sink>> {
        let Self { workflow, claim, mark } = self;
        let target = match plan {
            Some(plan) => setup::store_marked_plan(workflow, claim, plan, mark).await?,
            None => claim.take(workflow, Role::Target).await?,
        };
        // Each row is looked up by its key from the start.
        let steps = Steps::pending(workflow, &target).await?;
        steps.run(Phase::Tables).await?;
        steps.run(Phase::Indexes).await?;
        Ok(Box::new(TableSink::new(workflow.clone(), target)))
    }

    async fn created(&self) -> Result<Vec<String>> {
        self.workflow.abort_drops().await
    }

    async fn end(&self, keep_data: bool) -> Result<Vec<String>> {
        let Self { workflow, claim, .. } = self;
        if !workflow.target.exists().await? {
            return Ok(Vec::new());
        }
        let target = claim.take(workflow, Role::Target).await?;
        match keep_data {
            true => claim.give_up(&target).await.map(|()| Vec::new()),
            false => finish::undo_target(workflow, claim, &target).await,
        }
    }
}
