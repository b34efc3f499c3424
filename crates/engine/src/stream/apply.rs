//! Folds each batch and writes it together with its position.

use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use foldhash::HashMap;
use futures_util::future::try_join_all;
use segue_core::{
    Block, Boundary, Error, Event, Position, Result, TableId, Timeline, WorkflowName, Writer,
    shell_word,
};

use super::batch::{Batcher, Sink};
use super::fold::Fold;
use super::lanes::{self, Folded, Lane};
use crate::failpoint;
use crate::pair::{CarriedChanges, Pair};
use crate::state::{self, Applied, LaneDone, Record, Share};
use crate::term::Term;

pub struct Applier {
    term: Term,
    tables: HashMap<TableId, Pair>,
    timeline: Timeline,
    /// One for each lane.
    writers: Vec<Box<dyn Writer>>,
    /// Transactions before this are in the tables.
    applied: Position,
    /// The position of the transaction being read, which may span calls.
    transaction: Position,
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
        tables: pairs.iter().map(|pair| (pair.id(), pair.clone())).collect(),
        timeline,
        writers: vec![writer],
        applied: start,
        transaction: start,
        wrote_piece: false,
        done: lanes.into_iter().flat_map(|lane| lane.shares).collect(),
    };
    Ok(Batcher::new(applier, start, required_end))
}

impl Applier {
    async fn fold<'a>(&mut self, blocks: &'a [Block]) -> Result<Vec<Folded<'a>>> {
        let mut folds = HashMap::<TableId, (&Pair, Position, Fold<'a>)>::default();
        let mut events = 0;
        for event in blocks.iter().flat_map(Block::events) {
            if let Event::Begin { position, .. } = event {
                self.transaction = position;
            }
            let Some(pair) = event.table().and_then(|id| self.tables.get(&id)) else { continue };
            let (_, first_needed, fold) = folds.entry(pair.id()).or_insert_with(|| {
                let settled_at = pair.record.settled_at().expect("every table is settled");
                (pair, settled_at.max(self.applied), Fold::default())
            });
            if self.transaction < *first_needed {
                continue;
            }
            if let Event::Reshaped { .. } = event {
                // A piece that is not committed may hold the only write lock.
                self.writers.clear();
                return Err(copy_again(&self.term, pair).await?);
            }
            fold.add(event, pair.from.is_keyed());
            events += 1;
        }
        let bytes = blocks.iter().map(|block| block.bytes.len() as u64).sum();
        self.term.workflow.activity.moved(events, bytes);
        let finish = |(id, (pair, _, fold)): (TableId, (&Pair, Position, Fold<'a>))| Folded {
            id,
            has_other_unique: pair.to.has_other_unique,
            changes: fold.finish(),
        };
        Ok(folds.into_iter().map(finish).collect())
    }

    /// Writes `blocks` and leaves the first lane uncommitted. Returns the number of lanes.
    async fn write(&mut self, blocks: &[Block], end: Option<Position>) -> Result<usize> {
        let mut folded = self.fold(blocks).await?;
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
        let (tables, name) = (&self.tables, &self.term.workflow.name);
        let write = async |(index, (lane, writer)): (usize, (Lane<'_>, &mut Box<dyn Writer>))| {
            let mut room: Vec<_> = lane.changes.iter().map(|_| CarriedChanges::default()).collect();
            let mut changes = Vec::new();
            for ((id, folded), room) in lane.changes.into_iter().zip(&mut room) {
                let pair = &tables[&id];
                let carried =
                    room.carry(pair, folded).map_err(|error| left_in_the_log(name, pair, error));
                changes.push((&pair.to, carried?));
            }
            if !changes.is_empty() {
                writer.apply(&changes).await?;
            }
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
async fn copy_again(term: &Term, pair: &Pair) -> Result<Error> {
    let mut writer = term.to.writer().await?;
    pair.record.mark_for_copy(&mut *writer);
    writer.commit().await?;
    Ok(Error::transient(format!("the columns of {} have changed", pair.from.name)))
}

/// Fixing a row does not take its earlier change out of the log.
fn left_in_the_log(workflow: &WorkflowName, pair: &Pair, mut error: Error) -> Error {
    let table = shell_word(&pair.from.name.to_string());
    error.hint.iter_mut().for_each(|hint| {
        *hint += &format!("\nonce the row is fixed: segue run {workflow} --recopy {table}");
    });
    error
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
