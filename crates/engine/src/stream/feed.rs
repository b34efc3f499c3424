//! Carries blocks from the capture to a sink, and aligns snapshots with them on request.

use std::collections::VecDeque;
use std::sync::Arc;

use segue_core::{
    Acknowledge, Block, Changes, Checkpoint, Error, Event, Position, Result, Snapshot,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch};
use tokio::task::JoinSet;

use super::batch::{Batcher, IDLE_COMMIT_INTERVAL, Sink};
use super::evaluate::evaluated;
use crate::pair::Pair;
use crate::side::Side;
use crate::term::Term;
use crate::via::Appliers;

/// What may be decoded ahead while the sink is busy.
const QUEUE_BYTES: u32 = 16 << 20;
/// What an empty block counts for, so that their number is bounded too.
const BLOCK_OVERHEAD_BYTES: usize = 256;
/// An alignment that would have to look further ahead starts over with a new snapshot.
const LOOKAHEAD_BYTES: usize = 16 << 20;

/// A snapshot that holds exactly the transactions before `position`, as does the sink, which waits
/// until this is dropped or resumed.
pub struct Alignment {
    pub snapshot: Arc<dyn Snapshot>,
    pub position: Position,
    _resume: oneshot::Sender<()>,
}

impl Alignment {
    pub fn resume(self) -> (Arc<dyn Snapshot>, Position) {
        (self.snapshot, self.position)
    }
}

type Reply = oneshot::Sender<Alignment>;

/// How others reach a running stream. Its methods fail, transiently, once the stream has ended.
#[derive(Clone)]
pub struct Link {
    from: Side,
    reached: watch::Receiver<Position>,
    requests: mpsc::Sender<Reply>,
    /// Set if the sink is a topic, and holds nothing for good until they have applied it.
    appliers: Option<Arc<Appliers>>,
}

fn ended() -> Error {
    Error::transient("the change stream was interrupted")
}

impl Link {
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

enum Item {
    Block { block: Block, room: OwnedSemaphorePermit, is_behind: bool },
    Aligned(Box<dyn Snapshot>, Position, Reply),
    Failed(Error),
}

/// Opens the stream at `start`. The future feeds `batcher` for as long as it is polled.
pub async fn follow<S: Sink + 'static>(
    term: &Term,
    pairs: &[Pair],
    start: &Checkpoint,
    batcher: Batcher<S>,
) -> Result<(Link, impl Future<Output = Error> + Send + use<S>)> {
    let tables: Vec<_> = pairs.iter().map(|pair| (pair.id(), pair.logged())).collect();
    let name = &term.workflow.name;
    let remedy = match term.fence.state.version {
        1 => format!("the target must be copied again: segue abort {name}, then segue move"),
        _ => format!(
            "the {} cannot catch up any more; end the workflow with complete or abort",
            term.to.role
        ),
    };
    let opened = term.from.capture()?.open(start, &tables).await;
    let (changes, acknowledge) = opened.map_err(|error| error.or_hint(remedy))?;
    Ok(carry(&term.from, evaluated(changes, &term.from, pairs), acknowledge, start, batcher))
}

/// Like [`follow`], for `changes` that are open at `start` already.
pub fn carry<S: Sink + 'static>(
    from: &Side,
    changes: Box<dyn Changes>,
    acknowledge: Acknowledge,
    start: &Checkpoint,
    mut batcher: Batcher<S>,
) -> (Link, impl Future<Output = Error> + Send + use<S>) {
    let (items, mut queue) = mpsc::unbounded_channel();
    let (requests, pending) = mpsc::channel(1);
    let (reached, watched) = watch::channel(start.position);
    let room = Arc::new(Semaphore::new(QUEUE_BYTES as usize));
    let pump = Pump {
        from: from.clone(),
        changes,
        unread: VecDeque::new(),
        passed: Some(start.position),
        items,
        room,
    };
    let mut task = JoinSet::new();
    task.spawn(pump.run(pending));

    let run = async move {
        let _task = task;
        loop {
            // Larger batches fold better, so while more is on its way it is worth waiting for.
            let mut may_wait = false;
            match tokio::time::timeout(IDLE_COMMIT_INTERVAL, queue.recv()).await {
                Ok(Some(Item::Block { block, room, is_behind })) => {
                    drop(room);
                    batcher.push(block).await?;
                    may_wait = is_behind && !batcher.is_overdue();
                }
                Ok(Some(Item::Aligned(snapshot, position, reply))) => {
                    batcher.flush().await?;
                    let (_resume, resumed) = oneshot::channel();
                    let _ = reply.send(Alignment { snapshot: snapshot.into(), position, _resume });
                    let _ = resumed.await;
                }
                Ok(Some(Item::Failed(error))) => return Err(error),
                Ok(None) => return Err(ended()),
                Err(_idle) => {}
            }
            let drained = queue.is_empty() && !may_wait;
            if drained {
                batcher.flush().await?;
            }
            reached
                .send_if_modified(|old| std::mem::replace(old, batcher.reached) != batcher.reached);
            acknowledge(batcher.durable());
            if drained && !S::REST.is_zero() {
                tokio::time::sleep(S::REST).await;
            }
        }
    };
    let link = Link { from: from.clone(), reached: watched, requests, appliers: None };
    (link, async { run.await.unwrap_or_else(|error| error) })
}

struct Pump {
    from: Side,
    changes: Box<dyn Changes>,
    /// Blocks that an alignment has looked at and not passed on.
    unread: VecDeque<Block>,
    /// Where the blocks that were passed on end, unless that is inside a transaction.
    passed: Option<Position>,
    items: mpsc::UnboundedSender<Item>,
    room: Arc<Semaphore>,
}

impl Pump {
    async fn run(mut self, mut requests: mpsc::Receiver<Reply>) {
        loop {
            let step = tokio::select! {
                biased;
                Some(reply) = requests.recv() => self.align(reply).await,
                block = self.next() => match block {
                    Ok(block) => self.pass_on(block).await,
                    Err(error) => Err(error),
                },
            };
            if let Err(error) = step {
                let _ = self.items.send(Item::Failed(error));
                return;
            }
        }
    }

    async fn next(&mut self) -> Result<Block> {
        match self.unread.pop_front() {
            Some(block) => Ok(block),
            None => self.changes.next().await,
        }
    }

    async fn pass_on(&mut self, block: Block) -> Result<()> {
        self.passed = block.end.map(|end| end.position);
        let size = (block.bytes.len() + BLOCK_OVERHEAD_BYTES).min(QUEUE_BYTES as usize);
        let room = self.room.clone().acquire_many_owned(size as u32).await.map_err(|_| ended())?;
        self.items
            .send(Item::Block { block, room, is_behind: self.changes.is_behind() })
            .map_err(|_| ended())
    }

    /// Transactions become visible in another order than they are logged, so a position alone does
    /// not describe a snapshot. All that was passed on before is visible, by the capture's contract.
    async fn align(&mut self, reply: Reply) -> Result<()> {
        while !reply.is_closed() {
            let snapshot = self.from.database.snapshot().await?;
            let mark = self.from.capture()?.mark().await?;
            let position = self.pass_on_visible(&*snapshot, mark).await?;
            if self.rest_is_invisible(&*snapshot, position, mark).await? {
                return self
                    .items
                    .send(Item::Aligned(snapshot, position, reply))
                    .map_err(|_| ended());
            }
        }
        Ok(())
    }

    /// Passes on all up to `mark` or the first transaction that `snapshot` lacks, and says where.
    async fn pass_on_visible(
        &mut self,
        snapshot: &dyn Snapshot,
        mark: Position,
    ) -> Result<Position> {
        // An idle log may never send another block.
        if let Some(passed) = self.passed.filter(|passed| *passed >= mark) {
            return Ok(passed);
        }
        loop {
            let mut block = self.next().await?;
            let rest = block.split_before(|id, _| !snapshot.contains(id));
            let end =
                block.end.map(|end| end.position).filter(|end| rest.is_some() || *end >= mark);
            rest.into_iter().for_each(|rest| self.unread.push_front(rest));
            self.pass_on(block).await?;
            if let Some(end) = end {
                return Ok(end);
            }
        }
    }

    async fn rest_is_invisible(
        &mut self,
        snapshot: &dyn Snapshot,
        mut position: Position,
        mark: Position,
    ) -> Result<bool> {
        let visible =
            |event: Event<'_>| matches!(event, Event::Begin { id, .. } if snapshot.contains(id));
        let (mut index, mut bytes) = (0, 0);
        while position < mark {
            if index == self.unread.len() {
                self.unread.push_back(self.changes.next().await?);
            }
            let block = &self.unread[index];
            (index, bytes) = (index + 1, bytes + block.bytes.len());
            if bytes > LOOKAHEAD_BYTES || block.events().any(visible) {
                return Ok(false);
            }
            position = block.end.map_or(position, |end| end.position);
        }
        Ok(true)
    }
}
