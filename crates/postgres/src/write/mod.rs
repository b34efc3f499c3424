//! Transactions on the side that receives rows.

mod apply;
mod statement;

use std::sync::Arc;

use async_trait::async_trait;
use segue_core::{
    Counter, Epoch, Frame, Load, PACKED, Part, Result, Role, Row, Rows, Table, TableChanges,
    TableId, TableName, Writer,
};
use segue_pgclient::{Outcome, Param};
use segue_wire::copy_text;

use crate::catalog::{advance_counters, relation};
use crate::error::Classify;
use crate::helpers::Helpers;
use crate::keys::condition;
use crate::session::{LOCK_TIMEOUT, Session};
use crate::sql::{column_list, copy_columns, copy_format, make_private, qualified};

pub struct PostgresWriter {
    session: Session,
    helpers: Arc<Helpers>,
    epoch: Epoch,
    in_transaction: bool,
}

impl PostgresWriter {
    pub fn new(session: Session, helpers: Arc<Helpers>, epoch: Epoch) -> Self {
        Self { session, helpers, epoch, in_transaction: false }
    }

    /// The session, with the start of a transaction queued if none is open.
    fn transaction(&mut self) -> &mut Session {
        if !std::mem::replace(&mut self.in_transaction, true) {
            self.session.queue("BEGIN", &[]);
            self.session.queue(&self.helpers.guard(self.epoch), &[]);
        }
        &mut self.session
    }

    async fn flush(&mut self) -> Result<Vec<Outcome>> {
        self.transaction().sync().await.classify(self.session.role())
    }

    async fn run(&mut self, sql: &str) -> Result<()> {
        self.flush().await?;
        self.session.run(sql).await.map(drop)
    }
}

/// `TRUNCATE` is refused for a table that a foreign key refers to, even if nothing checks the key.
fn clear(table: &Table) -> String {
    let verb = if relation(table).referenced { "DELETE FROM" } else { "TRUNCATE" };
    format!("{verb} ONLY {}", qualified(&table.name))
}

#[async_trait]
impl Writer for PostgresWriter {
    async fn load(&mut self, table: &Table, rows: &mut dyn Rows, load: Load) -> Result<u64> {
        let (name, role) = (qualified(&table.name), self.session.role());
        // Rows that are written frozen need no second pass to mark them visible.
        let freeze = load == Load::Fill;
        if freeze {
            self.run(&format!("TRUNCATE ONLY {name}")).await?;
        } else {
            self.flush().await?;
        }
        let (columns, format) = (copy_columns(table), copy_format(rows.format()));
        let sql = format!("COPY {name} {columns} FROM STDIN (FORMAT {format}, FREEZE {freeze})");
        self.session.copy_in(&sql).await.classify(role)?;
        let (width, mut text) = (table.written_columns().count(), Vec::new());
        while let Some(chunk) = rows.next().await? {
            let data = if rows.format() == PACKED {
                text.clear();
                Row(&chunk.bytes).split(width).for_each(|row| copy_text::write_row(&mut text, row));
                &text[..]
            } else {
                &chunk.bytes
            };
            self.session.copy_write(data).await.classify(role)?;
        }
        self.session.copy_finish().await.classify(role)
    }

    async fn delete(&mut self, table: &Table, part: &Part) -> Result<()> {
        if *part == Part::Whole {
            return self.run(&clear(table)).await;
        }
        let name = qualified(&table.name);
        self.run(&format!("DELETE FROM ONLY {name} t WHERE {}", condition(table, part))).await
    }

    async fn apply(&mut self, changes: &[(&Table, TableChanges<'_>)]) -> Result<()> {
        apply::apply(self.transaction(), changes).await
    }

    async fn execute(&mut self, sql: &str) -> Result<()> {
        if self.session.role() == Role::Source {
            self.run(&format!("SET LOCAL lock_timeout = {}", LOCK_TIMEOUT.as_millis())).await?;
        }
        self.run(sql).await
    }

    async fn drop_staging(&mut self, staging: &Table) -> Result<()> {
        self.run(&format!("DROP TABLE IF EXISTS {}", qualified(&staging.name))).await
    }

    async fn create_staging(&mut self, staging: &Table, table: &Table) -> Result<()> {
        self.drop_staging(staging).await?;
        let (staging, name) = (qualified(&staging.name), qualified(&table.name));
        self.run(&format!(
            "CREATE TABLE {staging} AS SELECT {} FROM ONLY {name} WITH NO DATA; {}",
            column_list(table.written_columns()),
            make_private(&staging)
        ))
        .await
    }

    async fn promote(&mut self, staging: &Table, table: &Table) -> Result<()> {
        let (staging, name) = (qualified(&staging.name), qualified(&table.name));
        self.run(&format!(
            "{}; INSERT INTO {name} {} OVERRIDING SYSTEM VALUE SELECT * FROM {staging};
             DROP TABLE {staging}",
            clear(table),
            copy_columns(table)
        ))
        .await
    }

    async fn set_key_index(&mut self, id: TableId, table: &Table, present: bool) -> Result<()> {
        let index = self.helpers.key_index(id);
        let sql = if present {
            let (name, key) = (qualified(&table.name), column_list(table.identity_columns()));
            format!("CREATE INDEX IF NOT EXISTS {index} ON {name} ({key})")
        } else {
            format!(
                "DROP INDEX IF EXISTS {}",
                qualified(&TableName::new(&table.name.schema, index))
            )
        };
        self.run(&sql).await
    }

    async fn analyze(&mut self, table: &Table) -> Result<()> {
        self.run(&format!("ANALYZE {}", qualified(&table.name))).await
    }

    fn advance(&mut self, counters: &[Counter], headroom: u32) {
        advance_counters(self.transaction(), counters, headroom);
    }

    async fn locked_value(&mut self, key: &str) -> Result<Option<String>> {
        self.flush().await?;
        let sql = format!("SELECT value FROM {} WHERE key = $1 FOR UPDATE", self.helpers.state);
        self.session.value(&sql, &[key]).await
    }

    fn put(&mut self, key: &str, value: &str) {
        let sql = format!(
            "INSERT INTO {} VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET value = excluded.value",
            self.helpers.state
        );
        self.transaction().queue(&sql, &[Param::Text(key), Param::Text(value)]);
    }

    fn remove(&mut self, prefix: &str) {
        // Keys are ASCII, so this range holds exactly those with the prefix.
        let sql =
            format!("DELETE FROM {} WHERE key >= $1 AND key < $1 || chr(127)", self.helpers.state);
        self.transaction().queue(&sql, &[Param::Text(prefix)]);
    }

    async fn append_frame(&mut self, frame: &Frame) -> Result<()> {
        let sql = format!("INSERT INTO {} (ends_at, frame) VALUES ($1, $2)", self.helpers.backlog);
        let end = frame.end.map(|position| position.0.to_string());
        let end = end.as_deref().map_or(Param::Null, Param::Text);
        self.transaction().queue(&sql, &[end, Param::Binary(&frame.bytes)]);
        self.flush().await.map(drop)
    }

    fn clear_backlog(&mut self) {
        let sql = format!("TRUNCATE {}", self.helpers.backlog);
        self.transaction().queue(&sql, &[]);
    }

    fn defer_durability(&mut self) {
        self.transaction().queue("SET LOCAL synchronous_commit = off", &[]);
    }

    async fn commit(&mut self) -> Result<()> {
        self.transaction().queue("COMMIT", &[]);
        self.flush().await?;
        self.in_transaction = false;
        Ok(())
    }
}
