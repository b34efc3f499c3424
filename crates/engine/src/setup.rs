//! Making two databases a workflow's source and target, and recognising them afterwards.

use segue_core::{
    Accepted, Error, FORMAT_VERSION, FenceRecord, FenceState, Finding, Job, Plan, Result, Role,
};

use crate::side::{Claim, Side};
use crate::state::{self, Applied, Baseline, Record, Setup, TableRecord};
use crate::{Workflow, failpoint};

/// How far the databases say that a workflow has come, whatever any control store says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    NotStarted,
    Started,
    Completed,
}

impl Workflow {
    /// Fails if the name is in use on either side for another pair of databases or selection.
    pub async fn progress(&self) -> Result<Progress> {
        let source = self.fence_record(Role::Source).await?;
        let name = &self.name;
        let in_use = |role: Role| {
            Error::failed(format!(
                "the {role} has a workflow {name} with another {}, selection or spec",
                role.other()
            ))
            .hint(format!("use its arguments or another name, or end it: segue abort {name}"))
        };
        if !self.target.exists().await? {
            return source.map_or(Ok(Progress::NotStarted), |_| Err(in_use(Role::Source)));
        }
        let pairing = self.pairing().await?;
        match (source, state::one::<Setup>(&*self.target).await?) {
            (Some(source), _) if source.pairing != pairing => Err(in_use(Role::Source)),
            (Some(source), _) if source.completed => Ok(Progress::Completed),
            (_, Some(setup)) if setup.pairing != pairing => Err(in_use(Role::Target)),
            (_, Some(_)) => Ok(Progress::Started),
            (Some(_), None) => Err(self.half_removed(Role::Target)),
            (None, None) => Ok(Progress::NotStarted),
        }
    }

    pub async fn takes_writes(&self, role: Role) -> Result<bool> {
        Ok(crate::switch::read_fence(self, role).await?.state.open)
    }

    pub(crate) async fn pairing(&self) -> Result<String> {
        let (source, target) = tokio::try_join!(self.source.timeline(), self.target.timeline())?;
        let facts = (
            &self.name,
            source.database,
            target.database,
            &self.selection,
            self.mapping.spec().shape(),
        );
        let mut facts = serde_json::to_vec(&facts).expect("plain data");
        facts.extend(self.via.iter().flat_map(|via| via.topic().bytes()));
        Ok(format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&facts)))
    }

    fn half_removed(&self, role: Role) -> Error {
        Error::failed(format!("the {role} has lost its part of workflow {}", self.name))
            .hint(format!("remove the rest, then start again: segue abort {}", self.name))
    }

    /// Runs the check, and fails if it finds anything that stops `job`.
    pub(crate) async fn checked_plan(&self, job: Job) -> Result<Plan> {
        let plan = self.planner.plan(job, &self.accepted).await?;
        refusal(&plan.findings, &self.accepted).map_or(Ok(plan), Err)
    }
}

/// An error that lists the findings that stop the work, if any do.
pub fn refusal(findings: &[Finding], accepted: &Accepted) -> Option<Error> {
    let stopping: Vec<_> = findings.iter().filter(|finding| finding.stops(accepted)).collect();
    let mut message = match stopping.len() {
        0 => return None,
        1 => "1 problem must be solved first".to_owned(),
        count => format!("{count} problems must be solved first"),
    };
    for finding in stopping {
        message += &format!("\n  {}", finding.explain("    "));
    }
    Some(Error::failed(message))
}

/// Stores `plan` in the target, creating the target if need be.
pub async fn store_plan(workflow: &Workflow, claim: &Claim, plan: Plan) -> Result<Side> {
    store_marked_plan(workflow, claim, plan, "").await
}

/// `mark` ends the pairing, so that no other kind of workflow takes the state for its own.
pub async fn store_marked_plan(
    workflow: &Workflow,
    claim: &Claim,
    plan: Plan,
    mark: &str,
) -> Result<Side> {
    failpoint::around("setup.database", workflow.planner.create_target()).await?;
    let target = claim.take(workflow, Role::Target).await?;
    target.database.create_state(target.epoch).await?;
    let pairing = workflow.pairing().await? + mark;
    let mut writer = target.writer().await?;
    for (table, id) in plan.tables.iter().zip(0..) {
        TableRecord::new(id, table, !plan.supplied.contains(&table.name)).put(&mut *writer);
    }
    Baseline { writable: plan.definitions, receiving: None }.put(&mut *writer);
    Setup { pairing, created_target: plan.creates_target, steps: plan.steps }.put(&mut *writer);
    failpoint::commit(&mut *writer, "setup.plan").await?;
    Ok(target)
}

/// Gives each side its fence, the target's closed, unless it has one.
pub async fn create_fences(workflow: &Workflow, source: &Side, target: &Side) -> Result<()> {
    for side in [target, source] {
        if side.fence()?.read().await?.is_some() {
            continue;
        }
        // The source's fence is created last, so with it the target's can only have been removed.
        if state::one::<Applied>(&*target.database).await?.is_some()
            || source.fence()?.read().await?.is_some()
        {
            return Err(workflow.half_removed(side.role));
        }
        let open = side.role == Role::Source;
        let record = FenceRecord {
            format: FORMAT_VERSION,
            workflow: workflow.name.clone(),
            pairing: workflow.pairing().await?,
            peer: workflow.database(side.role.other()).client_url(),
            role: side.role,
            state: FenceState { version: open.into(), attempt: 0, open },
            opened_at: None,
            completed: false,
        };
        failpoint::around("setup.fence", side.fence()?.create(side.epoch, &record)).await?;
    }
    Ok(())
}
