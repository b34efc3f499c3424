//! Transactions on the side that receives rows.

mod apply;
mod change;
mod definition;
mod load;
mod transaction;

use async_trait::async_trait;
use segue_core::{
    Counter, Epoch, Frame, Load, Part, Result, Rows, Snapshots, Table, TableChanges, TableId,
    Writer,
};

use self::transaction::Transaction;
use crate::MySql;
use crate::catalog::{advance_counters, details, written_attributes};
use crate::read::statements_for;
use crate::script::{Match, column_definitions, numbered};
use crate::session::Session;
use crate::sql::{column_list, join, qualified, quote_ident};
use crate::state::has_prefix;

pub struct MySqlWriter {
    transaction: Transaction,
    db: MySql,
    /// These would commit half a transaction, so they follow it. A crash may leave them undone.
    cleanups: Vec<String>,
    counters: Option<(Vec<Counter>, u32)>,
}

impl MySqlWriter {
    pub fn new(db: MySql, session: Session, epoch: Epoch) -> Self {
        let transaction = Transaction::new(session, db.helpers.guard(epoch));
        Self { transaction, db, cleanups: Vec::new(), counters: None }
    }
}

/// `TRUNCATE` would commit.
fn clear(table: &Table) -> String {
    format!("DELETE FROM {}", qualified(&table.name))
}

fn drop_table(table: &Table) -> String {
    format!("DROP TABLE IF EXISTS {}", qualified(&table.name))
}

#[async_trait]
impl Writer for MySqlWriter {
    async fn load(&mut self, table: &Table, rows: &mut dyn Rows, load: Load) -> Result<u64> {
        if load == Load::Fill {
            self.delete(table, &Part::Whole).await?;
        }
        load::load(&mut self.transaction, table, rows).await
    }

    async fn delete(&mut self, table: &Table, part: &Part) -> Result<()> {
        self.transaction.script();
        self.transaction.flush().await?;
        let (session, head) = (&mut self.transaction.session, clear(table) + " WHERE ");
        for statement in statements_for(session, &head, table, part, &Match::by_index(table))? {
            statement.send(session).await?;
        }
        Ok(())
    }

    async fn apply(&mut self, changes: &[(&Table, TableChanges<'_>)]) -> Result<()> {
        for (table, changes) in changes {
            let applied = apply::apply(&mut self.transaction, table, changes).await;
            applied.map_err(|error| {
                error.context(format!("cannot apply a change to {}", table.name))
            })?;
        }
        Ok(())
    }

    async fn execute(&mut self, sql: &str) -> Result<()> {
        definition::execute(self.transaction.outside().await?, sql).await
    }

    async fn create_staging(&mut self, staging: &Table, table: &Table) -> Result<()> {
        let mut definitions = numbered(&column_definitions(&written_attributes(table)));
        // Rows that changed during the copy are found by it.
        let key = details(table).indexes.iter().find(|index| index.is_unique_on(&table.key));
        if let Some(index) = key.filter(|index| index.method == "BTREE") {
            let parts = index.parts.iter().map(|part| {
                let length =
                    part.prefix_length.map_or(String::new(), |length| format!("({length})"));
                quote_ident(part.column.as_deref().unwrap_or_default()) + &length
            });
            definitions += &format!(", KEY ({})", join(parts, ", "));
        }
        let (drop, name) = (drop_table(staging), qualified(&staging.name));
        let sql = format!("{drop}; CREATE TABLE {name} ({definitions}) ENGINE = InnoDB");
        self.transaction.outside().await?.run(sql).await.map(|_| ())
    }

    async fn drop_staging(&mut self, staging: &Table) -> Result<()> {
        self.cleanups.push(drop_table(staging));
        Ok(())
    }

    async fn promote(&mut self, staging: &Table, table: &Table) -> Result<()> {
        let (from, into) = (qualified(&staging.name), qualified(&table.name));
        let columns = column_list(table.written_columns());
        self.transaction.script().begin(&clear(table));
        let insert = format!("INSERT INTO {into} ({columns}) SELECT {columns} FROM {from}");
        match self.transaction.run(&insert).await {
            // The slow way names the row that is refused.
            Err(error) if !error.is_transient() && !self.transaction.session.is_idle() => {
                let mut rows = self.db.latest().packed_rows(staging, &Part::Whole).await?;
                self.load(table, &mut *rows, Load::Fill).await?;
            }
            result => result?,
        }
        self.drop_staging(staging).await
    }

    /// Tables are created with their key, and so are staging tables.
    async fn set_key_index(&mut self, _: TableId, _: &Table, _present: bool) -> Result<()> {
        Ok(())
    }

    async fn analyze(&mut self, table: &Table) -> Result<()> {
        let sql = format!("ANALYZE TABLE {}", qualified(&table.name));
        self.transaction.outside().await?.run(sql).await.map(drop)
    }

    fn advance(&mut self, counters: &[Counter], headroom: u32) {
        self.counters = (!counters.is_empty()).then(|| (counters.to_vec(), headroom));
    }

    async fn locked_value(&mut self, key: &str) -> Result<Option<String>> {
        let script = self.transaction.script();
        script.begin(&format!("SELECT value FROM {} WHERE name = ", self.db.helpers.state));
        script.binary(key.as_bytes()).push(" FOR UPDATE");
        let outcome = self.transaction.flush().await?.pop().unwrap_or_default();
        Ok(outcome.rows.first().map(|row| row.text(0).to_owned()))
    }

    fn put(&mut self, key: &str, value: &str) {
        let script = self.transaction.script();
        script.begin(&format!("REPLACE INTO {} VALUES (", self.db.helpers.state));
        script.binary(key.as_bytes()).push(",").binary(value.as_bytes()).push(")");
    }

    fn remove(&mut self, prefix: &str) {
        let sql = format!("DELETE FROM {} WHERE {}", self.db.helpers.state, has_prefix(prefix));
        self.transaction.script().begin(&sql);
    }

    async fn append_frame(&mut self, frame: &Frame) -> Result<()> {
        let (mut rest, piece_bytes) = (&frame.bytes[..], self.transaction.script().batch_bytes());
        loop {
            let piece = rest.split_off(..rest.len().min(piece_bytes)).unwrap_or_default();
            let is_last = rest.is_empty();
            let end =
                frame.end.filter(|_| is_last).map_or("NULL".to_owned(), |end| end.0.to_string());
            let sql =
                format!("INSERT INTO {} VALUES (NULL, {end}, {is_last}, ", self.db.helpers.backlog);
            self.transaction.script().begin(&sql).binary(piece).push(")");
            self.transaction.flush().await?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// Frames that a crash leaves behind end before the position, so nothing reads them again.
    fn clear_backlog(&mut self) {
        self.cleanups.push(format!("TRUNCATE {}", self.db.helpers.backlog));
    }

    /// Durability is a setting of the whole server.
    fn defer_durability(&mut self) {}

    async fn commit(&mut self) -> Result<()> {
        let session = self.transaction.outside().await?;
        for sql in self.cleanups.drain(..) {
            session.run(sql).await?;
        }
        if let Some((counters, headroom)) = self.counters.take() {
            advance_counters(session, &counters, headroom).await?;
        }
        Ok(())
    }
}
