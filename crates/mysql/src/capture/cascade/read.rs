//! Turns the notes of a cascade into changes.
//!
//! A parent's trigger runs before its row changes. The notes therefore hold only if that row comes
//! next in the log, which it does not after `IGNORE` has skipped it.

use std::collections::BTreeMap;
use std::sync::Arc;

use segue_core::{Cell, Row};
use segue_wire::Malformed;
use segue_wire::binlog::{Field, Image, Operation};

use super::note::{self, LABEL_CELLS, Label};
use crate::capture::columns::Column;
use crate::capture::followed::{Age, Buffers, Cells, Followed};
use crate::capture::output::Output;
use crate::helpers::Helpers;

const MOST_SHARED_BYTES: usize = 32 << 20;
const OVERHEAD_BYTES_PER_ROW: usize = 256;

pub struct Cascades {
    helpers: Arc<Helpers>,
    open: Option<Cascade>,
}

struct Cascade {
    parent: String,
    operation: Operation,
    /// Indexes of the followed tables.
    reach: Vec<usize>,
    has_rows: bool,
    is_unsure: bool,
    /// Rows that several steps may hit, by table and old image.
    shared: BTreeMap<(usize, Vec<u8>), Hit>,
    shared_bytes: usize,
}

struct Hit {
    first_step: usize,
    last_step: usize,
    /// More than one only in a table without a key.
    copies: usize,
    /// The columns by which it was hit.
    key: Vec<usize>,
    /// `None` if it is deleted. Cells that stay are unchanged here.
    new: Option<Vec<u8>>,
}

impl Cascades {
    pub fn new(helpers: Arc<Helpers>) -> Self {
        Self { helpers, open: None }
    }

    /// Whether a table of notes is this workflow's.
    pub fn owns(&self, notes: &str) -> bool {
        self.helpers.kind_of(notes).is_some()
    }

    pub fn read(
        &mut self,
        image: &Image<'_>,
        followed: &[Followed],
        buffers: &mut Buffers,
        out: &mut Output,
    ) {
        let (kind, cells) = match image.get(1) {
            Some(Field::Value([kind, rest @ ..])) => (*kind, note::cells(rest)),
            _ => (note::UNSURE, None),
        };
        if kind == note::PASSING {
            return;
        }
        if matches!(kind, note::PARENT_DELETED | note::PARENT_UPDATED | note::NO_CASCADE) {
            self.conclude(None, followed, buffers, out);
            self.open = cells.and_then(|cells| Cascade::new(kind, &cells, followed));
        } else if let Some(cascade) = &mut self.open {
            let added = cells.and_then(|cells| cascade.add(kind, &cells, followed, buffers, out));
            (cascade.has_rows, cascade.is_unsure) = (true, cascade.is_unsure || added.is_none());
        } else {
            followed.iter().for_each(|table| table.doubt(out, "a cascade could not be noted"));
        }
    }

    /// Ends the open cascade, given the table and operation of the row that follows its notes.
    #[inline]
    pub fn conclude(
        &mut self,
        next: Option<(&[u8], Operation)>,
        followed: &[Followed],
        buffers: &mut Buffers,
        out: &mut Output,
    ) {
        let Some(cascade) = self.open.take().filter(|cascade| cascade.has_rows) else { return };
        let has_happened = next.is_some_and(|(table, operation)| {
            table.eq_ignore_ascii_case(cascade.parent.as_bytes()) && operation == cascade.operation
        });
        if cascade.is_unsure || !has_happened {
            let reason = format!("the effect of a cascade from {} is not certain", cascade.parent);
            return cascade.reach.iter().for_each(|index| followed[*index].doubt(out, &reason));
        }
        for ((index, old), hit) in &cascade.shared {
            let old: Vec<_> = Row(old).cells().collect();
            let new: Option<Vec<_>> = hit.new.as_ref().map(|new| Row(new).cells().collect());
            (0..hit.copies)
                .for_each(|_| emit(&followed[*index], &old, new.as_deref(), buffers, out));
        }
    }
}

impl Cascade {
    fn new(kind: u8, cells: &[Cell<'_>], followed: &[Followed]) -> Option<Self> {
        let (parent, reach) = cells.split_first()?;
        let index =
            |name: &Cell<'_>| followed.iter().position(|it| Some(&*it.name) == note::text(*name));
        Some(Self {
            parent: note::text(*parent)?.to_owned(),
            operation: note::operation(kind),
            reach: reach.iter().filter_map(index).collect(),
            has_rows: false,
            is_unsure: false,
            shared: BTreeMap::new(),
            shared_bytes: 0,
        })
    }

    /// `None` if what becomes of the row is not certain.
    fn add(
        &mut self,
        kind: u8,
        cells: &[Cell<'_>],
        followed: &[Followed],
        buffers: &mut Buffers,
        out: &mut Output,
    ) -> Option<()> {
        let label = Label::read(cells).filter(|_| !self.is_unsure)?;
        let Some(&index) = self.reach.iter().find(|it| followed[**it].name == label.table) else {
            return Some(());
        };
        let table = Some(&followed[index]).filter(|table| table.digest == label.digest)?;
        let (old, values) = cells[LABEL_CELLS..].split_at_checked(table.columns.len())?;
        let mut new = None;
        if note::operation(kind) == Operation::Update {
            // What a generated column becomes is known to the server alone.
            if table.needs_generated() || values.len() != label.key.len() {
                return None;
            }
            let cells = new.insert(vec![Cell::Unchanged; old.len()]);
            for (place, value) in label.key.iter().zip(values) {
                *cells.get_mut(*place)? = *value;
            }
        }
        let Some(step) = label.shared_step else {
            emit(table, old, new.as_deref(), buffers, out);
            return Some(());
        };
        let (old, new) = (Row::pack(old.iter().copied()), new.map(Row::pack));
        self.shared_bytes += old.len() + new.as_ref().map_or(0, Vec::len) + OVERHEAD_BYTES_PER_ROW;
        let hit = Hit {
            first_step: step,
            last_step: step,
            copies: 0,
            key: label.key.clone(),
            new: new.clone(),
        };
        self.shared.entry((index, old)).or_insert(hit).again(step, label.key, new)?;
        (self.shared_bytes <= MOST_SHARED_BYTES).then_some(())
    }
}

impl Hit {
    /// Hits by the same column compete, so their outcome depends on an order that is not known.
    fn again(&mut self, step: usize, key: Vec<usize>, new: Option<Vec<u8>>) -> Option<()> {
        self.copies += usize::from(step == self.first_step);
        if std::mem::replace(&mut self.last_step, step) == step {
            return Some(());
        }
        if new != self.new && key.iter().any(|column| self.key.contains(column)) {
            return None;
        }
        self.key.extend(key);
        self.new = new.zip(self.new.take()).map(|(new, own)| Row(&new).over(Row(&own)));
        Some(())
    }
}

fn emit(
    table: &Followed,
    old: &[Cell<'_>],
    new: Option<&[Cell<'_>]>,
    buffers: &mut Buffers,
    out: &mut Output,
) {
    let operation = if new.is_some() { Operation::Update } else { Operation::Delete };
    let cells = Noted { columns: &table.columns, old, new: new.unwrap_or_default() };
    table.change(operation, &cells, buffers, out);
}

struct Noted<'a> {
    columns: &'a [Column],
    old: &'a [Cell<'a>],
    new: &'a [Cell<'a>],
}

impl Cells for Noted<'_> {
    fn write(&self, age: Age, column: usize, row: &mut Vec<u8>) -> Result<bool, Malformed> {
        let new = self.new.get(column).filter(|new| age == Age::New && **new != Cell::Unchanged);
        let cell = *new.unwrap_or(&self.old[column]);
        note::write(&self.columns[column], cell, row).map(|()| true)
    }
}
