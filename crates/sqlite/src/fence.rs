//! The fence: triggers on every moved table that read one row.
//!
//! Changing that row takes the file's write lock, which waits for the open writer and holds new ones.

use std::collections::HashSet;

use async_trait::async_trait;
use rusqlite::Connection;
use segue_core::{Epoch, Error, Fence, FenceChange, FenceRecord, FenceTimeouts, Result, Table};
use tokio::sync::oneshot;

use crate::catalog::{Object, Schema};
use crate::error::{FENCED, Outcome};
use crate::helpers::Helpers;
use crate::sql::{has_table, quote_literal, value};
use crate::{Sqlite, triggers};

pub const KIND: &str = "fence";

fn definitions(helpers: &Helpers, table: &str) -> [Object; 3] {
    let (fence, workflow) = (&helpers.fence, &helpers.workflow);
    let message = quote_literal(&format!(
        "{FENCED}: table {table} is closed to writes in this database; \
         Segue workflow {workflow} sends them to another"
    ));
    let body = format!(
        "WHEN (SELECT open FROM {fence}) IS NOT 1 BEGIN SELECT RAISE(ABORT, {message}); END"
    );
    let events = ["BEFORE INSERT", "BEFORE UPDATE", "BEFORE DELETE"];
    std::array::from_fn(|n| triggers::define(helpers, (KIND, n), table, events[n], &body))
}

/// The tables that have this workflow's triggers.
pub fn fenced_tables(schema: &Schema, helpers: &Helpers) -> HashSet<String> {
    triggers::installed(schema, helpers, KIND).map(|trigger| trigger.host.clone()).collect()
}

fn read_record(connection: &Connection, database: &Sqlite) -> Outcome<Option<FenceRecord>> {
    let (role, fence) = (database.role, &database.helpers.fence);
    if !has_table(connection, fence)? {
        return Ok(None);
    }
    let json: String =
        value(connection, &format!("SELECT coalesce(max(record), '') FROM {fence}"))?;
    Ok(Some(FenceRecord::parse(&json, format_args!("table {fence} on the {role}"))?))
}

fn write_record(connection: &Connection, helpers: &Helpers, record: &FenceRecord) -> Outcome<()> {
    let json = serde_json::to_string(record).expect("records are plain data");
    let sql = format!("REPLACE INTO {} (rowid, open, record) VALUES (1, ?1, ?2)", helpers.fence);
    connection.execute(&sql, (record.state.open, json))?;
    Ok(())
}

#[async_trait]
impl Fence for Sqlite {
    async fn read(&self) -> Result<Option<FenceRecord>> {
        self.query(read_record).await
    }

    async fn create(&self, epoch: Epoch, record: &FenceRecord) -> Result<()> {
        let record = record.clone();
        self.write(Some(epoch), move |connection, this| {
            let fence = &this.helpers.fence;
            connection.execute_batch(&format!(
                "CREATE TABLE {fence} (open INTEGER NOT NULL, record TEXT NOT NULL)"
            ))?;
            write_record(connection, &this.helpers, &record)
        })
        .await
    }

    async fn enclose(&self, epoch: Epoch, tables: &[Table]) -> Result<()> {
        let schema = self.query(|connection, _| Schema::read(connection)).await?;
        let present: HashSet<_> =
            triggers::installed(&schema, &self.helpers, KIND).map(|it| &it.sql).collect();
        let wanted = tables.iter().map(|table| definitions(&self.helpers, &table.name.name));
        let missing = wanted.filter(|set| set.iter().any(|it| !present.contains(&it.sql)));
        self.write_politely(Some(epoch), missing.collect(), |connection, _, set| {
            triggers::replace(connection, &set)
        })
        .await
    }

    async fn unenclosed<'a>(&self, tables: &'a [Table]) -> Result<Vec<&'a Table>> {
        let schema = self.query(|connection, _| Schema::read(connection)).await?;
        let fenced = fenced_tables(&schema, &self.helpers);
        Ok(tables.iter().filter(|table| !fenced.contains(&table.name.name)).collect())
    }

    async fn change(
        &self,
        epoch: Epoch,
        expected: &FenceRecord,
        next: &FenceRecord,
        timeouts: FenceTimeouts,
    ) -> Result<Option<Box<dyn FenceChange>>> {
        let mut session = self.begin(Some(epoch), timeouts.wait).await?;
        let (this, expected, next) = (self.clone(), expected.clone(), next.clone());
        let swap = move |connection: &Connection| {
            if read_record(connection, &this)? != Some(expected) {
                return Ok(false);
            }
            write_record(connection, &this.helpers, &next).map(|()| true)
        };
        if !session.run(swap).await? {
            return Ok(None);
        }
        // No server undoes a change that is held too long, so a task of its own does.
        let (order, ordered) = oneshot::channel::<Reply>();
        tokio::spawn(async move {
            if let Ok(Ok(reply)) = tokio::time::timeout(timeouts.hold, ordered).await {
                let _ = reply.send(session.commit().await);
            }
        });
        Ok(Some(Box::new(Uncommitted(order))))
    }

    async fn open_writers(&self) -> Result<Vec<String>> {
        let is_locked = self.begin(None, std::time::Duration::ZERO).await.is_err();
        let writer = || format!("another connection to {}", self.path().display());
        Ok(is_locked.then(writer).into_iter().collect())
    }

    async fn remove(&self) -> Result<()> {
        self.uninstall(KIND, &[&self.helpers.fence]).await
    }
}

type Reply = oneshot::Sender<Result<()>>;

struct Uncommitted(oneshot::Sender<Reply>);

#[async_trait]
impl FenceChange for Uncommitted {
    async fn commit(self: Box<Self>) -> Result<()> {
        let (reply, committed) = oneshot::channel();
        let _ = self.0.send(reply);
        let undone = |_| Error::transient("a change of the fence was held too long, and undone");
        committed.await.map_err(undone)?
    }
}
