//! Passes a transaction's changes on, and holds back those that the log may yet undo.

use std::collections::BTreeSet;

use segue_core::{Block, BlockWriter, Boundary, Event, Position, TableId};

/// For all that is held back. Beyond it, tables are copied again if that turns out to be needed.
const MOST_HELD_BYTES: usize = 32 << 20;
const SAVEPOINT_OVERHEAD_BYTES: usize = 128;

#[derive(Default)]
pub struct Output {
    out: BlockWriter,
    /// Of the rows in `out`, which can be far larger than the log had them.
    row_bytes: usize,
    /// Until the open transaction has an event, the position of its `Begin`.
    unannounced: Option<Position>,
    /// Whether the open transaction was delivered by an earlier stream.
    is_repeat: bool,
    is_xa: bool,
    changes: Changes,
    /// From the first savepoint on, and all through an XA transaction.
    held: Option<BlockWriter>,
    /// With the number of blocks held before each.
    savepoints: Vec<(String, usize)>,
    prepared_bytes: usize,
}

/// What is known of one transaction.
#[derive(Default)]
pub struct Changes {
    touched: Vec<TableId>,
    doubted: BTreeSet<TableId>,
    blocks: Vec<Block>,
    bytes: usize,
}

impl Output {
    pub fn begin(&mut self, position: Position, is_repeat: bool) {
        (self.unannounced, self.is_repeat) = (Some(position), is_repeat);
    }

    pub fn begin_xa(&mut self) {
        (self.is_xa, self.held) = (true, Some(BlockWriter::default()));
    }

    /// Whether the open transaction has put anything out.
    pub fn has_announced(&self) -> bool {
        self.unannounced.is_none()
    }

    #[inline]
    pub fn push(&mut self, table: TableId, event: Event<'_>) {
        if let Err(place) = self.changes.touched.binary_search(&table) {
            self.changes.touched.insert(place, table);
        }
        match &mut self.held {
            Some(held) => held.push(event),
            None => self.emit(event),
        }
    }

    /// Says that the changes to `table` cannot be told, which has it copied again.
    pub fn doubt(&mut self, table: TableId, reason: impl FnOnce() -> String) {
        if self.changes.doubted.insert(table) && !self.is_repeat {
            tracing::info!("{}", reason());
            if !self.is_xa {
                self.emit(Event::Reshaped { table });
            }
        }
    }

    #[inline]
    fn emit(&mut self, event: Event<'_>) {
        if self.is_repeat {
            return;
        }
        if let Some(position) = self.unannounced.take() {
            self.out.push(Event::Begin { id: position.0, position });
        }
        if let Event::Insert { row, .. }
        | Event::Update { row, .. }
        | Event::Delete { key: row, .. } = event
        {
            self.row_bytes += row.0.len();
        }
        self.out.push(event);
    }

    /// Keeps what is held within its bound. To be called after each event of the log.
    pub fn weigh(&mut self) {
        let Some(held) = &mut self.held else { return };
        for block in held.take() {
            self.changes.bytes += block.bytes.len();
            self.changes.blocks.push(block);
        }
        if self.changes.bytes + self.prepared_bytes <= MOST_HELD_BYTES {
            return;
        }
        if self.is_xa {
            self.undo("was changed by an XA transaction too large to hold");
        } else {
            self.release();
        }
    }

    pub fn savepoint(&mut self, name: String) {
        self.held.get_or_insert_default();
        self.changes.bytes += SAVEPOINT_OVERHEAD_BYTES + name.len();
        self.savepoints.push((name, self.changes.blocks.len()));
    }

    pub fn roll_back_to(&mut self, name: &str) {
        let Some(index) = self.savepoints.iter().rposition(|(own, _)| own == name) else {
            return self.undo("was changed after a savepoint that lies too far back");
        };
        let undone = self.changes.blocks.drain(self.savepoints[index].1..);
        self.changes.bytes -= undone.map(|block| block.bytes.len()).sum::<usize>();
        self.savepoints.truncate(index + 1);
    }

    /// Takes back all changes so far, although some may have gone out.
    pub fn undo(&mut self, reason: &str) {
        self.savepoints.clear();
        (self.changes.blocks, self.changes.bytes) = (Vec::new(), 0);
        for table in std::mem::take(&mut self.changes.touched) {
            self.doubt(table, || format!("a table {reason}"));
        }
    }

    fn release(&mut self) {
        (self.held, self.changes.bytes) = (None, 0);
        self.savepoints.clear();
        for block in std::mem::take(&mut self.changes.blocks) {
            block.events().for_each(|event| self.emit(event));
        }
    }

    /// Sets the open XA transaction's changes aside, for [`Self::decide`].
    pub fn prepare(&mut self) -> Changes {
        self.prepared_bytes += self.changes.bytes;
        std::mem::take(&mut self.changes)
    }

    pub fn decide(&mut self, prepared: Changes, commits: bool) {
        self.prepared_bytes -= prepared.bytes;
        if commits {
            (self.is_xa, self.changes) = (true, prepared);
        }
    }

    /// Puts out what is still held.
    pub fn commit(&mut self) {
        let doubted = std::mem::take(&mut self.changes.doubted);
        if std::mem::take(&mut self.is_xa) {
            doubted.into_iter().for_each(|table| self.emit(Event::Reshaped { table }));
        }
        self.release();
        self.changes.touched.clear();
    }

    pub fn boundary(&mut self, boundary: Boundary) {
        self.out.boundary(boundary);
    }

    pub fn take(&mut self) -> impl Iterator<Item = Block> + use<> {
        self.row_bytes = 0;
        self.out.take()
    }

    pub fn row_bytes(&self) -> usize {
        self.row_bytes
    }
}
