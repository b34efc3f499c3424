//! Picks each change's partition, such that changes in different partitions do not depend on each
//! other.

use foldhash::HashMap;
use segue_core::{Block, BlockWriter, Cell, Engine, Event, Kind, Position, Role, Row, TableId};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Workflow;
use crate::pair::Pair;

/// Takes the whole of a batch that cannot be divided.
pub const FIRST: usize = 0;
/// A MongoDB `_id` of this type and length is an ObjectId.
const OBJECT_ID: (u8, usize) = (7, 13);

/// What a cell of a key may add to the choice of partition. Cells that differ can still be the
/// same key, as `a` and `A` or `1.0` and `1.00` may be, and such keys must meet in one partition.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Share {
    Nothing,
    Everything,
    ObjectIds,
}

struct Route {
    /// Changes before this are in the table.
    first_needed: Position,
    /// For each cell of the key. Empty if all rows stay in one partition.
    shares: Vec<Share>,
}

pub struct Router {
    routes: HashMap<TableId, Route>,
    partitions: usize,
    /// The position of the transaction being read, which may span calls.
    transaction: Position,
}

/// The packed events for each partition.
pub struct Divided {
    pub parts: Vec<BlockWriter>,
    /// Whether they are all in [`FIRST`], and must follow and precede all others.
    pub is_alone: bool,
    pub events: u64,
}

fn shares(workflow: &Workflow, pair: &Pair) -> Vec<Share> {
    if pair.from.has_other_unique || pair.to.has_other_unique {
        return Vec::new();
    }
    let has_one_spelling = |role: Role, index: usize| {
        let table = pair.table(role);
        table.key.get(index).is_some_and(|column| {
            use Kind::{Bytes, Date, DateTime, Instant, Integer, Uuid};
            let kind = workflow.database(role).kind(table, column);
            matches!(
                kind,
                Integer { .. } | Uuid | Bytes(_) | Date(_) | DateTime { .. } | Instant { .. }
            )
        })
    };
    let share = |index: usize| {
        if workflow.source.engine() == Engine::Mongo {
            if pair.from.key[index] == "_id" { Share::ObjectIds } else { Share::Nothing }
        } else if has_one_spelling(Role::Source, index) && has_one_spelling(Role::Target, index) {
            Share::Everything
        } else {
            Share::Nothing
        }
    };
    let shares: Vec<_> = (0..pair.from.key.len()).map(share).collect();
    if shares.iter().all(|share| *share == Share::Nothing) { Vec::new() } else { shares }
}

impl Router {
    pub fn new(workflow: &Workflow, pairs: &[Pair], partitions: usize, start: Position) -> Self {
        let route = |pair: &Pair| {
            let first_needed = pair.record.settled_at().expect("every table is settled").max(start);
            (pair.id(), Route { first_needed, shares: shares(workflow, pair) })
        };
        Self { routes: pairs.iter().map(route).collect(), partitions, transaction: start }
    }

    /// Fails with a table whose changes cannot be read.
    pub fn divide(&mut self, blocks: &[Block], mut is_alone: bool) -> Result<Divided, TableId> {
        let mut needed = Vec::new();
        for event in blocks.iter().flat_map(Block::events) {
            if let Event::Begin { position, .. } = event {
                self.transaction = position;
            }
            let route = event.table().and_then(|table| self.routes.get(&table));
            let Some(route) = route.filter(|it| self.transaction >= it.first_needed) else {
                continue;
            };
            is_alone |= match event {
                Event::Reshaped { table } => return Err(table),
                Event::Truncate { .. } => !route.shares.is_empty(),
                // Only the old row has what the new one lacks.
                Event::Update { table, old_key, key, row } if old_key != key => {
                    self.place(table, old_key) != self.place(table, key) && !row.is_complete()
                }
                _ => false,
            };
            needed.push(event);
        }
        let mut parts: Vec<_> = (0..self.partitions).map(|_| BlockWriter::default()).collect();
        for &event in &needed {
            let place = |table, key| if is_alone { FIRST } else { self.place(table, key) };
            match event {
                Event::Update { table, old_key, key, row }
                    if old_key != key && place(table, old_key) != place(table, key) =>
                {
                    parts[place(table, old_key)].push(Event::Delete { table, key: old_key });
                    parts[place(table, key)].push(Event::Insert { table, key, row });
                }
                Event::Insert { table, key, .. }
                | Event::Update { table, key, .. }
                | Event::Delete { table, key } => parts[place(table, key)].push(event),
                Event::Truncate { table } => parts[place(table, Row::default())].push(event),
                Event::Begin { .. } | Event::Reshaped { .. } => {}
            }
        }
        Ok(Divided { parts, is_alone, events: needed.len() as u64 })
    }

    fn place(&self, table: TableId, key: Row<'_>) -> usize {
        let mut hash = u64::from(table);
        for (share, cell) in self.routes[&table].shares.iter().zip(key.cells()) {
            let Cell::Value(value) = cell else { continue };
            let is_object_id = || value.len() == OBJECT_ID.1 && value[0] == OBJECT_ID.0;
            if *share == Share::Everything || (*share == Share::ObjectIds && is_object_id()) {
                hash = xxh3_64_with_seed(value, hash);
            }
        }
        (hash % self.partitions as u64) as usize
    }
}
