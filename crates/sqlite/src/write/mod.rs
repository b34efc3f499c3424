//! Writing. A file has one writer at a time, so a transaction begins as late as it can.

mod apply;
mod rows;

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension};
use segue_core::{
    Counter, Epoch, Error, Frame, Load, PACKED, Part, Result, Row, Rows, Table, TableChanges,
    TableId, Writer,
};

use self::apply::Batch;
use crate::Sqlite;
use crate::catalog::Schema;
use crate::error::Outcome;
use crate::helpers::Helpers;
use crate::session::{LOCK_PATIENCE, Session};
use crate::sql::{column_list, has_table, quote_ident};
use crate::state::{HAS_PREFIX, KEY_INDEX, stored_position};

pub struct SqliteWriter {
    database: Sqlite,
    epoch: Epoch,
    /// Holds the write lock.
    transaction: Option<Session>,
    queued: Vec<Queued>,
}

enum Queued {
    Put(String, String),
    Remove(String),
    ClearBacklog,
    Advance(Vec<Counter>, u32),
}

impl SqliteWriter {
    pub fn new(database: Sqlite, epoch: Epoch) -> Self {
        Self { database, epoch, transaction: None, queued: Vec::new() }
    }

    async fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Connection, &Sqlite) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let mut session = match self.transaction.take() {
            Some(session) => session,
            None => self.database.begin(Some(self.epoch), LOCK_PATIENCE).await?,
        };
        let (queued, database) = (std::mem::take(&mut self.queued), self.database.clone());
        let result = session.run(move |connection| {
            queued.iter().try_for_each(|it| it.run(connection, &database.helpers))?;
            work(connection, &database)
        });
        // After an error the lock is let go at once, and nothing more can commit.
        let result = result.await.inspect_err(|_| session.abandon());
        self.transaction = Some(session);
        result
    }
}

#[async_trait]
impl Writer for SqliteWriter {
    async fn load(&mut self, table: &Table, rows: &mut dyn Rows, load: Load) -> Result<u64> {
        if rows.format() != PACKED {
            return Err(Error::failed(format!("SQLite cannot load rows as {}", rows.format())));
        }
        let (table, mut count) = (Arc::new(table.clone()), 0);
        // Before the lock is taken: this read may wait for another, whose writer needs the lock.
        let mut next = rows.next().await?;
        if load == Load::Fill {
            self.delete(&table, &Part::Whole).await?;
        }
        while let Some(chunk) = next {
            let table = table.clone();
            let insert = self.run(move |connection, database| {
                let rows = Row(&chunk.bytes).split(table.written_columns().count());
                rows::insert(connection, database.role, &table, rows)
            });
            let (inserted, following) = tokio::try_join!(insert, rows.next())?;
            (count, next) = (count + inserted, following);
        }
        Ok(count)
    }

    async fn delete(&mut self, table: &Table, part: &Part) -> Result<()> {
        let (table, part) = (table.clone(), part.clone());
        self.run(move |connection, _| rows::delete(connection, &table, &part)).await
    }

    async fn apply(&mut self, changes: &[(&Table, TableChanges<'_>)]) -> Result<()> {
        for (table, changes) in changes {
            let batch = Batch::new(table, changes);
            self.run(move |connection, database| batch.apply(connection, database)).await?;
        }
        Ok(())
    }

    async fn execute(&mut self, sql: &str) -> Result<()> {
        let sql = sql.to_owned();
        self.run(move |connection, _| Ok(connection.execute_batch(&sql)?)).await
    }

    async fn create_staging(&mut self, staging: &Table, table: &Table) -> Result<()> {
        self.drop_staging(staging).await?;
        // Columns without a type change no value.
        let (name, columns) = (&staging.name.name, column_list(table.written_columns()));
        self.execute(&format!("CREATE TABLE {name} ({columns})")).await
    }

    async fn drop_staging(&mut self, staging: &Table) -> Result<()> {
        self.execute(&format!("DROP TABLE IF EXISTS {}", staging.name.name)).await
    }

    async fn promote(&mut self, staging: &Table, table: &Table) -> Result<()> {
        self.delete(table, &Part::Whole).await?;
        let (name, columns) = (quote_ident(&table.name.name), column_list(table.written_columns()));
        let rows = format!("SELECT {columns} FROM {}", staging.name.name);
        self.execute(&format!("INSERT OR ABORT INTO {name} ({columns}) {rows}")).await?;
        self.drop_staging(staging).await
    }

    async fn set_key_index(&mut self, id: TableId, table: &Table, present: bool) -> Result<()> {
        let index = self.database.helpers.name(&format!("{KEY_INDEX}{id}"));
        if !present {
            return self.execute(&format!("DROP INDEX IF EXISTS {index}")).await;
        }
        let table = table.clone();
        self.run(move |connection, _| rows::index_key(connection, &index, &table)).await
    }

    async fn analyze(&mut self, table: &Table) -> Result<()> {
        self.execute(&format!("ANALYZE main.{}", quote_ident(&table.name.name))).await
    }

    fn advance(&mut self, counters: &[Counter], headroom: u32) {
        self.queued.push(Queued::Advance(counters.to_vec(), headroom));
    }

    async fn locked_value(&mut self, key: &str) -> Result<Option<String>> {
        let sql = format!("SELECT value FROM {} WHERE key = ?1", self.database.helpers.state);
        let key = key.to_owned();
        self.run(move |connection, _| {
            Ok(connection.query_row(&sql, [key], |row| row.get(0)).optional()?)
        })
        .await
    }

    fn put(&mut self, key: &str, value: &str) {
        self.queued.push(Queued::Put(key.to_owned(), value.to_owned()));
    }

    fn remove(&mut self, prefix: &str) {
        self.queued.push(Queued::Remove(prefix.to_owned()));
    }

    async fn append_frame(&mut self, frame: &Frame) -> Result<()> {
        let values = (frame.end.map(stored_position), frame.bytes.clone());
        let backlog = &self.database.helpers.backlog;
        let sql = format!("INSERT INTO {backlog} (ends_at, frame) VALUES (?1, ?2)");
        self.run(move |connection, _| Ok(connection.execute(&sql, values).map(drop)?)).await
    }

    fn clear_backlog(&mut self) {
        self.queued.push(Queued::ClearBacklog);
    }

    /// SQLite settles this before a transaction begins, so every commit is durable.
    fn defer_durability(&mut self) {}

    async fn commit(&mut self) -> Result<()> {
        if self.transaction.is_some() || !self.queued.is_empty() {
            let committed = self.execute("COMMIT").await;
            self.transaction = None;
            committed?;
        }
        Ok(())
    }
}

impl Queued {
    fn run(&self, connection: &Connection, helpers: &Helpers) -> Outcome<()> {
        let (state, backlog) = (&helpers.state, &helpers.backlog);
        let prepare = |sql: String| connection.prepare_cached(&sql);
        match self {
            Self::Put(key, value) => {
                prepare(format!("REPLACE INTO {state} VALUES (?1, ?2)"))?.execute([key, value])?
            }
            Self::Remove(prefix) => {
                prepare(format!("DELETE FROM {state} WHERE {HAS_PREFIX}"))?.execute([prefix])?
            }
            Self::ClearBacklog => prepare(format!("DELETE FROM {backlog}"))?.execute([])?,
            Self::Advance(counters, headroom) => return advance(connection, counters, *headroom),
        };
        Ok(())
    }
}

/// Only a table with `AUTOINCREMENT` has a counter.
fn advance(connection: &Connection, counters: &[Counter], headroom: u32) -> Outcome<()> {
    if !has_table(connection, "sqlite_sequence")? {
        return Ok(());
    }
    let schema = Schema::read(connection)?;
    let counted = schema.of_kind("table").filter(|table| table.has_word("AUTOINCREMENT"));
    let counted: HashSet<_> = counted.map(|table| &table.name).collect();
    for counter in counters.iter().filter(|counter| counted.contains(&counter.name.name)) {
        let last = counter.value.saturating_add(i64::from(headroom) - i64::from(!counter.used));
        let values = (&counter.name.name, last);
        let raise = "UPDATE sqlite_sequence SET seq = max(seq, ?2) WHERE name = ?1";
        if connection.prepare_cached(raise)?.execute(values)? == 0 && last > 0 {
            connection.execute("INSERT INTO sqlite_sequence VALUES (?1, ?2)", values)?;
        }
    }
    Ok(())
}
