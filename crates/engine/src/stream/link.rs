//! What others can ask of a running stream.

use std::sync::Arc;

use segue_core::{Error, Position, Result, Snapshot};
use tokio::sync::{mpsc, oneshot, watch};

use crate::side::Side;
use crate::via::Appliers;

/// A snapshot that holds exactly the transactions before `position`, as does the sink, which waits
/// until this is dropped or resumed.
pub struct Alignment {
    pub snapshot: Arc<dyn Snapshot>,
    pub position: Position,
    _resume: oneshot::Sender<()>,
}

impl Alignment {
    /// Also returns what tells the sink to go on.
    pub(super) fn new(
        snapshot: Arc<dyn Snapshot>,
        position: Position,
    ) -> (Self, oneshot::Receiver<()>) {
        let (_resume, resumed) = oneshot::channel();
        (Self { snapshot, position, _resume }, resumed)
    }

    pub fn resume(self) -> (Arc<dyn Snapshot>, Position) {
        (self.snapshot, self.position)
    }
}

pub type Reply = oneshot::Sender<Alignment>;

/// How others reach a running stream. Its methods fail, transiently, once the stream has ended.
#[derive(Clone)]
pub struct Link {
    from: Side,
    reached: watch::Receiver<Position>,
    requests: mpsc::Sender<Reply>,
    /// Set if the sink is a topic, and holds nothing for good until they have applied it.
    appliers: Option<Arc<Appliers>>,
}

pub fn ended() -> Error {
    Error::transient("the change stream was interrupted")
}

impl Link {
    pub(super) fn new(
        from: &Side,
        reached: watch::Receiver<Position>,
        requests: mpsc::Sender<Reply>,
    ) -> Self {
        Self { from: from.clone(), reached, requests, appliers: None }
    }

    pub fn through(self, appliers: Arc<Appliers>) -> Self {
        Self { appliers: Some(appliers), ..self }
    }

    pub fn appliers(&self) -> Option<&Appliers> {
        self.appliers.as_deref()
    }

    pub fn reached(&self) -> Position {
        self.appliers().and_then(Appliers::behind).unwrap_or_else(|| *self.reached.borrow())
    }

    pub fn is_running(&self) -> bool {
        self.reached.has_changed().is_ok()
    }

    /// Waits until the sink holds all that was committed before the call.
    pub async fn catch_up(&self) -> Result<Position> {
        let mark = self.from.capture()?.mark().await?;
        let mut reached = self.reached.clone();
        let position =
            *reached.wait_for(|position| *position >= mark).await.map_err(|_| ended())?;
        self.await_appliers().await.map(|()| position)
    }

    pub async fn align(&self) -> Result<Alignment> {
        let align = async {
            // The snapshot would otherwise be held for as long as the sink is behind.
            self.catch_up().await?;
            let (reply, alignment) = oneshot::channel();
            self.requests.send(reply).await.map_err(|_| ended())?;
            let alignment = alignment.await.map_err(|_| ended())?;
            self.await_appliers().await.map(|()| alignment)
        };
        tokio::select! {
            alignment = align => alignment,
            Some(error) = self.absence_of_appliers() => Err(error),
        }
    }

    /// Returns once there has been no applier for a while, or at once if none is needed.
    async fn absence_of_appliers(&self) -> Option<Error> {
        Some(self.appliers()?.absence().await)
    }

    async fn await_appliers(&self) -> Result<()> {
        let Some(appliers) = self.appliers() else { return Ok(()) };
        let mut reached = self.reached.clone();
        tokio::select! {
            result = appliers.catch_up() => result,
            () = async { while reached.changed().await.is_ok() {} } => Err(ended()),
        }
    }
}
