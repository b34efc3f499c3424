//! Cuts blocks into batches of whole transactions, in bounded memory.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use segue_core::{Block, Boundary, Position, Result};

/// How often a position is stored when the log holds nothing for us.
pub const IDLE_COMMIT_INTERVAL: Duration = Duration::from_secs(1);

#[async_trait]
pub trait Sink: Send {
    const BATCH_BYTES: usize;
    /// The pause after each commit, for a sink that nobody is waiting on.
    const REST: Duration;

    /// Writes a piece of a transaction that is larger than a batch, and does not commit.
    async fn write_piece(&mut self, blocks: &[Block]) -> Result<()>;

    /// Writes `blocks`, and commits them and any pieces together with the position of `end`.
    async fn commit(&mut self, blocks: &[Block], end: Boundary) -> Result<()>;

    /// Called instead of `commit` when only the position has moved.
    fn idle(&mut self) {}

    /// How far commits have become durable, for a sink whose `commit` does not wait for that.
    fn confirmed(&self) -> Option<Position> {
        None
    }
}

pub struct Batcher<S> {
    sink: S,
    blocks: Vec<Block>,
    bytes: usize,
    wrote_piece: bool,
    /// The next batch must hold exactly the transactions before this.
    required_end: Option<Position>,
    /// Everything before this is in the sink.
    pub reached: Position,
    /// The position that the sink has stored.
    durable: Position,
    last_commit: Instant,
}

impl<S: Sink> Batcher<S> {
    pub fn new(sink: S, start: Position, required_end: Option<Position>) -> Self {
        Self {
            sink,
            blocks: Vec::new(),
            bytes: 0,
            wrote_piece: false,
            required_end,
            reached: start,
            durable: Position::default(),
            last_commit: Instant::now(),
        }
    }

    pub async fn push(&mut self, mut block: Block) -> Result<()> {
        if let Some(required) = self.required_end {
            let rest = block.split_before(|_, position| position >= required);
            let complete = block.end.is_some_and(|end| end.position >= required);
            self.add(block);
            if complete {
                self.required_end = None;
                self.flush().await?;
            }
            rest.into_iter().for_each(|rest| self.add(rest));
            return Ok(());
        }
        self.add(block);
        if self.bytes >= S::BATCH_BYTES {
            self.flush().await?;
        }
        if self.bytes >= S::BATCH_BYTES {
            self.sink.write_piece(&std::mem::take(&mut self.blocks)).await?;
            (self.bytes, self.wrote_piece) = (0, true);
        }
        Ok(())
    }

    pub fn durable(&self) -> Position {
        self.sink.confirmed().unwrap_or(self.durable)
    }

    pub fn is_overdue(&self) -> bool {
        self.last_commit.elapsed() >= IDLE_COMMIT_INTERVAL
    }

    fn add(&mut self, block: Block) {
        self.bytes += block.bytes.len();
        self.blocks.push(block);
    }

    /// Commits all whole transactions.
    pub async fn flush(&mut self) -> Result<()> {
        if self.required_end.is_some() {
            return Ok(());
        }
        let count = self.blocks.iter().rposition(|block| block.end.is_some()).map_or(0, |i| i + 1);
        if count == 0 && self.wrote_piece {
            return Ok(());
        }
        let whole: Vec<_> = self.blocks.drain(..count).collect();
        let bytes: usize = whole.iter().map(|block| block.bytes.len()).sum();
        self.bytes -= bytes;
        let ends = || whole.iter().rev().filter_map(|block| block.end);
        // A backlog is read from a boundary that may lie before our start.
        let position = ends().next().map_or(self.reached, |end| end.position.max(self.reached));
        let overdue = position > self.durable && self.is_overdue();
        if bytes > 0 || self.wrote_piece || overdue {
            let committed_at_micros = ends().find_map(|end| end.committed_at_micros);
            self.sink.commit(&whole, Boundary { position, committed_at_micros }).await?;
            (self.durable, self.last_commit, self.wrote_piece) = (position, Instant::now(), false);
        } else if count > 0 {
            self.sink.idle();
        }
        self.reached = position;
        Ok(())
    }
}
