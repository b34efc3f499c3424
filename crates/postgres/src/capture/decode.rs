//! From `pgoutput` messages to Segue's events.

use foldhash::HashMap;
use segue_core::{Block, BlockWriter, Boundary, Cell, Event, Position, Row, Table, TableId};
use segue_wire::Malformed;
use segue_wire::pgoutput::{self, Message, RelationColumn, Tuples};

use crate::catalog::relation;

struct Followed {
    id: TableId,
    table: Table,
    /// `None` while the stream describes the table in a way that we cannot use.
    layout: Option<Layout>,
}

/// Where the stream has the columns that we need.
struct Layout {
    width: usize,
    written: Vec<usize>,
    /// The key, or all written columns.
    identity: Vec<usize>,
}

pub struct Decoder {
    followed: HashMap<u32, Followed>,
    out: BlockWriter,
    reached: Position,
    in_transaction: bool,
    is_repeat: bool,
    /// Transactions begun since the caller last cleared this.
    pub begun: Vec<u32>,
    tuples: Tuples<'static>,
    packed: [Vec<u8>; 3],
}

impl Decoder {
    pub fn new(start: Position, tables: &[(TableId, Table)]) -> Self {
        let follow = |(id, table): &(TableId, Table)| {
            (relation(table).id, Followed { id: *id, table: table.clone(), layout: None })
        };
        Self {
            followed: tables.iter().map(follow).collect(),
            out: BlockWriter::default(),
            reached: start,
            in_transaction: false,
            is_repeat: false,
            begun: Vec::new(),
            tuples: Tuples::default(),
            packed: Default::default(),
        }
    }

    pub fn reached(&self) -> Position {
        self.reached
    }

    pub fn take(&mut self) -> impl Iterator<Item = Block> + use<> {
        self.packed.iter_mut().for_each(|buffer| *buffer = Vec::new());
        self.out.take()
    }

    pub fn feed(&mut self, data: &[u8]) -> Result<(), Malformed> {
        let mut tuples = std::mem::take(&mut self.tuples).recycle();
        let message = pgoutput::parse(data, &mut tuples)?;
        self.handle(message, &mut tuples)?;
        self.tuples = tuples.recycle();
        Ok(())
    }

    /// Notes that the server has sent all transactions before `position`.
    pub fn pass(&mut self, position: Position) {
        if !self.in_transaction && position > self.reached {
            self.reach(position, None);
        }
    }

    fn reach(&mut self, position: Position, committed_at_micros: Option<i64>) {
        self.reached = position;
        self.out.boundary(Boundary { position, committed_at_micros });
    }

    fn handle(&mut self, message: Message<'_>, tuples: &mut Tuples<'_>) -> Result<(), Malformed> {
        match message {
            // Reading in bulk begins before our start, and may end after the stream's.
            Message::Begin { commit, .. } if commit < self.reached => self.is_repeat = true,
            Message::Commit { .. } if self.is_repeat => self.is_repeat = false,
            Message::Begin { commit, xid } => {
                self.in_transaction = true;
                self.begun.push(xid);
                self.out.push(Event::Begin { id: xid.into(), position: commit });
            }
            Message::Commit { end, unix_micros } => {
                self.in_transaction = false;
                self.reach(end, Some(unix_micros));
            }
            Message::Relation { id, columns } => {
                if let Some(followed) = self.followed.get_mut(&id) {
                    followed.layout = Layout::new(&followed.table, &columns);
                }
            }
            _ if self.is_repeat => {}
            Message::Insert { relation } => self.change(relation, Kind::Insert, tuples)?,
            Message::Update { relation, has_old } => {
                self.change(relation, Kind::Update { has_old }, tuples)?;
            }
            Message::Delete { relation } => self.change(relation, Kind::Delete, tuples)?,
            Message::Truncate { relations } => {
                for followed in relations.iter().filter_map(|id| self.followed.get(id)) {
                    self.out.push(Event::Truncate { table: followed.id });
                }
            }
            Message::Annotation => {}
        }
        Ok(())
    }

    fn change(&mut self, id: u32, kind: Kind, tuples: &mut Tuples<'_>) -> Result<(), Malformed> {
        let Some(followed) = self.followed.get(&id) else { return Ok(()) };
        let (table, keyed) = (followed.id, followed.table.is_keyed());
        let Some(layout) = &followed.layout else {
            self.out.push(Event::Reshaped { table });
            return Ok(());
        };
        let Tuples { old, new } = tuples;
        let has_old = matches!(kind, Kind::Delete | Kind::Update { has_old: true });
        let has_new = kind != Kind::Delete;
        if (has_old && old.len() != layout.width) || (has_new && new.len() != layout.width) {
            return Err(Malformed);
        }
        if has_old && has_new {
            // An identity that is stored out of line is spelled out in the old tuple alone.
            for &index in &layout.identity {
                if new[index] == Cell::Unchanged {
                    new[index] = old[index];
                }
            }
        }
        let [old_key, key, row] = &mut self.packed;
        let old_key = pack(old_key, old, if has_old { &layout.identity } else { &[] });
        let key = pack(key, new, if has_new && keyed { &layout.identity } else { &[] });
        let row = pack(row, new, if has_new { &layout.written } else { &[] });
        match kind {
            Kind::Delete => self.out.push(Event::Delete { table, key: old_key }),
            Kind::Insert if row.is_complete() => self.out.push(Event::Insert { table, key, row }),
            Kind::Update { .. } if keyed && key.is_complete() => {
                let old_key = if has_old { old_key } else { key };
                self.out.push(Event::Update { table, old_key, key, row });
            }
            Kind::Update { has_old: true } if !keyed && row.is_complete() => {
                self.out.push(Event::Delete { table, key: old_key });
                self.out.push(Event::Insert { table, key, row });
            }
            // Old minor versions leave out a key that is stored out of line.
            _ => self.out.push(Event::Reshaped { table }),
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Insert,
    Update { has_old: bool },
    Delete,
}

fn pack<'a>(buffer: &'a mut Vec<u8>, cells: &[Cell<'_>], columns: &[usize]) -> Row<'a> {
    buffer.clear();
    columns.iter().for_each(|&index| cells[index].write(buffer));
    Row(buffer)
}

impl Layout {
    fn new(table: &Table, columns: &[RelationColumn<'_>]) -> Option<Self> {
        let attributes = &relation(table).attributes;
        let known = |column: &RelationColumn<'_>| {
            attributes.iter().any(|attribute| {
                attribute.name.as_bytes() == column.name
                    && (attribute.type_id, attribute.type_modifier)
                        == (column.type_id, column.type_modifier)
            })
        };
        let place = |name: &str| columns.iter().position(|column| column.name == name.as_bytes());
        let written = table.written_columns().map(place).collect::<Option<_>>()?;
        let identity: Vec<_> =
            table.identity_columns().into_iter().map(place).collect::<Option<_>>()?;
        (columns.iter().all(known) && identity.iter().all(|&index| columns[index].in_identity))
            .then_some(Self { width: columns.len(), written, identity })
    }
}
