//! Has the source work out filters and expressions for the rows that it streams.
//!
//! Such a table is logged as whole rows that go and come. Each is replaced by what reading it would
//! have yielded, or left out, so a row that enters or leaves a filter is inserted or deleted.

use std::sync::Arc;

use async_trait::async_trait;
use foldhash::HashMap;
use segue_core::{Block, BlockWriter, Changes, Database, Event, Result, Row, TableId};

use crate::pair::Pair;
use crate::side::Side;

pub fn evaluated(changes: Box<dyn Changes>, from: &Side, pairs: &[Pair]) -> Box<dyn Changes> {
    let whole = pairs.iter().filter(|pair| pair.is_logged_whole());
    let tables: HashMap<_, _> = whole.map(|pair| (pair.id(), pair.clone())).collect();
    if tables.is_empty() {
        return changes;
    }
    Box::new(Evaluated { changes, source: from.database.clone(), tables, unfinished: None })
}

struct Evaluated {
    changes: Box<dyn Changes>,
    source: Arc<dyn Database>,
    tables: HashMap<TableId, Pair>,
    /// Kept while the source is asked, because that call may be cancelled.
    unfinished: Option<Block>,
}

/// For each table, what its rows became, in their order. `None` if the source refused one.
type Results = HashMap<TableId, Option<std::vec::IntoIter<Option<Vec<u8>>>>>;

#[async_trait]
impl Changes for Evaluated {
    async fn next(&mut self) -> Result<Block> {
        let block = match self.unfinished.clone() {
            Some(block) => block,
            None => self.unfinished.insert(self.changes.next().await?).clone(),
        };
        let results = ask(&*self.source, &self.tables, &block).await?;
        self.unfinished = None;
        Ok(if results.is_empty() { block } else { rewrite(&self.tables, &block, results) })
    }

    fn is_behind(&self) -> bool {
        self.changes.is_behind()
    }
}

async fn ask(
    source: &dyn Database,
    tables: &HashMap<TableId, Pair>,
    block: &Block,
) -> Result<Results> {
    let mut rows = HashMap::<TableId, Vec<Row<'_>>>::default();
    for event in block.events() {
        if let Event::Insert { table, row, .. } | Event::Delete { table, key: row } = event
            && tables.contains_key(&table)
        {
            rows.entry(table).or_default().push(row);
        }
    }
    let mut results = Results::default();
    for (id, rows) in rows {
        let pair = &tables[&id];
        if !pair.is_computed() {
            let rows = Vec::from_iter(rows.iter().map(|row| Some(row.0.to_vec())));
            results.insert(id, Some(rows.into_iter()));
            continue;
        }
        let result = match source.evaluate(&pair.logged(), &pair.from, &rows).await {
            Err(error) if error.is_transient() => return Err(error),
            result => result.inspect_err(|error| tracing::warn!("in {}: {error}", pair.name())),
        };
        results.insert(id, result.ok().map(Vec::into_iter));
    }
    Ok(results)
}

fn rewrite(tables: &HashMap<TableId, Pair>, block: &Block, mut results: Results) -> Block {
    let mut out = BlockWriter::default();
    // A row that goes and comes back under its key is an update, which costs the target less.
    let mut gone: Option<(TableId, Vec<u8>)> = None;
    let flush = |out: &mut BlockWriter, gone: Option<(TableId, Vec<u8>)>| {
        gone.iter()
            .for_each(|(table, key)| out.push(Event::Delete { table: *table, key: Row(key) }));
    };
    for event in block.events() {
        let (Event::Insert { table, .. } | Event::Delete { table, .. }) = event else {
            flush(&mut out, gone.take());
            out.push(event);
            continue;
        };
        let row = match results.get_mut(&table) {
            Some(Some(rows)) => rows.next().flatten(),
            // The row may be gone by now. If not, copying the table stops at it.
            Some(None) => {
                out.push(Event::Reshaped { table });
                continue;
            }
            None => {
                out.push(event);
                continue;
            }
        };
        let Some(row) = row.as_deref().map(Row) else { continue };
        let pair = &tables[&table];
        let key = pair.translation.iter().map(|it| it.key_of(row)).next().unwrap_or_default();
        if matches!(event, Event::Delete { .. }) {
            flush(&mut out, gone.replace((table, key)));
        } else if !pair.from.is_keyed() {
            flush(&mut out, gone.take());
            out.push(Event::Insert { table, key: Row::default(), row });
        } else if gone.take_if(|gone| (gone.0, &gone.1) == (table, &key)).is_some() {
            out.push(Event::Update { table, old_key: Row(&key), key: Row(&key), row });
        } else {
            flush(&mut out, gone.take());
            out.push(Event::Insert { table, key: Row(&key), row });
        }
    }
    flush(&mut out, gone);
    let bytes = out.take().next().map(|written| written.bytes).unwrap_or_default();
    Block { bytes, end: block.end }
}
