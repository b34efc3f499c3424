//! Folds each batch and writes it together with its position.

use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::try_join_all;
use segue_core::{Block, Boundary, Error, Position, Result, TableId, Timeline, Writer};

use super::batch::{Batcher, Sink};
use super::lanes::{self, Lane};
use super::tables::Tables;
use crate::failpoint;
use crate::pair::Pair;
use crate::state::{self, Applied, LaneDone, Record, Share};
use crate::term::Term;

pub struct Applier {
    term: Term,
    tables: Tables,
    timeline: Timeline,
    /// One for each lane.
    writers: Vec<Box<dyn Writer>>,
    /// Transactions before this are in the tables.
    applied: Position,
    wrote_piece: bool,
    /// What lanes committed of the next batch, in an earlier term.
    done: Vec<(TableId, Share)>,
}

/// An applier for the changes from `start` on. Every table must be settled.
pub async fn applier(term: &Term, pairs: &[Pair], start: Position) -> Result<Batcher<Applier>> {
    let (writer, timeline, mut lanes) = tokio::try_join!(
        term.to.writer(),
        term.from.database.timeline(),
        state::all::<LaneDone>(&*term.to.database)
    )?;
    lanes.retain(|lane| lane.end > start);
    let required_end = lanes.first().map(|lane| lane.end);
    let applier = Applier {
        term: term.clone(),
        tables: Tables::new(&term.workflow, pairs, start),
        timeline,
        writers: vec![writer],
        applied: start,
        wrote_piece: false,
        done: lanes.into_iter().flat_map(|lane| lane.shares).collect(),
    };
    Ok(Batcher::new(applier, start, required_end))
}

impl Applier {
    /// Writes `blocks` and leaves the first lane uncommitted. Returns the number of lanes.
    async fn write(&mut self, blocks: &[Block], end: Option<Position>) -> Result<usize> {
        let mut folded = match self.tables.fold(blocks, self.applied) {
            Ok(folded) => folded,
            Err(pair) => {
                // A piece that is not committed may hold the only write lock.
                self.writers.clear();
                return Err(copy_again(&self.term, pair).await?);
            }
        };
        let resumed = !self.done.is_empty();
        lanes::leave_out(&mut folded, &std::mem::take(&mut self.done));
        // A share can be named only in a batch that can be folded again from the stored position.
        let nameable = end.is_some() && !self.wrote_piece && !resumed;
        let divisible = nameable
            && !self.term.has_readers.load(Ordering::SeqCst)
            && self.term.to.database.writes_side_by_side();
        let lanes =
            lanes::divide(folded, if divisible { self.term.workflow.tuning.jobs } else { 1 });
        let count = lanes.len();
        while self.writers.len() < count {
            self.writers.push(self.term.to.writer().await?);
        }
        let tables = &self.tables;
        let write = async |(index, (lane, writer)): (usize, (Lane<'_>, &mut Box<dyn Writer>))| {
            tables.write(&mut **writer, lane.changes).await?;
            let Some(end) = end.filter(|_| index > 0) else { return Ok(()) };
            LaneDone { lane: index, end, shares: lane.shares }.put(&mut **writer);
            // The first lane's transaction is open meanwhile, so a crash that undid this would end it.
            writer.defer_durability();
            failpoint::commit(&mut **writer, "apply.lane").await
        };
        try_join_all(lanes.into_iter().zip(&mut self.writers).enumerate().map(write)).await?;
        Ok(count + usize::from(resumed))
    }
}

/// The stream cannot be read for this table, so it must be copied again once both sides agree.
pub async fn copy_again(term: &Term, pair: &Pair) -> Result<Error> {
    let mut writer = term.to.writer().await?;
    pair.record.mark_for_copy(&mut *writer);
    writer.commit().await?;
    Ok(Error::transient(format!("{} was replaced, or its columns have changed", pair.from.name)))
}

#[async_trait]
impl Sink for Applier {
    const BATCH_BYTES: usize = 16 << 20;
    const REST: Duration = Duration::ZERO;

    async fn write_piece(&mut self, blocks: &[Block]) -> Result<()> {
        self.wrote_piece = true;
        self.write(blocks, None).await.map(drop)
    }

    async fn commit(&mut self, blocks: &[Block], end: Boundary) -> Result<()> {
        let lanes = self.write(blocks, Some(end.position)).await?;
        let writer = &mut *self.writers[0];
        if lanes > 1 {
            writer.remove(LaneDone::KIND);
        }
        let checkpoint = self.term.from.checkpoint(&self.timeline, end.position)?;
        Applied { version: self.term.fence.state.version, checkpoint }.put(writer);
        let idle = !self.wrote_piece && blocks.iter().all(|block| block.bytes.is_empty());
        let name = if idle { "apply.idle" } else { "apply.batch" };
        failpoint::commit(writer, name).await?;
        (self.applied, self.wrote_piece) = (end.position, false);
        self.term.workflow.activity.applied(end.committed_at_micros);
        Ok(())
    }

    fn idle(&mut self) {
        self.term.workflow.activity.applied(None);
    }
}
