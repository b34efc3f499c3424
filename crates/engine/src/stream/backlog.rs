//! While tables load, changes wait in the receiving side, so that the other can drop its log.

use std::time::Duration;

use async_trait::async_trait;
use segue_core::{Backlog, Block, Boundary, Error, Frame, Position, Result, Timeline, Writer};

use super::apply::Applier;
use super::batch::{Batcher, Sink};
use crate::failpoint;
use crate::side::Side;
use crate::state::{Drained, Record};
use crate::term::Term;

pub struct Drainer {
    from: Side,
    writer: Box<dyn Writer>,
    timeline: Timeline,
}

pub async fn drainer(term: &Term, start: Position) -> Result<Batcher<Drainer>> {
    let (writer, timeline) = tokio::try_join!(term.to.writer(), term.from.database.timeline())?;
    Ok(Batcher::new(Drainer { from: term.from.clone(), writer, timeline }, start, None))
}

impl Drainer {
    async fn append(&mut self, blocks: &[Block], end: Option<Position>) -> Result<()> {
        let events = blocks.iter().map(|block| &block.bytes[..]).collect::<Vec<_>>().concat();
        let bytes = lz4_flex::compress_prepend_size(&events);
        drop(events);
        self.writer.append_frame(&Frame { bytes, end }).await
    }
}

#[async_trait]
impl Sink for Drainer {
    const BATCH_BYTES: usize = 2 << 20;
    const REST: Duration = Duration::from_millis(10);

    async fn write_piece(&mut self, blocks: &[Block]) -> Result<()> {
        self.append(blocks, None).await
    }

    async fn commit(&mut self, blocks: &[Block], end: Boundary) -> Result<()> {
        if !blocks.is_empty() {
            self.append(blocks, Some(end.position)).await?;
        }
        let checkpoint = self.from.checkpoint(&self.timeline, end.position)?;
        Drained(checkpoint).put(&mut *self.writer);
        failpoint::commit(&mut *self.writer, "backlog.append").await
    }
}

pub struct BacklogReader(Box<dyn Backlog>);

impl BacklogReader {
    /// The first blocks may hold transactions from before `start`.
    pub async fn open(side: &Side, start: Position) -> Result<Self> {
        Ok(Self(side.database.backlog(start).await?))
    }

    pub async fn next(&mut self) -> Result<Option<Block>> {
        let Some(frame) = self.0.next().await? else { return Ok(None) };
        let bytes = lz4_flex::decompress_size_prepended(&frame.bytes)
            .map_err(|error| Error::failed(format!("the backlog is damaged: {error}")))?;
        let end = frame.end.map(|position| Boundary { position, committed_at_micros: None });
        Ok(Some(Block { bytes: bytes.into(), end }))
    }
}

/// Applies the backlog to its end, or at least up to `enough`. Returns the bytes that it read.
pub async fn replay(to: &Side, applier: &mut Batcher<Applier>, enough: Position) -> Result<usize> {
    let mut backlog = BacklogReader::open(to, applier.reached).await?;
    let mut bytes = 0;
    while let Some(block) = backlog.next().await? {
        bytes += block.bytes.len();
        let last = block.end.is_some_and(|end| end.position >= enough);
        applier.push(block).await?;
        if last {
            break;
        }
    }
    applier.flush().await?;
    Ok(bytes)
}
