//! Keeps a feed running through transient errors, and serves commands beside it.

use std::sync::Arc;

use segue_core::{Error, Result};
use tokio::sync::{Mutex, MutexGuard, watch};

use super::Feed;
use crate::retry::{self, Backoff};
use crate::{Aborted, VerifyReport};

pub struct Feeder {
    pub feed: Arc<dyn Feed>,
    /// Whether someone waits for one run to end, and so must hear of a lasting outage.
    is_single_run: bool,
    /// How the run ended, once it has.
    outcome: watch::Sender<Option<Result<()>>>,
    is_ending: watch::Sender<bool>,
    /// Held by whatever writes.
    running: Mutex<()>,
}

impl Feeder {
    pub fn new(feed: Arc<dyn Feed>, is_single_run: bool) -> Self {
        let (outcome, is_ending) = (watch::Sender::new(None), watch::Sender::new(false));
        Self { feed, is_single_run, outcome, is_ending, running: Mutex::default() }
    }

    /// Runs until a single run is done or the workflow has ended, or until it needs a person.
    pub async fn run(&self) -> Result<()> {
        let outcome = self.run_unless_ending().await;
        // Whoever ends the workflow has been waiting for this lock, and is first.
        drop(self.running.lock().await);
        self.outcome.send_replace(Some(outcome.clone()));
        outcome
    }

    async fn run_unless_ending(&self) -> Result<()> {
        let _running = self.running.lock().await;
        let mut is_ending = self.is_ending.subscribe();
        tokio::select! {
            biased;
            _ = is_ending.wait_for(|is_ending| *is_ending) => Ok(()),
            outcome = self.persist() => outcome,
        }
    }

    async fn persist(&self) -> Result<()> {
        let mut backoff = Backoff::new();
        loop {
            match self.feed.run().await {
                Err(error) if error.is_transient() => {
                    if backoff.failed() > retry::PATIENCE && self.is_single_run {
                        return Err(error);
                    }
                    retry::announce(&error);
                    self.feed.activity().interrupt(&error);
                    backoff.rest().await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn finished(&self) -> Result<()> {
        let mut outcomes = self.outcome.subscribe();
        let outcome = outcomes.wait_for(Option::is_some).await.map(|outcome| outcome.clone());
        match *self.is_ending.borrow() {
            true => Err(Error::failed("the workflow has ended")),
            false => outcome.expect("we hold the sender").expect("it was waited for"),
        }
    }

    pub async fn wait(&self) -> Result<()> {
        let caught_up = async {
            let mut backoff = Backoff::new();
            loop {
                match self.feed.wait().await {
                    Err(error) if error.is_transient() => backoff.rest().await,
                    result => return result,
                }
            }
        };
        tokio::select! {
            biased;
            result = caught_up => return result,
            result = self.finished() => result?,
        }
        // The run that has ended may have begun before this call.
        self.run_unless_ending().await
    }

    pub async fn verify(&self, repair: bool) -> Result<VerifyReport> {
        tokio::select! {
            biased;
            report = retry::patiently(|| self.feed.verify(repair)) => report,
            Err(error) = self.finished() => Err(error),
        }
    }

    /// `ended` is awaited before `run` returns.
    pub async fn complete(
        &self,
        source_gone: bool,
        ended: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let _running = self.stop().await;
        if !source_gone {
            retry::patiently(|| self.feed.free_source()).await?;
        }
        retry::patiently(|| self.feed.end(true)).await?;
        ended.await
    }

    /// Like [`Self::complete`], but a target that is gone does not keep the workflow from ending.
    pub async fn abort(
        &self,
        keep_data: bool,
        ended: impl Future<Output = Result<()>>,
    ) -> Result<Aborted> {
        let _running = self.stop().await;
        retry::patiently(|| self.feed.free_source()).await?;
        let mut aborted = Aborted::default();
        match self.feed.created().await {
            Err(error) if error.is_transient() => aborted.target_error = Some(error),
            _ => aborted.kept = retry::patiently(|| self.feed.end(keep_data)).await?,
        }
        ended.await.map(|()| aborted)
    }

    async fn stop(&self) -> MutexGuard<'_, ()> {
        let stop = async { self.is_ending.send_replace(true) };
        tokio::join!(biased; self.running.lock(), stop).0
    }
}
