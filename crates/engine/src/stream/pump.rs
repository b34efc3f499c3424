//! Reads blocks ahead of the sink, and aligns snapshots with them on request.

use std::collections::VecDeque;
use std::sync::Arc;

use segue_core::{Block, Changes, Error, Event, Position, Result, Snapshot};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::link::{Reply, ended};
use crate::side::Side;

/// What may be decoded ahead while the sink is busy.
const QUEUE_BYTES: u32 = 16 << 20;
/// What an empty block counts for, so that their number is bounded too.
const BLOCK_OVERHEAD_BYTES: usize = 256;
/// An alignment that would have to look further ahead starts over with a new snapshot.
const LOOKAHEAD_BYTES: usize = 16 << 20;

pub enum Item {
    Block { block: Block, room: OwnedSemaphorePermit, is_behind: bool },
    Aligned(Box<dyn Snapshot>, Position, Reply),
    Failed(Error),
}

pub struct Pump {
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
    pub fn new(
        from: &Side,
        changes: Box<dyn Changes>,
        start: Position,
        items: mpsc::UnboundedSender<Item>,
    ) -> Self {
        let room = Arc::new(Semaphore::new(QUEUE_BYTES as usize));
        Self {
            from: from.clone(),
            changes,
            unread: VecDeque::new(),
            passed: Some(start),
            items,
            room,
        }
    }

    pub async fn run(mut self, mut requests: mpsc::Receiver<Reply>) {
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
