//! The two ways that a workflow ends. Both can be repeated from any point.

mod guards;

use std::time::Duration;

use segue_core::{Error, FenceRecord, FenceState, FenceTimeouts, Part, Result, Role, Step};
use serde::{Deserialize, Serialize};

use self::guards::filled_tables;
use crate::load::steps::{begun, execute};
use crate::pair::list_tables;
use crate::side::{Claim, Side};
use crate::state::{self, Setup, TableRecord};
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

pub async fn complete(worker: &Worker, options: CompleteOptions) -> Result<()> {
    let (workflow, claim) = (&*worker.workflow, &worker.claim);
    let mut source = None;
    if !options.source_gone
        && let Some(record) = workflow.fence_if_any(Role::Source).await?
    {
        let side = claim.take(workflow, Role::Source).await?;
        source = Some(side);
        if !record.completed && workflow.fence_if_any(Role::Target).await?.is_some() {
            // Under our epochs, nobody can be in the middle of going back.
            let term = worker.take_over().await?;
            if term.from.role == Role::Source {
                let remedy = format!("segue switch {}", workflow.name);
                return Err(Error::failed("the source takes writes again").hint(remedy));
            }
            source = Some(term.to);
        }
        if let Some(side) = source.as_ref().filter(|_| !record.completed) {
            mark_completed(workflow, side).await?;
        }
    }
    let target = claim.take(workflow, Role::Target).await?;
    end_via(workflow, &target).await?;
    release(&target).await?;
    free_target(workflow, &target).await?;
    failpoint::around("finish.fence", target.fence()?.remove()).await?;
    claim.give_up(&target).await?;

    let Some(source) = source else {
        // An earlier run may have ended between the source's fence and the rest of its state.
        if !options.source_gone
            && workflow.source.exists().await?
            && !workflow.source.is_read_only().await?
        {
            failpoint::around("finish.state", workflow.source.remove_state()).await?;
        }
        return Ok(());
    };
    release(&source).await?;
    if source.is_read_only() {
        return Ok(());
    }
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
    // It is open only if it was lost while the target was opened by hand.
    let state = FenceState { open: false, ..record.state };
    let next = FenceRecord { completed: true, state, ..record.clone() };
    let change = source.fence()?.change(source.epoch, &record, &next, TIMEOUTS).await?;
    let change = change.ok_or_else(|| Error::transient("the source's fence has changed"))?;
    failpoint::around("finish.completed", change.commit()).await
}

/// Lets the target hold what the source could not.
async fn free_target(workflow: &Workflow, target: &Side) -> Result<()> {
    for step in workflow.planner.free_target_steps().await? {
        let mut writer = target.writer().await?;
        execute(&mut *writer, &step).await?;
        writer.commit().await?;
    }
    Ok(())
}

async fn end_via(workflow: &Workflow, target: &Side) -> Result<()> {
    let Some(via) = &workflow.via else { return Ok(()) };
    via.end(target).await
}

async fn release(side: &Side) -> Result<()> {
    failpoint::around("finish.release", side.capture()?.release()).await
}

/// Takes over the source and makes sure that it takes writes. `None` if the database is gone.
pub async fn claim_open_source(worker: &Worker, keep_data: bool) -> Result<Option<Side>> {
    let workflow = &worker.workflow;
    if !workflow.source.exists().await? {
        workflow.may_abort(keep_data).await?;
        return Ok(None);
    }
    let source = worker.claim.take(workflow, Role::Source).await?;
    if source.fence()?.read().await?.is_none_or(|record| record.state.open) {
        workflow.may_abort(keep_data).await?;
        return Ok(Some(source));
    }
    let term = worker.take_over().await?;
    workflow.may_abort(keep_data).await?;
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
        end_via(workflow, &target).await?;
        release(&target).await?;
        if keep_data {
            free_target(workflow, &target).await?;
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
        if let Some(table) = tables.get(&workflow.mapping.target_name(&record.name)) {
            writer.delete(table, &Part::Whole).await?;
            writer.commit().await?;
        }
    }
    for record in state::all::<TableRecord>(&*target.database).await? {
        // A staging table would keep its columns' types from being dropped.
        if let Some(table) = tables
            .get(&workflow.mapping.target_name(&record.name))
            .filter(|_| record.settled_at().is_none())
        {
            writer.drop_staging(&target.database.staging(record.id, table)).await?;
            writer.commit().await?;
        }
    }
    let done = begun(&*target.database).await?;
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
pub async fn drop_together(target: &Side, steps: &[Step]) -> Result<Option<String>> {
    let mut writer = target.writer().await?;
    for step in steps {
        match execute(&mut *writer, step).await {
            Err(error) if !error.is_transient() => return Ok(Some(error.message)),
            result => result?,
        }
    }
    failpoint::commit(&mut *writer, "finish.undo").await.map(|()| None)
}
