//! One consistent copy, with no stream behind it.

use std::cell::Cell;
use std::sync::Arc;

use segue_core::{
    Direction, Job, Phase, Plan, Position, Reader, Result, Role, Snapshot, Split, TableName,
};
use serde::Serialize;

use crate::load::chunks::{Chunk, copy_chunks};
use crate::load::steps::{Steps, analyze, refresh};
use crate::pair::{Counters, Pair, list_tables};
use crate::side::{Claim, Side};
use crate::state::{self, ChunkDone, Setup, TableLoad, TableRecord};
use crate::{Workflow, finish, retry, setup};

#[derive(Debug, Serialize)]
pub struct CopiedTable {
    pub table: String,
    pub rows: u64,
    pub bytes: u64,
}

/// `checked` is told each plan before it is carried out.
pub async fn copy(workflow: &Workflow, checked: impl Fn(&Plan)) -> Result<Vec<CopiedTable>> {
    let claim = Claim::new();
    let began = Cell::new(false);
    let attempt = || async {
        let leftovers = discard_leftovers(workflow, &claim).await;
        let plan = workflow.planner.plan(Job::Copy, &workflow.accepted).await?;
        checked(&plan);
        if let Some(refusal) = setup::refusal(&plan.findings, &workflow.accepted) {
            // A server that went away in the middle of the copy may well come back.
            return Err(leftovers.err().filter(|_| began.get()).unwrap_or(refusal));
        }
        leftovers?;
        began.set(true);
        let target = setup::store_plan(workflow, &claim, plan).await?;
        let copied = fill(workflow, &target).await?;
        claim.give_up(&target).await?;
        Ok(copied)
    };
    let result = retry::patiently(attempt).await;
    if result.is_err() && began.get() && discard_leftovers(workflow, &claim).await.is_ok() {
        tracing::info!("removed the partial copy");
    }
    result
}

/// There is no log to resume from, so what an interrupted copy wrote is of no use.
async fn discard_leftovers(workflow: &Workflow, claim: &Claim) -> Result<()> {
    workflow.source.exists().await?;
    if workflow.target.exists().await? && state::one::<Setup>(&*workflow.target).await?.is_some() {
        workflow.activity.begin("discarding a partial copy");
        let target = claim.take(workflow, Role::Target).await?;
        finish::undo_target(workflow, claim, &target).await?;
    }
    Ok(())
}

async fn fill(workflow: &Workflow, target: &Side) -> Result<Vec<CopiedTable>> {
    let steps = Steps::pending(workflow, target).await?;
    steps.run(Phase::Tables).await?;

    let source = &*workflow.source;
    let receiving = list_tables(target).await?;
    let instant = Arc::<dyn Snapshot>::from(source.snapshot().await?);
    let snapshot: Arc<dyn Reader> = instant.clone();
    let (mut pairs, mut chunks) = (Vec::new(), Vec::new());
    let mut current = source.tables().await?;
    for record in state::all::<TableRecord>(&*target.database).await? {
        let same =
            |table: &segue_core::Table| table.name == record.name && table.shape() == record.shape;
        let from = current.iter().position(same).map(|index| current.swap_remove(index));
        let from = from.ok_or_else(|| changed(&record.name))?;
        let mut pair = Pair::new(workflow, Direction::Forward, record, &from, &receiving).await?;
        let parts = source.split(&from, Split::Fastest, workflow.tuning.chunk_bytes).await?;
        pair.record.load = TableLoad::Copying { since: Position::default(), parts, staged: false };
        chunks.extend(Chunk::all_of(target, &pair, &snapshot));
        pair.record.load = TableLoad::Settled { at: Position::default(), analyzed: false };
        pairs.push(pair);
    }
    if let Some(added) = current.first() {
        return Err(changed(&added.name));
    }
    copy_chunks(workflow, target, "copying", chunks, &[]).await?;
    workflow.planner.carry_loose_data(Direction::Forward, target.epoch, Some(&*instant)).await?;
    drop((snapshot, instant));
    let counters = Counters::new(workflow, &pairs).read(workflow, Role::Source).await?;

    steps.run(Phase::Indexes).await?;
    steps.run(Phase::Constraints).await?;
    analyze(workflow, target, &mut pairs).await?;
    refresh(workflow, target, &counters).await?;

    let done = state::all::<ChunkDone>(&*target.database).await?;
    let copied = |pair: &Pair| {
        let chunks = || done.iter().filter(|chunk| chunk.table == pair.id());
        let (rows, bytes) = (chunks().map(|c| c.rows).sum(), chunks().map(|c| c.bytes).sum());
        CopiedTable { table: pair.from.name.to_string(), rows, bytes }
    };
    Ok(pairs.iter().map(copied).collect())
}

fn changed(table: &TableName) -> segue_core::Error {
    segue_core::Error::transient(format!("the definition of {table} changed during the copy"))
}
