use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use segue_core::{
    Capture, Checkpoint, Database, Epoch, Error, Fence, Position, Result, Role, Timeline,
    WorkflowName, Writer,
};

use crate::read_only::AbsentFence;
use crate::{Activity, Workflow, failpoint, workflow};

const SLOW_START: Duration = Duration::from_secs(3);

/// A database that this worker may write to, until another takes over.
#[derive(Clone)]
pub struct Side {
    pub role: Role,
    pub database: Arc<dyn Database>,
    pub epoch: Epoch,
    /// Set if this worker can only read here.
    absent_fence: Option<AbsentFence>,
}

impl Side {
    /// For a process that works under a worker's `epoch`, and takes nothing over.
    pub fn under(epoch: Epoch, workflow: &Workflow, role: Role) -> Self {
        Self { role, database: workflow.database(role).clone(), epoch, absent_fence: None }
    }

    pub async fn writer(&self) -> Result<Box<dyn Writer>> {
        self.database.writer(self.epoch).await
    }

    pub fn capture(&self) -> Result<&dyn Capture> {
        workflow::capture(&*self.database)
    }

    pub fn checkpoint(&self, timeline: &Timeline, position: Position) -> Result<Checkpoint> {
        let bookmark = self.capture()?.bookmark(position);
        Ok(Checkpoint { timeline: timeline.clone(), position, bookmark })
    }

    /// Makes the server keep its log, and waits until readers see all that precedes it.
    pub async fn retain(&self, activity: &Activity) -> Result<Checkpoint> {
        let log = self.capture()?;
        let mut retained = std::pin::pin!(async {
            let checkpoint = failpoint::around("setup.retain", log.retain(self.epoch)).await?;
            log.wait_until_visible().await.map(|()| checkpoint)
        });
        if let Ok(checkpoint) = tokio::time::timeout(SLOW_START, &mut retained).await {
            return checkpoint;
        }
        activity.begin("waiting for open transactions on the source's server");
        retained.await
    }

    pub fn fence(&self) -> Result<&dyn Fence> {
        match &self.absent_fence {
            Some(absent) => Ok(absent),
            None => workflow::fence(&*self.database),
        }
    }

    pub fn is_read_only(&self) -> bool {
        self.absent_fence.is_some()
    }
}

/// The low bits of an epoch count one worker's take-overs; the rest tell workers apart.
const COUNT_BITS: u32 = 24;

/// One worker's claim on both sides. It takes each side by force once, and afterwards only from
/// itself, so that two workers never take turns.
pub struct Claim {
    worker: i64,
    held: Mutex<([bool; 2], i64)>,
}

impl Claim {
    pub fn new() -> Self {
        Self { worker: fastrand::i64(1..i64::MAX >> COUNT_BITS), held: Mutex::default() }
    }

    pub async fn take(&self, workflow: &Workflow, role: Role) -> Result<Side> {
        let database = workflow.database(role).clone();
        if let absent_fence @ Some(_) = workflow.absent_fence(role).await? {
            return Ok(Side { role, database, epoch: self.next_epoch(role).1, absent_fence });
        }
        self.take_database(&workflow.name, role, database).await
    }

    pub async fn take_database(
        &self,
        name: &WorkflowName,
        role: Role,
        database: Arc<dyn Database>,
    ) -> Result<Side> {
        let (was_held, epoch) = self.next_epoch(role);
        if was_held && database.epoch().await?.is_none_or(|e| e.0 >> COUNT_BITS != self.worker) {
            return Err(superseded(name));
        }
        failpoint::around("setup.epoch", database.take_over(epoch)).await?;
        self.update(|held, _| held[role as usize] = true);
        Ok(Side { role, database, epoch, absent_fence: None })
    }

    /// Takes a feed's source, or leaves it alone if it can only be read.
    pub async fn take_source(
        &self,
        name: &WorkflowName,
        database: Arc<dyn Database>,
    ) -> Result<Side> {
        let role = Role::Source;
        if !database.is_read_only().await? {
            return self.take_database(name, role, database).await;
        }
        self.update(|held, _| held[role as usize] = true);
        Ok(Side { role, database, epoch: self.next_epoch(role).1, absent_fence: None })
    }

    /// With whether this worker has held the side before.
    fn next_epoch(&self, role: Role) -> (bool, Epoch) {
        self.update(|held, count| {
            *count = (*count + 1) % (1 << COUNT_BITS);
            (held[role as usize], Epoch(self.worker << COUNT_BITS | *count))
        })
    }

    /// Keeps a stalled worker from starting anew a workflow that has ended meanwhile.
    pub fn require_fresh(&self, name: &WorkflowName) -> Result<()> {
        let held_source = self.update(|held, _| held[Role::Source as usize]);
        if held_source { Err(superseded(name)) } else { Ok(()) }
    }

    /// Removes the workflow's state from a side, and with it this claim.
    pub async fn give_up(&self, side: &Side) -> Result<()> {
        self.update(|held, _| held[side.role as usize] = false);
        if side.is_read_only() {
            return Ok(());
        }
        failpoint::around("finish.state", side.database.remove_state()).await
    }

    fn update<T>(&self, change: impl FnOnce(&mut [bool; 2], &mut i64) -> T) -> T {
        let (held, count) = &mut *self.held.lock().unwrap_or_else(PoisonError::into_inner);
        change(held, count)
    }
}

fn superseded(name: &WorkflowName) -> Error {
    Error::failed(format!("another worker has taken over workflow {name}"))
        .hint("let that one run; only one is needed")
}
