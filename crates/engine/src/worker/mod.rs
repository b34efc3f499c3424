//! The process that holds a workflow: it runs one term after another, and serves commands.

mod commands;
mod run_term;
mod switching;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use segue_core::{Error, ErrorKind, Plan, Result, Selection};
use tokio::sync::{Notify, watch};

use crate::pair::Pair;
use crate::retry::{self, Backoff, PATIENCE};
use crate::schema::SchemaWatch;
use crate::side::Claim;
use crate::stream::Link;
use crate::term::Term;
use crate::{Traffic, Workflow};

/// A term in which every table follows the stream.
pub(crate) struct Live {
    pub term: Term,
    pub pairs: Vec<Pair>,
    pub link: Link,
    pub schema: Arc<SchemaWatch>,
}

impl Live {
    pub fn is_current(&self) -> bool {
        self.link.is_running()
    }
}

#[derive(Clone)]
enum Standing {
    Starting,
    Live(Arc<Live>),
    /// The last error, and for how long terms have been failing.
    Retrying(Error, Duration),
    /// No stream will run.
    Stopped(Error),
    /// Completed or aborted.
    Finished,
}

pub struct Worker {
    pub(crate) workflow: Arc<Workflow>,
    traffic: Arc<dyn Traffic>,
    pub(crate) claim: Claim,
    /// What the first term is to do beside resuming.
    orders: Mutex<Orders>,
    standing: watch::Sender<Standing>,
    /// Held while a term runs.
    running: tokio::sync::Mutex<()>,
    interruption: Notify,
    /// Held while fences may change.
    fences: tokio::sync::Mutex<()>,
    /// Held during the pause of a switch.
    pause: tokio::sync::Mutex<()>,
}

#[derive(Default, Clone)]
struct Orders {
    plan: Option<Plan>,
    recopy: Option<Selection>,
}

impl Worker {
    /// `plan` spares a new workflow a second check. `recopy` names tables to copy again.
    pub fn new(
        workflow: Arc<Workflow>,
        traffic: Arc<dyn Traffic>,
        plan: Option<Plan>,
        recopy: Option<Selection>,
    ) -> Self {
        Self {
            workflow,
            traffic,
            claim: Claim::new(),
            orders: Mutex::new(Orders { plan, recopy }),
            standing: watch::Sender::new(Standing::Starting),
            running: tokio::sync::Mutex::default(),
            interruption: Notify::new(),
            fences: tokio::sync::Mutex::default(),
            pause: tokio::sync::Mutex::default(),
        }
    }

    /// Runs until the workflow is completed or aborted, or needs a person.
    pub async fn run(&self) -> Result<()> {
        let mut backoff = Backoff::new();
        loop {
            let _running = self.running.lock().await;
            if matches!(*self.standing.borrow(), Standing::Finished) {
                return Ok(());
            }
            let term_and_rest = async {
                let error = self.run_term().await;
                if !matches!(error.kind, ErrorKind::Transient | ErrorKind::BothFenced) {
                    return Err(error);
                }
                retry::announce(&error);
                self.workflow.activity.interrupt(&error);
                self.standing.send_replace(Standing::Retrying(error, backoff.failed()));
                backoff.rest().await;
                Ok(())
            };
            tokio::select! {
                biased;
                () = self.interruption.notified() => drop(self.standing.send_replace(Standing::Starting)),
                result = term_and_rest => if let Err(error) = result {
                    self.standing.send_replace(Standing::Stopped(error.clone()));
                    return Err(error);
                },
            }
        }
    }

    /// Waits until no switch is in its pause, and lets none begin while the guard is held.
    pub async fn finish_pause(&self) -> impl Sized {
        self.pause.lock().await
    }

    /// Ends the term, and lets no other begin while the guard is held.
    async fn suspend(&self) -> impl Sized {
        // The lock is fair, so queueing first puts us before the next term.
        let mut guard = std::pin::pin!(self.running.lock());
        if let std::task::Poll::Ready(guard) = futures_util::poll!(&mut guard) {
            return guard;
        }
        self.interruption.notify_one();
        guard.await
    }

    /// Waits for a live term. With `patience`, fails once terms have been failing for that long.
    async fn live(&self, patience: Option<Duration>) -> Result<Arc<Live>> {
        let mut standing = self.standing.subscribe();
        loop {
            match &*standing.borrow_and_update() {
                Standing::Live(live) if live.is_current() => return Ok(live.clone()),
                Standing::Retrying(error, since) if patience.is_some_and(|most| *since > most) => {
                    let kind = if error.is_transient() { ErrorKind::Failed } else { error.kind };
                    return Err(error.clone().with_kind(kind).or_hint(retry::LOST_SIDE));
                }
                Standing::Stopped(error) => return Err(error.clone()),
                Standing::Finished => return Err(Error::failed("the workflow has ended")),
                _ => {}
            }
            let _ = standing.changed().await;
        }
    }

    /// Runs `work` in a live term, and again in the next if it is interrupted.
    async fn in_live_term<T, F>(&self, work: impl Fn(Arc<Live>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let attempt = || async {
            let live = self.live(Some(PATIENCE)).await?;
            // Work that outlives its term fails under that term's epoch, as a stalled twin would.
            let retried_if_stale = |error: Error| match live.is_current() {
                true => error,
                false => error.with_kind(ErrorKind::Transient),
            };
            work(live.clone()).await.map_err(retried_if_stale)
        };
        retry::patiently(attempt).await
    }

    fn orders<T>(&self, action: impl FnOnce(&mut Orders) -> T) -> T {
        action(&mut self.orders.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
