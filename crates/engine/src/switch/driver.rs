//! Carries out what the [`Machine`] asks for.

use std::time::Duration;

use segue_core::{
    Error, ErrorKind, FenceChange, FenceRecord, FenceState, FenceTimeouts, Result, Role,
};
use tokio::time::Instant;

use super::machine::{Action, Machine, Reply};
use super::pause::Pause;
use crate::retry::Backoff;
use crate::side::Side;
use crate::{Workflow, failpoint};

/// For each step that the pause's own timeout does not bound.
const STEP_TIMEOUT: Duration = Duration::from_secs(5);
const RECOVERY_PATIENCE: Duration = Duration::from_secs(10);
const RECOVERY_TIMEOUTS: FenceTimeouts =
    FenceTimeouts { wait: Duration::from_secs(1), hold: STEP_TIMEOUT };

pub async fn read_fence(workflow: &Workflow, role: Role) -> Result<FenceRecord> {
    let record = workflow.fence_record(role).await?;
    let name = &workflow.name;
    record.ok_or_else(|| {
        Error::failed(format!("the {role} has no fence of workflow {name}"))
            .hint(format!("see where it stands: segue show {name}"))
    })
}

/// Returns the side that takes writes, reopening one if a switch was cut short.
pub async fn recover(workflow: &Workflow, sides: [&Side; 2]) -> Result<Role> {
    Ok(Driver::new(workflow, sides, None).run().await?.0)
}

pub struct Driver<'a> {
    workflow: &'a Workflow,
    /// Source and target.
    sides: [&'a Side; 2],
    pause: Option<&'a mut Pause>,
    records: [Option<FenceRecord>; 2],
    begun: [Option<(Box<dyn FenceChange>, &'static str)>; 2],
}

impl<'a> Driver<'a> {
    pub fn new(workflow: &'a Workflow, sides: [&'a Side; 2], pause: Option<&'a mut Pause>) -> Self {
        Self { workflow, sides, pause, records: [None, None], begun: [None, None] }
    }

    /// Returns the writable side, and the first error on the way there.
    pub async fn run(mut self) -> Result<(Role, Option<Error>)> {
        let direction = self.pause.as_ref().map(|pause| pause.direction());
        let mut machine = Machine::new(direction, fastrand::u64(1..1 << 52));
        let (mut first_error, mut backoff, mut committing) = (None, Backoff::new(), false);
        loop {
            let action = machine.action();
            committing |= matches!(action, Action::Commit(_));
            let reply = match action {
                Action::Done(writable) => return Ok((writable, first_error)),
                Action::Read(role) => bounded(self.read(role)).await,
                Action::Begin { role, expected, next } => self.begin(role, expected, next).await,
                Action::CatchUp(_) => self.catch_up().await,
                Action::Commit(role) => bounded(self.commit(role)).await,
            };
            let Err(error) = reply else {
                machine.advance(reply?);
                continue;
            };
            self.drop_changes(action).await;
            machine.advance(Reply::Failed);
            if !matches!(machine.action(), Action::Done(_)) {
                if !committing && matches!(action, Action::Read(_)) {
                    return Err(error);
                }
                if backoff.failed() > RECOVERY_PATIENCE || !error.is_transient() {
                    return Err(self.undecided(error));
                }
                backoff.rest().await;
            }
            first_error.get_or_insert(error);
        }
    }

    /// A connector that has to undo a closing itself answers once it has, and the process may end
    /// right after this.
    async fn drop_changes(&mut self, failed: Action) {
        let was_begun = std::mem::take(&mut self.begun).map(|change| change.is_some());
        let Some(closed) = self.pause.as_ref().map(|pause| pause.direction().from()) else {
            return;
        };
        if was_begun[closed as usize] || matches!(failed, Action::Begin { .. }) {
            let _ = bounded(read_fence(self.workflow, closed)).await;
        }
    }

    fn undecided(&self, cause: Error) -> Error {
        let name = &self.workflow.name;
        let doing = "both sides may be fenced, because the outcome of a switch cannot be learned";
        (cause.context(doing).with_kind(ErrorKind::BothFenced))
            .hint(format!("once both servers answer, a worker reopens one side: segue run {name}"))
    }

    async fn read(&mut self, role: Role) -> Result<Reply> {
        let record = read_fence(self.workflow, role).await?;
        Ok(Reply::Fence(self.records[role as usize].insert(record).state))
    }

    async fn begin(
        &mut self,
        role: Role,
        expected: FenceState,
        state: FenceState,
    ) -> Result<Reply> {
        let side = self.sides[role as usize];
        let read = self.records[role as usize].clone().expect("the machine reads before it writes");
        let before = FenceRecord { state: expected, ..read };
        let next = FenceRecord { state, ..before.clone() };
        let (change, name) = match &mut self.pause {
            Some(pause) if expected.open && !state.open => {
                (pause.close(side, &before, &next).await?, "switch.close")
            }
            Some(pause) if state.version > expected.version => {
                (pause.open(side, &before, next).await?, "switch.open")
            }
            _ => {
                let change = side.fence()?.change(side.epoch, &before, &next, RECOVERY_TIMEOUTS);
                (bounded(change).await?, if state.open { "recover.reopen" } else { "recover.void" })
            }
        };
        let change =
            change.ok_or_else(|| Error::transient(format!("the {role}'s fence has changed")))?;
        self.begun[role as usize] = Some((change, name));
        Ok(Reply::Done)
    }

    async fn catch_up(&mut self) -> Result<Reply> {
        self.pause.as_mut().expect("only a switch catches up").catch_up().await?;
        Ok(Reply::Done)
    }

    async fn commit(&mut self, role: Role) -> Result<Reply> {
        let (change, name) = self.begun[role as usize].take().expect("the machine begins first");
        failpoint::around(name, change.commit()).await?;
        Ok(Reply::Done)
    }
}

async fn bounded<T>(step: impl Future<Output = Result<T>>) -> Result<T> {
    let result = tokio::time::timeout_at(Instant::now() + STEP_TIMEOUT, step).await;
    result.unwrap_or_else(|_| Err(Error::transient("a server did not answer in time")))
}
