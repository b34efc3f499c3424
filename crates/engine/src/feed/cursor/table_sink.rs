//! Writes a cursor's rows into tables, and its progress with the last of them.

use std::sync::Arc;

use async_trait::async_trait;
use segue_core::{
    Direction, Error, Phase, Position, Result, Role, Row, Snapshot, Table, TableName,
};

use super::ranges::Range;
use super::target::Sink;
use crate::feed::upsert::{Lookup, Upserts};
use crate::load::steps::{Steps, analyze, by_progress, refresh};
use crate::pair::{Counters, Pair, list_tables};
use crate::side::Side;
use crate::state::{self, Record, TableLoad, TableRecord};
use crate::{VerifyReport, Workflow, failpoint};

/// A larger chunk is written in several transactions. Writing a row twice does no harm.
const TRANSACTION_BYTES: usize = 8 << 20;

pub struct TableSink {
    workflow: Arc<Workflow>,
    target: Side,
    pairs: Vec<Pair>,
    /// Of the table that is being read.
    upserts: Upserts,
    has_written: bool,
}

impl TableSink {
    pub fn new(workflow: Arc<Workflow>, target: Side) -> Self {
        let (pairs, upserts) = Default::default();
        // An earlier process may have ended before it could finish its run.
        Self { workflow, target, pairs, upserts, has_written: true }
    }

    async fn flush(&mut self, table: &TableName, range: Option<&Range>) -> Result<()> {
        let (upserts, pair) = (std::mem::take(&mut self.upserts), pair_of(&mut self.pairs, table));
        let changes = upserts.resolve(&*self.target.database, &pair.to, Lookup::Needed).await?;
        let mut writer = self.target.writer().await?;
        if changes.rows() > 0 {
            writer.apply(&[(&pair.to, changes)]).await.map_err(|error| refused(pair, error))?;
            self.has_written = true;
        }
        // From now on `abort` empties a table that the user supplied.
        if pair.record.settled_at().is_none() {
            pair.record.load = TableLoad::Settled { at: Position::default(), analyzed: false };
            pair.record.put(&mut *writer);
        }
        range.inspect(|range| range.put(&mut *writer));
        failpoint::commit(&mut *writer, "cursor.chunk").await.map_err(|error| refused(pair, error))
    }
}

fn refused(pair: &Pair, error: Error) -> Error {
    let remedy = "if an outdated row holds the same unique value, delete it on the target";
    if pair.to.has_other_unique { error.or_hint(remedy) } else { error }
}

fn pair_of<'a>(pairs: &'a mut [Pair], table: &TableName) -> &'a mut Pair {
    pairs.iter_mut().find(|pair| pair.name() == table).expect("the run began with it")
}

#[async_trait]
impl Sink for TableSink {
    async fn begin(&mut self, mut listed: Vec<Table>) -> Result<Vec<Table>> {
        let receiving = list_tables(&self.target).await?;
        self.pairs.clear();
        for record in state::all::<TableRecord>(&*self.target.database).await? {
            let Some(place) = listed.iter().position(|table| table.name == record.name) else {
                tracing::warn!("the source no longer has {}", record.name);
                continue;
            };
            let table = listed.swap_remove(place);
            let pair = Pair::new(&self.workflow, Direction::Forward, record, &table, &receiving);
            let remedy = "give the table the same columns on both sides";
            let pair = pair.await.map_err(|error| error.or_hint(remedy))?;
            if !pair.to.is_keyed() {
                return Err(Error::failed(format!("{} has lost its key", table.name))
                    .hint("give it a primary key again"));
            }
            self.pairs.push(pair);
        }
        for Table { name, .. } in listed {
            tracing::warn!("{name} is newer than this workflow; follow it under another name");
        }
        Ok(self.pairs.iter().map(|pair| pair.from.clone()).collect())
    }

    async fn write(&mut self, table: &TableName, rows: Row<'_>) -> Result<()> {
        let (pair, mut carried) = (pair_of(&mut self.pairs, table), Vec::new());
        let rows = match &pair.translation {
            Some(it) => it.carry_rows(Role::Source, rows, &mut carried).map(|()| Row(&carried))?,
            None => rows,
        };
        let columns: Vec<_> = pair.to.written_columns().collect();
        let place = |name: &String| columns.iter().position(|column| column == name);
        let places: Vec<_> = pair.to.key.iter().filter_map(place).collect();
        for row in rows.split(columns.len()) {
            let key = Row::pack(places.iter().filter_map(|place| row.cells().nth(*place)));
            self.upserts.put(Row(&key), row);
        }
        if self.upserts.bytes() >= TRANSACTION_BYTES {
            self.flush(table, None).await?;
        }
        Ok(())
    }

    async fn commit(&mut self, range: &Range) -> Result<()> {
        self.flush(&range.table, Some(range)).await
    }

    /// A foreign key can be added only if no child was read later than its parent.
    async fn needs_one_instant(&mut self) -> Result<bool> {
        Ok(self.has_written && !by_progress(&*self.target.database).await?.1.is_empty())
    }

    async fn finish(&mut self) -> Result<()> {
        let Self { workflow, target, pairs, has_written, .. } = self;
        if !std::mem::take(has_written) {
            return Ok(());
        }
        let added = Steps::pending(workflow, target).await?.run(Phase::Constraints).await;
        let remedy = "if the source has deleted rows meanwhile, delete them on the target too";
        added.map_err(|error| error.or_hint(remedy))?;
        analyze(workflow, target, pairs).await?;
        let counters = Counters::new(workflow, pairs).read(workflow, Role::Source).await?;
        refresh(workflow, target, &counters).await
    }

    async fn verify(&mut self, instant: &dyn Snapshot, repair: bool) -> Result<VerifyReport> {
        super::verify::verify(instant, &self.target, &self.pairs, repair).await
    }
}
