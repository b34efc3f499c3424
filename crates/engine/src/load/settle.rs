//! Makes chunks that were read at different times show one instant.
//!
//! A row that changed during the copy may be in the table once, twice or not at all; every other
//! row is right. So the keys that the backlog names are deleted and read again. If they are too
//! many for one short snapshot, they are read at leisure, and the next round mends what changed
//! meanwhile.

use foldhash::{HashMap, HashSet};
use segue_core::{Error, Event, Key, Part, Position, Reader, Result, Row, TableId, Writer};

use super::chunks::{cannot_copy, destination, replace_rows};
use crate::failpoint;
use crate::pair::Pair;
use crate::state::{Record, TableLoad};
use crate::stream::{BacklogReader, Link};
use crate::term::Term;

const MOST_KEY_BYTES: u64 = 24 << 20;
const OVERHEAD_BYTES_PER_KEY: u64 = 48;

#[derive(Default)]
struct Touched {
    truncated: bool,
    keys: HashSet<Key>,
}

pub async fn settle(term: &Term, pairs: &mut [Pair], link: &Link) -> Result<()> {
    let unsettled = pairs.iter_mut().filter(|pair| pair.record.settled_at().is_none());
    let mut round = Round {
        term,
        tables: unsettled.map(|pair| (pair.id(), pair)).collect(),
        touched: HashMap::default(),
        key_bytes: 0,
        writer: term.to.writer().await?,
    };
    if !round.tables.is_empty() {
        term.workflow.activity.begin("reading again the rows that changed during the copy");
        while !round.run(link).await? {}
    }
    Ok(())
}

struct Round<'a> {
    term: &'a Term,
    tables: HashMap<TableId, &'a mut Pair>,
    touched: HashMap<TableId, Touched>,
    key_bytes: u64,
    writer: Box<dyn Writer>,
}

fn since(pair: &Pair) -> Position {
    if let TableLoad::Copying { since, .. } = pair.record.load { since } else { Position(u64::MAX) }
}

impl Round<'_> {
    /// Returns whether the tables have settled.
    async fn run(&mut self, link: &Link) -> Result<bool> {
        let (snapshot, end) = link.align().await?.resume();
        let mut snapshot = Some(snapshot);
        let most_key_bytes = MOST_KEY_BYTES.min(self.term.workflow.tuning.chunk_bytes);
        let start = self.tables.values().map(|pair| since(pair)).min().unwrap_or(end);
        let mut backlog = BacklogReader::open(&self.term.to, start).await?;
        let mut transaction = start;
        'backlog: while let Some(block) = backlog.next().await? {
            for event in block.events() {
                match event {
                    Event::Begin { position, .. } if position >= end => break 'backlog,
                    Event::Begin { position, .. } => transaction = position,
                    _ => self.note(event, transaction).await?,
                }
                if self.key_bytes > most_key_bytes {
                    snapshot = None;
                    self.reread_at_leisure(transaction).await?;
                }
            }
        }
        let Some(snapshot) = snapshot else {
            self.reread_at_leisure(end).await?;
            return Ok(false);
        };
        for (id, pair) in &mut self.tables {
            let touched = self.touched.remove(id).unwrap_or_default();
            reread(self.term, &*snapshot, &mut *self.writer, pair, touched).await?;
            // Filling the real table from a staging table is slow, and needs no snapshot.
            if !matches!(pair.record.load, TableLoad::Copying { staged: true, .. }) {
                finish_table(self.term, &mut *self.writer, pair, end).await?;
            } else {
                self.writer.commit().await?;
            }
        }
        drop(snapshot);
        for pair in self.tables.values_mut().filter(|pair| pair.record.settled_at().is_none()) {
            finish_table(self.term, &mut *self.writer, pair, end).await?;
        }
        Ok(true)
    }

    async fn note(&mut self, event: Event<'_>, transaction: Position) -> Result<()> {
        let pair = event.table().and_then(|id| self.tables.get_mut(&id));
        let Some(pair) = pair.filter(|pair| transaction >= since(pair)) else { return Ok(()) };
        let touched = self.touched.entry(pair.id()).or_default();
        let mut add = |key: Row<'_>| {
            if !touched.keys.contains(key.0) {
                touched.keys.insert(key.0.into());
                self.key_bytes += key.0.len() as u64 + OVERHEAD_BYTES_PER_KEY;
            }
        };
        match event {
            Event::Insert { key, .. } | Event::Delete { key, .. } => add(key),
            Event::Update { old_key, key, .. } => [old_key, key].into_iter().for_each(add),
            Event::Truncate { .. } => *touched = Touched { truncated: true, ..Touched::default() },
            Event::Begin { .. } => {}
            Event::Reshaped { .. } => {
                pair.record.mark_for_copy(&mut *self.writer);
                self.writer.commit().await?;
                let name = &pair.from.name;
                return Err(Error::transient(format!(
                    "{name} was replaced, or its columns have changed"
                )));
            }
        }
        Ok(())
    }

    /// Mends all that changed before `mended`, with rows that may be newer than that.
    async fn reread_at_leisure(&mut self, mended: Position) -> Result<()> {
        let latest = self.term.from.database.latest();
        for (id, pair) in &mut self.tables {
            if let Some(touched) = self.touched.remove(id) {
                // Without it, each batch of keys would scan the table.
                self.writer.set_key_index(*id, &destination(&self.term.to, pair), true).await?;
                reread(self.term, &*latest, &mut *self.writer, pair, touched).await?;
            }
            if let TableLoad::Copying { since, .. } = &mut pair.record.load {
                *since = mended.max(*since);
            }
            pair.record.put(&mut *self.writer);
            failpoint::commit(&mut *self.writer, "settle.batch").await?;
        }
        self.key_bytes = 0;
        Ok(())
    }
}

async fn reread(
    term: &Term,
    reader: &dyn Reader,
    writer: &mut dyn Writer,
    pair: &Pair,
    touched: Touched,
) -> Result<()> {
    let into = destination(&term.to, pair);
    if touched.truncated {
        writer.delete(&into, &Part::Whole).await?;
    }
    if touched.keys.is_empty() {
        return Ok(());
    }
    let keys = Part::Keys(touched.keys.into_iter().collect());
    replace_rows(reader, writer, pair, &into, &keys).await
}

/// Commits that the table shows the instant `at`.
pub async fn finish_table(
    term: &Term,
    writer: &mut dyn Writer,
    pair: &mut Pair,
    at: Position,
) -> Result<()> {
    let filled = destination(&term.to, pair);
    if filled.name != pair.to.name {
        let promoted = writer.promote(&filled, &pair.to).await;
        promoted.map_err(|error| cannot_copy(pair, error))?;
    } else {
        writer.set_key_index(pair.id(), &filled, false).await?;
    }
    pair.record.load = TableLoad::Settled { at, analyzed: false };
    pair.record.put(writer);
    failpoint::commit(writer, "settle.table").await
}
