//! The appliers as the worker sees them.

use std::convert::Infallible;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use segue_core::{Error, Position, Result, WorkflowName};

use super::records::{Consumed, Stalled, Topic};
use super::{Via, start_an_applier};
use crate::state;
use crate::term::Term;

const TEND_INTERVAL: Duration = Duration::from_millis(500);
const TRIM_INTERVAL: Duration = Duration::from_secs(30);
/// An applier that was started together with a command needs a moment to join.
const JOIN_GRACE: Duration = Duration::from_secs(3);

pub struct Appliers {
    term: Term,
    pub(super) via: Via,
    /// The end of what each partition was sent, and how far the slowest was last seen to be.
    goal: Mutex<(Vec<Position>, Option<Position>)>,
}

/// Rests between looks at the target: briefly at first, since a switch may be waiting.
pub async fn pace(waiting_since: Instant) {
    let rest = waiting_since.elapsed() / 8;
    tokio::time::sleep(rest.clamp(Duration::from_millis(1), Duration::from_millis(200))).await;
}

impl Appliers {
    pub(super) fn new(term: &Term, via: &Via, ends: &[Position]) -> Self {
        Self { term: term.clone(), via: via.clone(), goal: Mutex::new((ends.to_vec(), None)) }
    }

    pub(super) fn expect(&self, ends: &[Position]) {
        self.goal().0.copy_from_slice(ends);
    }

    /// `None` if they had applied everything when last seen.
    pub fn behind(&self) -> Option<Position> {
        self.goal().1
    }

    /// Waits until the target holds all that was sent before the call.
    pub async fn catch_up(&self) -> Result<()> {
        let (ends, began) = (self.goal().0.clone(), Instant::now());
        while Consumed::behind(&self.look().await?, &ends).is_some() {
            pace(began).await;
        }
        Ok(())
    }

    /// Returns once the group has been empty for a while, with an error that says so.
    pub async fn absence(&self) -> Error {
        let mut last_seen = Instant::now();
        loop {
            tokio::time::sleep(TEND_INTERVAL).await;
            match self.via.absence(&self.term.workflow.name).await {
                Some(error) if last_seen.elapsed() > JOIN_GRACE => return error,
                Some(_) => {}
                None => last_seen = Instant::now(),
            }
        }
    }

    /// Fails unless an applier is running, or is about to.
    pub async fn require_one(&self) -> Result<()> {
        let began = Instant::now();
        while let Some(error) = self.via.absence(&self.term.workflow.name).await {
            if began.elapsed() > JOIN_GRACE {
                return Err(error);
            }
            pace(began).await;
        }
        Ok(())
    }

    /// Trims the topic, and ends the term for a stalled applier: taking over undoes its transaction.
    pub(super) async fn tend(&self) -> Result<Infallible> {
        let (target, mut trimmed) = (&*self.term.to.database, Instant::now());
        loop {
            tokio::time::sleep(TEND_INTERVAL).await;
            if let Ok(Some(Stalled(epoch))) = state::one(target).await
                && epoch == self.term.to.epoch.0
            {
                return Err(Error::transient(
                    "an applier has stalled in the middle of a transaction",
                ));
            }
            if trimmed.elapsed() > TRIM_INTERVAL {
                trimmed = Instant::now();
                if let Err(error) = self.trim().await {
                    tracing::debug!("cannot trim the topic: {error}");
                }
            }
        }
    }

    async fn trim(&self) -> Result<()> {
        if state::one::<Topic>(&*self.term.to.database).await?.is_none_or(|topic| !topic.created) {
            return Ok(());
        }
        let end = |consumed: Consumed| (self.via.partition(consumed.partition), consumed.offset);
        let ends: Vec<_> = self.look().await?.into_iter().map(end).collect();
        self.via.broker.discard(&ends).await
    }

    async fn look(&self) -> Result<Vec<Consumed>> {
        let consumed = Consumed::all(&*self.term.to.database).await?;
        let (ends, behind) = &mut *self.goal();
        *behind = Consumed::behind(&consumed, ends);
        Ok(consumed)
    }

    fn goal(&self) -> MutexGuard<'_, (Vec<Position>, Option<Position>)> {
        self.goal.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Via {
    /// An error if the broker says that no applier is running.
    pub async fn absence(&self, workflow: &WorkflowName) -> Option<Error> {
        let message = format!("no applier is running, so changes wait in the topic {}", self.topic);
        let is_empty = self.broker.members(&self.topic).await.is_ok_and(|count| count == 0);
        is_empty.then(|| Error::failed(message).hint(start_an_applier(workflow)))
    }
}
