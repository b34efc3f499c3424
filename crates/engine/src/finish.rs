//! The two ways that a workflow ends. Both can be repeated from any point.

use std::time::Duration;

use segue_core::{Error, FenceRecord, FenceTimeouts, Part, Result, Role, Step};
use serde::{Deserialize, Serialize};

use crate::load::steps::{by_progress, execute};
use crate::side::{Claim, Side};
use crate::state::{self, Setup, TableLoad, TableRecord};
use crate::term::list_tables;
use crate::workflow::fence;
use crate::{Worker, Workflow, failpoint, retry};

/// Each dropped object takes locks, of which a transaction may hold only so many.
const DROPS_PER_TRANSACTION: usize = 400;
const TIMEOUTS: FenceTimeouts =
    FenceTimeouts { wait: Duration::from_secs(1), hold: Duration::from_secs(5) };

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct CompleteOptions {
    pub drop_source: bool,
    /// The source no longer exists, so only the target is cleaned up.
    pub source_gone: bool,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Aborted {
    /// What Segue created and could not drop, each with the reason.
    pub kept: Vec<String>,
    /// Why the target was not cleaned up, if it was not.
    pub target_error: Option<Error>,
}

impl Workflow {
    /// `None` also if the database is gone.
    async fn fence_if_any(&self, role: Role) -> Result<Option<FenceRecord>> {
        let database = &**self.database(role);
        if database.exists().await? { fence(database)?.read().await } else { Ok(None) }
    }

    pub async fn may_complete(&self, options: CompleteOptions, resumed: bool) -> Result<()> {
        let name = &self.name;
        let source = match options.source_gone {
            true => None,
            false => self
                .fence_if_any(Role::Source)
                .await
                .map_err(|error| error.hint("if the source is gone for good, add --source-gone"))?,
        };
        let target = self.fence_if_any(Role::Target).await?;
        let switched = match (&source, &target) {
            (_, Some(target)) => target.state.open,
            (Some(source), None) => source.completed,
            // Either all is cleaned up, or nothing was ever set up.
            (None, None) => resumed,
        };
        if !switched {
            return Err(Error::failed(
                "the target does not take writes, so the move is not complete",
            )
            .hint(format!("segue switch {name}, or give up with segue abort {name}")));
        }
        Ok(())
    }

    pub async fn may_abort(&self) -> Result<()> {
        let source = self.fence_if_any(Role::Source).await?;
        if source.as_ref().is_some_and(|source| source.state.open) {
            return Ok(());
        }
        let target = match self.fence_if_any(Role::Target).await {
            Err(_) if source.is_none() => None,
            target => target?,
        };
        if source.is_some_and(|source| source.completed) || target.is_some_and(|t| t.state.open) {
            let name = &self.name;
            return Err(Error::failed("the target takes writes, which aborting would lose").hint(
                format!("go back first with segue reverse {name}, or segue complete {name}"),
            ));
        }
        Ok(())
    }

    /// What `complete --drop-source` would drop. Only tables behind this workflow's fence are ours
    /// to drop: once they are gone or renamed, their names may be in use again.
    pub async fn complete_drops(&self) -> Result<Vec<String>> {
        if self.fence_if_any(Role::Source).await?.is_none() {
            return Ok(Vec::new());
        }
        if !self.selection.is_everything() && self.source.epoch().await?.is_none() {
            return Err(Error::failed(
                "the source's tables were renamed when the workflow was completed",
            )
            .hint("drop them by hand"));
        }
        Ok(self.planner.drop_source_steps().await?.into_iter().map(|step| step.label).collect())
    }

    /// What `abort` would drop or empty on the target.
    pub async fn abort_drops(&self) -> Result<Vec<String>> {
        let target = &*self.target;
        if !target.exists().await? {
            return Ok(Vec::new());
        }
        let (done, _) = by_progress(target).await?;
        let created =
            done.into_iter().filter(|(_, step)| step.undo.is_some()).map(|(_, step)| step.label);
        let filled =
            filled_tables(self).await?.into_iter().map(|t| format!("the rows of {}", t.name));
        let database = state::one::<Setup>(target).await?.filter(|setup| setup.created_target);
        Ok(created
            .chain(filled)
            .chain(database.map(|_| "the database, if that empties it".into()))
            .collect())
    }
}

/// Tables that the user supplied and Segue has written to.
async fn filled_tables(workflow: &Workflow) -> Result<Vec<TableRecord>> {
    let target = &*workflow.target;
    let mut tables = state::all::<TableRecord>(target).await?;
    // Until a move has found them empty behind the fence, any rows in them are the user's.
    let began = !state::all::<state::ChunkDone>(target).await?.is_empty()
        || tables.iter().any(|table| !matches!(table.load, TableLoad::Pending));
    tables.retain(|table| began && !table.created);
    Ok(tables)
}

pub async fn complete(worker: &Worker, options: CompleteOptions) -> Result<()> {
    let (workflow, claim) = (&*worker.workflow, &worker.claim);
    let mut source = None;
    if !options.source_gone
        && let Some(record) = workflow.fence_if_any(Role::Source).await?
    {
        let side = claim.take(workflow, Role::Source).await?;
        if !record.completed {
            // Under our epochs, nobody can be in the middle of going back.
            let term = worker.take_over().await?;
            if term.from.role == Role::Source {
                return Err(Error::failed("the source takes writes again"));
            }
            mark_completed(workflow, &term.to).await?;
            source = Some(term.to);
        } else {
            source = Some(side);
        }
    }
    let target = claim.take(workflow, Role::Target).await?;
    release(&target).await?;
    failpoint::around("finish.fence", target.fence()?.remove()).await?;
    claim.give_up(&target).await?;

    let Some(source) = source else {
        // An earlier run may have ended between the source's fence and the rest of its state.
        if !options.source_gone && workflow.source.exists().await? {
            failpoint::around("finish.state", workflow.source.remove_state()).await?;
        }
        return Ok(());
    };
    release(&source).await?;
    let steps = if options.drop_source {
        workflow.planner.drop_source_steps().await?
    } else if workflow.selection.is_everything() {
        Vec::new()
    } else {
        workflow.planner.retire_source_steps().await?
    };
    let mut writer = source.writer().await?;
    for steps in steps.chunks(if options.drop_source { DROPS_PER_TRANSACTION } else { 1 }) {
        for step in steps {
            let remedy = "remove what depends on it, or complete without --drop-source";
            execute(&mut *writer, step).await.map_err(|error| error.or_hint(remedy))?;
        }
        failpoint::commit(&mut *writer, "finish.source").await?;
    }
    if options.drop_source {
        source.fence()?.remove().await?;
    }
    claim.give_up(&source).await
}

async fn mark_completed(workflow: &Workflow, source: &Side) -> Result<()> {
    let record = crate::switch::read_fence(workflow, Role::Source).await?;
    let next = FenceRecord { completed: true, ..record.clone() };
    let change = source.fence()?.change(source.epoch, &record, &next, TIMEOUTS).await?;
    let change = change.ok_or_else(|| Error::transient("the source's fence has changed"))?;
    failpoint::around("finish.completed", change.commit()).await
}

async fn release(side: &Side) -> Result<()> {
    failpoint::around("finish.release", side.capture()?.release()).await
}

/// Takes over the source and makes sure that it takes writes. `None` if the database is gone.
pub async fn claim_open_source(worker: &Worker) -> Result<Option<Side>> {
    let workflow = &worker.workflow;
    if !workflow.source.exists().await? {
        workflow.may_abort().await?;
        return Ok(None);
    }
    let source = worker.claim.take(workflow, Role::Source).await?;
    if source.fence()?.read().await?.is_none_or(|record| record.state.open) {
        workflow.may_abort().await?;
        return Ok(Some(source));
    }
    let term = worker.take_over().await?;
    workflow.may_abort().await?;
    Ok(Some(term.from))
}

pub async fn abort(worker: &Worker, source: Option<Side>, keep_data: bool) -> Result<Aborted> {
    let (workflow, claim) = (&*worker.workflow, &worker.claim);
    if let Some(source) = &source {
        worker.settle_traffic(Role::Source).await;
        let free = || async {
            release(source).await?;
            failpoint::around("finish.fence", source.fence()?.remove()).await?;
            claim.give_up(source).await
        };
        retry::patiently(free).await?;
    }
    match workflow.target.exists().await {
        Ok(true) => {}
        Ok(false) => return Ok(Aborted::default()),
        Err(error) => return Ok(Aborted { kept: Vec::new(), target_error: Some(error) }),
    }
    let clean = || async {
        let target = claim.take(workflow, Role::Target).await?;
        release(&target).await?;
        if keep_data {
            target.fence()?.remove().await?;
            return claim.give_up(&target).await.map(|()| Vec::new());
        }
        undo_target(workflow, claim, &target).await
    };
    Ok(Aborted { kept: retry::patiently(clean).await?, target_error: None })
}

/// Removes all that Segue put in the target. Returns what had to stay.
pub async fn undo_target(workflow: &Workflow, claim: &Claim, target: &Side) -> Result<Vec<String>> {
    let (mut writer, tables) = tokio::try_join!(target.writer(), list_tables(target))?;
    for record in filled_tables(workflow).await? {
        if let Some(table) = tables.get(&record.name) {
            writer.delete(table, &Part::Whole).await?;
            writer.commit().await?;
        }
    }
    for record in state::all::<TableRecord>(&*target.database).await? {
        // A staging table would keep its columns' types from being dropped.
        if let Some(table) = tables.get(&record.name).filter(|_| record.settled_at().is_none()) {
            writer.drop_staging(&target.database.staging(record.id, table)).await?;
            writer.commit().await?;
        }
    }
    let (done, _) = by_progress(&*target.database).await?;
    let undo = |(_, step): (usize, Step)| Some(Step { sql: step.undo.clone()?, ..step });
    let steps: Vec<_> = done.into_iter().rev().filter_map(undo).collect();
    let mut kept = Vec::new();
    for steps in steps.chunks(DROPS_PER_TRANSACTION) {
        if drop_together(target, steps).await?.is_some() {
            for step in steps {
                kept.extend(drop_together(target, std::slice::from_ref(step)).await?);
            }
        }
    }
    let setup = state::one::<Setup>(&*target.database).await?;
    target.fence()?.remove().await?;
    claim.give_up(target).await?;
    drop(writer);
    if setup.is_some_and(|setup| setup.created_target)
        && !workflow.planner.drop_target_if_empty().await?
    {
        kept.push("the database, which is not empty or is in use".to_owned());
    }
    Ok(kept)
}

/// Returns the refusal, if the server refused.
async fn drop_together(target: &Side, steps: &[Step]) -> Result<Option<String>> {
    let mut writer = target.writer().await?;
    for step in steps {
        match execute(&mut *writer, step).await {
            Err(error) if !error.is_transient() => return Ok(Some(error.message)),
            result => result?,
        }
    }
    failpoint::commit(&mut *writer, "finish.undo").await.map(|()| None)
}
