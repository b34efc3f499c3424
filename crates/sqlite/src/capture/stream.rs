//! Polls the log.
//!
//! Each entry counts as a transaction, so the engine can cut wherever a snapshot ends. Blocks end
//! only where the log once did, since nothing else shows where the application committed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rusqlite::Connection;
use segue_core::{
    Block, BlockWriter, Boundary, Changes, Error, Event, Position, Result, Table, TableId,
};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::decode::{Buffers, Decoder, ID, TAG};
use super::layout::break_tag;
use super::publish::{Coverage, survey};
use crate::Sqlite;
use crate::catalog::schema_version;
use crate::error::Outcome;

const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// An idle stream reports its position this often.
const HEARTBEAT: Duration = Duration::from_millis(500);
const BLOCK_BYTES: usize = 1 << 20;
const ENTRIES_PER_BLOCK: u64 = 20_000;

/// Reading makes a new one, so a read that is cancelled loses nothing.
#[derive(Clone)]
pub struct Cursor {
    tables: Arc<Vec<(TableId, Table)>>,
    /// The version of the schema for which `decoders` were made.
    version: Option<i64>,
    /// By the tag of the entries that they read.
    decoders: Arc<HashMap<i64, Decoder>>,
    /// The tables by the tag of their breaks.
    breaks: Arc<HashMap<i64, TableId>>,
    position: Position,
    /// The next place that is known to lie between the application's transactions.
    goal: Position,
}

impl Cursor {
    pub fn new(position: Position, tables: &[(TableId, Table)]) -> Self {
        let breaks = tables.iter().map(|(id, table)| (break_tag(&table.name.name), *id));
        Self {
            tables: Arc::new(tables.to_vec()),
            version: None,
            decoders: Arc::default(),
            breaks: Arc::new(breaks.collect()),
            position,
            goal: position,
        }
    }

    /// Fails unless the log can be read from here, and covers every table.
    pub fn validate(&mut self, connection: &Connection, database: &Sqlite) -> Outcome<Position> {
        let (role, helpers) = (database.role, &*database.helpers);
        let version = Some(schema_version(connection)?);
        if version != self.version {
            let names = self.tables.iter().map(|(_, table)| table.name.clone()).collect();
            let covered: HashMap<_, _> = (survey(connection, helpers, &names)?.into_iter())
                .filter(|(_, coverage)| *coverage == Coverage::Complete)
                .map(|(layout, _)| (layout.relation.table_name(), layout))
                .collect();
            let decoder = |(id, table): &(TableId, Table)| {
                let layout = covered.get(&table.name);
                let found =
                    layout.and_then(|it| Some((it.tag(), Decoder::new(*id, table, it, helpers)?)));
                let name = &table.name;
                found.ok_or_else(|| Error::transient(format!("{name} on the {role} has changed")))
            };
            self.decoders = Arc::new(self.tables.iter().map(decoder).collect::<Result<_>>()?);
            self.version = version;
        }
        let end = super::end(connection, helpers)?;
        if end < self.position.max(self.goal) {
            return Err(Error::failed(format!(
                "the {role} has lost changes that were streamed: it was restored, or {} was emptied",
                helpers.log
            ))
            .into());
        }
        Ok(end)
    }

    fn read(mut self, connection: &Connection, database: &Sqlite) -> Outcome<(Self, Block)> {
        let end = self.validate(connection, database)?;
        if self.position == self.goal {
            self.goal = end;
        }
        let (mut block, mut buffers, mut bytes) = (BlockWriter::default(), Buffers::default(), 0);
        let sql = format!("SELECT * FROM {} WHERE id >= ?1 ORDER BY id", database.helpers.log);
        let mut scan = connection.prepare_cached(&sql)?;
        let mut entries = scan.query([self.position.0])?;
        let stop = self.goal.min(Position(self.position.0 + ENTRIES_PER_BLOCK));
        while self.position < stop
            && bytes < BLOCK_BYTES
            && let Some(entry) = entries.next()?
        {
            let (id, tag): (u64, i64) = (entry.get(ID)?, entry.get(TAG)?);
            let begin = |id| Event::Begin { id, position: Position(id) };
            if id > self.position.0 {
                // Somebody has deleted entries, which may have been any table's.
                self.position = self.goal.min(Position(id));
                block.push(begin(self.position.0 - 1));
                self.tables
                    .iter()
                    .for_each(|(table, _)| block.push(Event::Reshaped { table: *table }));
                break;
            }
            let events = match self.decoders.get(&tag) {
                Some(decoder) => decoder.decode(connection, entry, &mut buffers)?,
                None => {
                    [self.breaks.get(&tag).map(|table| Event::Reshaped { table: *table }), None]
                }
            };
            if events != [None, None] {
                block.push(begin(id));
                events.into_iter().flatten().for_each(|event| block.push(event));
                bytes += buffers.row_bytes();
            }
            self.position = Position(id + 1);
        }
        if self.position == self.goal {
            block.boundary(Boundary { position: self.goal, committed_at_micros: None });
        }
        let block = block.take().next().unwrap_or(Block { bytes: Default::default(), end: None });
        Ok((self, block))
    }
}

pub struct Stream {
    database: Sqlite,
    cursor: Cursor,
    marks: watch::Receiver<()>,
    /// When a block is due even if the log has not grown.
    due: Instant,
    _pruning: JoinSet<()>,
}

impl Stream {
    pub fn new(database: Sqlite, cursor: Cursor, pruning: JoinSet<()>) -> Self {
        let marks = database.marks.subscribe();
        Self { database, cursor, marks, due: Instant::now(), _pruning: pruning }
    }
}

#[async_trait]
impl Changes for Stream {
    async fn next(&mut self) -> Result<Block> {
        loop {
            if self.marks.borrow_and_update().has_changed() {
                self.due = Instant::now();
            }
            let (cursor, before) = (self.cursor.clone(), self.cursor.position);
            let (cursor, block) = self.database.query(|c, this| cursor.read(c, this)).await?;
            self.cursor = cursor;
            if self.cursor.position > before || Instant::now() >= self.due {
                self.due = Instant::now() + HEARTBEAT;
                return Ok(block);
            }
            if tokio::time::timeout(POLL_INTERVAL, self.marks.changed()).await.is_ok() {
                self.due = Instant::now();
            }
        }
    }

    fn is_behind(&self) -> bool {
        self.cursor.position < self.cursor.goal
    }
}
