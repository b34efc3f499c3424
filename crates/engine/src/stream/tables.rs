//! Folds events by table, and writes what is left of them.

use std::sync::Arc;

use foldhash::HashMap;
use segue_core::{
    Block, Error, Event, Position, Result, TableChanges, TableId, WorkflowName, Writer, shell_word,
};

use super::fold::Fold;
use super::lanes::Folded;
use crate::Workflow;
use crate::pair::{CarriedChanges, Pair};

pub struct Tables {
    workflow: Arc<Workflow>,
    pairs: HashMap<TableId, Pair>,
    /// The position of the transaction being read, which may span calls.
    transaction: Position,
}

impl Tables {
    /// Every table must be settled. Events count as part of `transaction` until another begins.
    pub fn new(workflow: &Arc<Workflow>, pairs: &[Pair], transaction: Position) -> Self {
        let pairs = pairs.iter().map(|pair| (pair.id(), pair.clone())).collect();
        Self { workflow: workflow.clone(), pairs, transaction }
    }

    /// Skips the transactions before `applied`. Fails with a table whose changes cannot be read.
    pub fn fold<'a>(
        &mut self,
        blocks: &'a [Block],
        applied: Position,
    ) -> Result<Vec<Folded<'a>>, &Pair> {
        let mut folds = HashMap::<TableId, (&Pair, Position, Fold<'a>)>::default();
        let mut events = 0;
        for event in blocks.iter().flat_map(Block::events) {
            if let Event::Begin { position, .. } = event {
                self.transaction = position;
            }
            let Some(pair) = event.table().and_then(|id| self.pairs.get(&id)) else { continue };
            let (_, first_needed, fold) = folds.entry(pair.id()).or_insert_with(|| {
                let settled_at = pair.record.settled_at().expect("every table is settled");
                (pair, settled_at.max(applied), Fold::default())
            });
            if self.transaction < *first_needed {
                continue;
            }
            if let Event::Reshaped { .. } = event {
                return Err(pair);
            }
            fold.add(event, pair.from.is_keyed());
            events += 1;
        }
        let bytes = blocks.iter().map(|block| block.bytes.len() as u64).sum();
        self.workflow.activity.moved(events, bytes);
        let finish = |(id, (pair, _, fold)): (TableId, (&Pair, Position, Fold<'a>))| Folded {
            id,
            has_other_unique: pair.to.has_other_unique,
            changes: fold.finish(),
        };
        Ok(folds.into_iter().map(finish).collect())
    }

    /// Does not commit.
    pub async fn write(
        &self,
        writer: &mut dyn Writer,
        folded: Vec<(TableId, TableChanges<'_>)>,
    ) -> Result<()> {
        let mut room: Vec<_> = folded.iter().map(|_| CarriedChanges::default()).collect();
        let mut changes = Vec::new();
        for ((id, folded), room) in folded.into_iter().zip(&mut room) {
            let (pair, name) = (&self.pairs[&id], &self.workflow.name);
            let carried =
                room.carry(pair, folded).map_err(|error| left_in_the_log(name, pair, error));
            changes.push((&pair.to, carried?));
        }
        if changes.is_empty() { Ok(()) } else { writer.apply(&changes).await }
    }
}

/// Fixing a row does not take its earlier change out of the log.
fn left_in_the_log(workflow: &WorkflowName, pair: &Pair, mut error: Error) -> Error {
    let table = shell_word(&pair.from.name.to_string());
    error.hint.iter_mut().for_each(|hint| {
        *hint += &format!("\nonce the row is fixed: segue run {workflow} --recopy {table}");
    });
    error
}
