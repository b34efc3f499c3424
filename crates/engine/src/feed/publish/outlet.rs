//! Turns the stream's events into messages, and keeps track of what each table still lacks.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use segue_core::{Block, Boundary, Error, Event, Key, Result, Row, Timeline};
use segue_envelope::{Change, Envelope, Old, Stamp};
use tokio::sync::{Mutex, MutexGuard, watch};

use super::state::{self, Step, TableState};
use crate::Activity;
use crate::feed::topic_writer::TopicWriter;
use crate::side::Side;
use crate::stream::Sink;

/// With more rows owed, sending all of a table's rows again takes less memory.
const MOST_OWED: usize = 50_000;

pub struct Published {
    pub envelope: Arc<Envelope>,
    /// Whether the stream has whole old rows where it otherwise has keys.
    pub has_old_rows: bool,
    pub state: TableState,
    pub owed: usize,
}

/// What remains to be read from the tables.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Arrears {
    pub any: bool,
    /// How often there has ceased to be any.
    pub times_cleared: u64,
}

pub struct Outlet {
    pub writer: TopicWriter,
    /// By their ids in the stream.
    pub tables: Vec<Published>,
    pub arrears: watch::Sender<Arrears>,
    /// Set during work that must not be committed if it breaks off.
    pub is_torn: bool,
}

pub fn interrupted() -> Error {
    Error::transient("publishing was interrupted")
}

impl Published {
    pub fn has_arrears(&self) -> bool {
        self.owed > 0 || !matches!(self.state.step, Step::Copied { .. })
    }
}

impl Outlet {
    pub async fn lock(outlet: &Mutex<Self>) -> Result<MutexGuard<'_, Self>> {
        Some(outlet.lock().await).filter(|outlet| !outlet.is_torn).ok_or_else(interrupted)
    }

    pub fn store(&mut self, id: usize) {
        let state = &self.tables[id].state;
        self.writer.put(&state::table_key(&state.record.name), state);
    }

    pub fn set_step(&mut self, id: usize, step: Step) {
        self.tables[id].state.step = step;
        self.store(id);
    }

    pub async fn commit(&mut self) -> Result<()> {
        self.writer.commit().await?;
        let any = self.tables.iter().any(Published::has_arrears);
        self.arrears.send_if_modified(|arrears| {
            arrears.times_cleared += u64::from(arrears.any && !any);
            std::mem::replace(&mut arrears.any, any) != any
        });
        Ok(())
    }

    fn owed_key(&self, id: usize, key: Row<'_>) -> String {
        let prefix = state::owed_prefix(&self.tables[id].state.record.name);
        format!("{prefix}{:032x}", xxhash_rust::xxh3::xxh3_128(key.0))
    }

    /// The rows are no longer owed, so the caller must send them before the next commit.
    pub fn take_owed(&mut self, id: usize) -> Result<Vec<Key>> {
        let prefix = state::owed_prefix(&self.tables[id].state.record.name);
        let names: Vec<_> = self.writer.progress.keys(&prefix).map(str::to_owned).collect();
        let mut keys = Vec::new();
        for name in &names {
            keys.extend(self.writer.progress.get::<Key>(name)?);
            self.writer.remove(name);
        }
        self.tables[id].owed = 0;
        Ok(keys)
    }

    fn owe(&mut self, id: usize, key: Row<'_>) -> Result<()> {
        let name = self.owed_key(id, key);
        if self.tables[id].state.step == Step::UNCOPIED || self.writer.progress.has(&name) {
            return Ok(());
        }
        if self.tables[id].owed >= MOST_OWED {
            self.set_step(id, Step::UNCOPIED);
            return self.take_owed(id).map(drop);
        }
        self.tables[id].owed += 1;
        self.writer.put(&name, &key.0);
        Ok(())
    }

    /// Whether consumers can tell the values that `row` lacks from its earlier messages.
    fn can_fill_in(&self, id: usize, old_key: Row<'_>, key: Row<'_>, row: Row<'_>) -> bool {
        let table = &self.tables[id];
        old_key == key
            && matches!(table.state.step, Step::Copied { .. })
            && table.envelope.has_placeholders_for(row)
            && (table.owed == 0 || !self.writer.progress.has(&self.owed_key(id, key)))
    }

    async fn write(&mut self, id: usize, event: Event<'_>, stamp: &Stamp) -> Result<()> {
        let table = &self.tables[id];
        let is_whole = table.has_old_rows || !table.envelope.table().is_keyed();
        let old = |row| if is_whole { Old::Row(row) } else { Old::Key(row) };
        let change = match event {
            _ if matches!(table.state.step, Step::Muted { .. }) => return Ok(()),
            Event::Insert { row, .. } => Change::Create(row),
            Event::Update { old_key, key, row, .. }
                if !row.is_complete() && !self.can_fill_in(id, old_key, key, row) =>
            {
                let deletion = Change::Delete(old(old_key));
                self.owe(id, key)?;
                if old_key == key {
                    return Ok(());
                }
                deletion
            }
            Event::Update { old_key, row, .. } => Change::Update { old: old(old_key), row },
            Event::Delete { key, .. } => Change::Delete(old(key)),
            Event::Truncate { .. } => return self.writer.truncate(&table.envelope, stamp).await,
            Event::Begin { .. } => return Ok(()),
            Event::Reshaped { .. } => {
                self.set_step(id, table.state.step.muted());
                return Ok(());
            }
        };
        self.writer.write(&self.tables[id].envelope, change, stamp).await
    }
}

pub struct StreamSink {
    pub outlet: Arc<Mutex<Outlet>>,
    pub source: Side,
    pub timeline: Timeline,
    pub activity: Activity,
    /// Of the last change.
    pub stamp: Stamp,
}

#[async_trait]
impl Sink for StreamSink {
    const BATCH_BYTES: usize = 4 << 20;
    const REST: Duration = Duration::ZERO;

    async fn write_piece(&mut self, blocks: &[Block]) -> Result<()> {
        let mut outlet = Outlet::lock(&self.outlet).await?;
        for block in blocks {
            let (now, mut rows) = (Stamp::of_snapshot(self.stamp.position), 0);
            let committed = block.end.and_then(|end| end.committed_at_micros);
            self.stamp.sent_at_micros = now.sent_at_micros;
            self.stamp.changed_at_micros = committed.unwrap_or(now.sent_at_micros);
            for event in block.events() {
                if let Event::Begin { id, position } = event {
                    // Rows that were read at this position come before all of its changes.
                    let (transaction, index) = (Some(id), now.index);
                    self.stamp = Stamp { transaction, position, index, ..self.stamp };
                } else if let Some(id) = event.table() {
                    (self.stamp.index, rows) = (self.stamp.index.saturating_add(1), rows + 1);
                    outlet.write(id as usize, event, &self.stamp).await?;
                }
            }
            self.activity.moved(rows, block.bytes.len() as u64);
        }
        Ok(())
    }

    async fn commit(&mut self, blocks: &[Block], end: Boundary) -> Result<()> {
        self.write_piece(blocks).await?;
        let checkpoint = self.source.checkpoint(&self.timeline, end.position)?;
        let mut outlet = Outlet::lock(&self.outlet).await?;
        outlet.writer.put(state::CHECKPOINT, &checkpoint);
        outlet.commit().await?;
        self.activity.applied(end.committed_at_micros);
        Ok(())
    }

    fn idle(&mut self) {
        self.activity.applied(None);
    }
}
