//! The epoch, values and backlog that a workflow keeps in tables of its own.

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension};
use segue_core::{
    Backlog, Epoch, Frame, Position, Result, Store, Table, TableId, TableName, Writer,
};

use crate::Sqlite;
use crate::catalog::Schema;
use crate::helpers::parse_name;
use crate::sql::{has_table, rows, value};
use crate::write::SqliteWriter;

const STAGING: &str = "stage";
pub const KEY_INDEX: &str = "key";
/// Whether a stored key starts with `?1`, in a form that uses the index. Keys are ASCII.
pub const HAS_PREFIX: &str = "key >= ?1 AND key < ?1 || char(128)";

#[async_trait]
impl Store for Sqlite {
    async fn epoch(&self) -> Result<Option<Epoch>> {
        self.query(|connection, this| this.helpers.read_epoch(connection)).await
    }

    async fn take_over(&self, Epoch(value): Epoch) -> Result<()> {
        let had_journal = self.enter_wal().await?;
        self.write(None, move |connection, this| {
            let epoch = &this.helpers.epoch;
            Ok(connection.execute_batch(&format!(
                "CREATE TABLE IF NOT EXISTS {epoch} (id INTEGER PRIMARY KEY, epoch, had_journal);
                 INSERT INTO {epoch} VALUES (1, {value}, {}) ON CONFLICT DO UPDATE
                 SET epoch = excluded.epoch, had_journal = had_journal OR excluded.had_journal",
                u8::from(had_journal)
            ))?)
        })
        .await
    }

    async fn create_state(&self, epoch: Epoch) -> Result<()> {
        self.write(Some(epoch), |connection, this| {
            Ok(connection.execute_batch(&format!(
                "CREATE TABLE IF NOT EXISTS {} (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
                 CREATE TABLE IF NOT EXISTS {} (number INTEGER PRIMARY KEY, ends_at, frame BLOB)",
                this.helpers.state, this.helpers.backlog
            ))?)
        })
        .await
    }

    async fn writer(&self, epoch: Epoch) -> Result<Box<dyn Writer>> {
        Ok(Box::new(SqliteWriter::new(self.clone(), epoch)))
    }

    fn writes_side_by_side(&self) -> bool {
        false
    }

    async fn values(&self, prefix: &str) -> Result<Vec<(String, String)>> {
        let prefix = prefix.to_owned();
        self.query(move |connection, this| {
            let state = &this.helpers.state;
            if !has_table(connection, state)? {
                return Ok(Vec::new());
            }
            let sql = format!("SELECT key, value FROM {state} WHERE {HAS_PREFIX} ORDER BY key");
            rows(connection, &sql, [prefix], |row| Ok((row.get(0)?, row.get(1)?)))
        })
        .await
    }

    async fn backlog(&self, start: Position) -> Result<Box<dyn Backlog>> {
        let (backlog, start) = (&self.helpers.backlog, stored_position(start));
        let sql =
            format!("SELECT coalesce(max(number), 0) FROM {backlog} WHERE ends_at <= {start}");
        let last_number = self.query(move |connection, _| value(connection, &sql)).await?;
        Ok(Box::new(Frames { database: self.clone(), last_number }))
    }

    fn staging(&self, id: TableId, table: &Table) -> Table {
        let name = TableName::new("", self.helpers.name(&format!("{STAGING}{id}")));
        Table { name, ..table.clone() }
    }

    async fn remove_state(&self) -> Result<()> {
        let leave_wal = self.write(None, |connection, this| {
            let helpers = &this.helpers;
            let had_journal = has_table(connection, &helpers.epoch)?
                && value(connection, &format!("SELECT had_journal FROM {}", helpers.epoch))?;
            let kinds = [KEY_INDEX, STAGING, "state", "backlog", "epoch"];
            let (ours, others): (Vec<_>, Vec<_>) = (Schema::read(connection)?.0.into_iter())
                .partition(|object| kinds.iter().any(|kind| helpers.owns(&object.name, kind)));
            for object in ours {
                connection.execute_batch(&object.drop_statement())?;
            }
            let is_shared =
                others.iter().any(|it| matches!(parse_name(&it.name), Some(("epoch", _))));
            Ok(had_journal && !is_shared)
        });
        self.close(leave_wal.await?).await
    }
}

/// SQLite's integers are signed, and positions use all 64 bits.
pub fn stored_position(position: Position) -> i64 {
    i64::MIN.wrapping_add_unsigned(position.0)
}

struct Frames {
    database: Sqlite,
    last_number: i64,
}

#[async_trait]
impl Backlog for Frames {
    async fn next(&mut self) -> Result<Option<Frame>> {
        let last_number = self.last_number;
        let read = move |connection: &Connection, database: &Sqlite| {
            let mut next = connection.prepare_cached(&format!(
                "SELECT number, ends_at, frame FROM {} WHERE number > ?1 ORDER BY number LIMIT 1",
                database.helpers.backlog
            ))?;
            let found = next.query_row([last_number], |row| {
                let end = row.get::<_, Option<i64>>(1)?.map(|end| Position(end.abs_diff(i64::MIN)));
                Ok((row.get(0)?, Frame { bytes: row.get(2)?, end }))
            });
            Ok(found.optional()?)
        };
        let Some((number, frame)) = self.database.query(read).await? else { return Ok(None) };
        self.last_number = number;
        Ok(Some(frame))
    }
}
