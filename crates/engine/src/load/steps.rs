//! Runs the statements that build the target, each at most once.

use std::collections::{HashMap, HashSet};

use segue_core::{Counter, Database, Direction, Phase, Result, Step, Writer};

use crate::pair::Pair;
use crate::side::Side;
use crate::state::{self, Record, Setup, StepDone, TableLoad};
use crate::{Workflow, failpoint, jobs};

/// Each object takes locks, of which a transaction may hold only so many.
const STEPS_PER_TRANSACTION: usize = 100;

pub struct Steps<'a> {
    workflow: &'a Workflow,
    target: &'a Side,
    pending: Vec<(usize, Step)>,
}

impl<'a> Steps<'a> {
    pub async fn pending(workflow: &'a Workflow, target: &'a Side) -> Result<Self> {
        let (_, pending) = by_progress(&*target.database).await?;
        Ok(Self { workflow, target, pending })
    }

    pub async fn run(&self, phase: Phase) -> Result<()> {
        let mut steps: Vec<_> =
            self.pending.iter().filter(|(_, s)| s.phase == phase).cloned().collect();
        if steps.is_empty() {
            return Ok(());
        }
        let (doing, name, together, jobs) = match phase {
            Phase::Tables => ("creating the schema", "steps.tables", STEPS_PER_TRANSACTION, 1),
            Phase::Indexes => ("building indexes", "steps.index", 1, self.workflow.tuning.jobs),
            // Checking a foreign key can take long, so each is kept as soon as it is done.
            Phase::Constraints => ("adding constraints and triggers", "steps.constraints", 1, 1),
        };
        if phase == Phase::Indexes {
            self.spread(&mut steps).await?;
        }
        let activity = &self.workflow.activity;
        activity.begin_sized(doing, 0, steps.len() as u64);
        let transaction = |steps: &[(usize, Step)]| {
            let (steps, target, activity) = (steps.to_vec(), self.target.clone(), activity.clone());
            async move {
                let mut writer = target.writer().await?;
                for (number, step) in &steps {
                    execute(&mut *writer, step).await?;
                    StepDone(*number).put(&mut *writer);
                }
                failpoint::commit(&mut *writer, name).await?;
                activity.advance(steps.len() as u64);
                Ok(())
            }
        };
        let work: Vec<_> = steps.chunks(together).map(transaction).collect();
        jobs::side_by_side(jobs, work).await.map(drop)
    }

    /// Large tables first, so that the jobs end together.
    async fn spread(&self, steps: &mut [(usize, Step)]) -> Result<()> {
        let tables = state::all::<state::TableRecord>(&*self.target.database).await?;
        let sizes: HashMap<_, _> = tables.iter().map(|t| (&t.name, t.estimated_bytes)).collect();
        let size = |step: &Step| step.table.as_ref().and_then(|name| sizes.get(name).copied());
        steps.sort_by_key(|(_, step)| std::cmp::Reverse(size(step)));
        Ok(())
    }
}

type Numbered = Vec<(usize, Step)>;

/// The steps that have run, and those that have not.
pub async fn by_progress(database: &dyn Database) -> Result<(Numbered, Numbered)> {
    let (setup, done) =
        tokio::try_join!(state::one::<Setup>(database), state::all::<StepDone>(database))?;
    let done: HashSet<_> = done.into_iter().map(|step| step.0).collect();
    let steps = setup.into_iter().flat_map(|setup| setup.steps).enumerate();
    Ok(steps.partition(|(number, _)| done.contains(number)))
}

/// The steps that have run, and any that a crash may have left without their record.
pub async fn begun(database: &dyn Database) -> Result<Numbered> {
    let (mut done, pending) = by_progress(database).await?;
    if database.definitions_commit_alone() {
        let of = |phase| pending.iter().filter(move |(_, step)| step.phase == phase).cloned();
        let is_last_phase = pending.iter().all(|(_, step)| step.phase == Phase::Constraints);
        done.extend(of(Phase::Tables).take(STEPS_PER_TRANSACTION));
        done.extend(of(Phase::Constraints).take(is_last_phase.into()));
        done.sort_by_key(|(number, _)| *number);
    }
    Ok(done)
}

pub async fn execute(writer: &mut dyn Writer, step: &Step) -> Result<()> {
    writer.execute(&step.sql).await.map_err(|error| error.context(&step.label))
}

/// Gathers statistics for the tables that were loaded since they last had any.
pub async fn analyze(workflow: &Workflow, to: &Side, pairs: &mut [Pair]) -> Result<()> {
    let mut work = Vec::new();
    for pair in pairs {
        let TableLoad::Settled { analyzed: analyzed @ false, .. } = &mut pair.record.load else {
            continue;
        };
        *analyzed = true;
        let (pair, to) = (pair.clone(), to.clone());
        work.push(async move {
            let mut writer = to.writer().await?;
            writer.analyze(&pair.to).await?;
            pair.record.put(&mut *writer);
            failpoint::commit(&mut *writer, "load.analyze").await
        });
    }
    if !work.is_empty() {
        workflow.activity.begin("gathering statistics");
    }
    jobs::side_by_side(workflow.tuning.jobs, work).await.map(drop)
}

/// Brings up to date what the target derives from its tables: counters and views.
pub async fn refresh(workflow: &Workflow, target: &Side, counters: &[Counter]) -> Result<()> {
    let mut writer = target.writer().await?;
    writer.advance(counters, 0);
    writer.commit().await?;
    recompute(workflow, target).await
}

/// Refreshes materialized views and the statistics of partitioned tables.
pub async fn recompute(workflow: &Workflow, to: &Side) -> Result<()> {
    let mut writer = to.writer().await?;
    for step in workflow.planner.refresh_steps(Direction::leaving(to.role.other())).await? {
        execute(&mut *writer, &step).await?;
        failpoint::commit(&mut *writer, "steps.refresh").await?;
    }
    Ok(())
}
