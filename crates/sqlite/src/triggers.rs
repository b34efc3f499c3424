//! What the fence's triggers and the capture's have in common.

use std::time::{Duration, Instant};

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use segue_core::{Epoch, Result};

use crate::Sqlite;
use crate::catalog::{Object, Schema};
use crate::error::Outcome;
use crate::helpers::Helpers;
use crate::sql::{join, quote_ident, rows, with_option};

/// How long the application is kept from writing, and how long it may then write.
const TURN: Duration = Duration::from_millis(50);

/// Segue's trigger `number` of a `kind` on `table`. Its SQL is as `sqlite_schema` will have it.
pub fn define(
    helpers: &Helpers,
    (kind, number): (&str, usize),
    table: &str,
    event: &str,
    rest: &str,
) -> Object {
    let digest = xxhash_rust::xxh3::xxh3_64(table.as_bytes());
    let name = helpers.name(&format!("{kind}{digest:016x}{number}"));
    let sql = format!("CREATE TRIGGER {name} {event} ON {} {rest}", quote_ident(table));
    Object { kind: "trigger".to_owned(), name, host: table.to_owned(), sql }
}

/// This workflow's triggers of a `kind`.
pub fn installed<'a>(
    schema: &'a Schema,
    helpers: &Helpers,
    kind: &str,
) -> impl Iterator<Item = &'a Object> {
    schema.0.iter().filter(move |it| it.kind == "trigger" && helpers.owns(&it.name, kind))
}

pub fn replace(connection: &Connection, triggers: &[Object]) -> Outcome<()> {
    let statements = triggers.iter().flat_map(|it| [it.drop_statement(), it.sql.clone()]);
    Ok(connection.execute_batch(&join(statements, ";\n"))?)
}

/// Prepares every kind of write to `host`. SQLite looks into a trigger's body only then.
pub fn compile(connection: &Connection, host: &str) -> Outcome<()> {
    let name = quote_ident(host);
    let sql = "SELECT name FROM pragma_table_info(?1)";
    let columns = rows(connection, sql, [host], |row| row.get::<_, String>(0))?;
    let assignments = join(columns.iter().map(|it| format!("{} = NULL", quote_ident(it))), ", ");
    let statements = [
        format!("INSERT INTO {name} DEFAULT VALUES"),
        format!("UPDATE {name} SET {assignments}"),
        format!("DELETE FROM {name}"),
    ];
    with_option(connection, DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, true, || {
        let results = statements.map(|sql| connection.prepare(&sql).map(drop));
        Ok(results.into_iter().collect::<rusqlite::Result<()>>()?)
    })
}

impl Sqlite {
    /// Runs `work` for each of `items`, in transactions that are short and leave gaps.
    pub(crate) async fn write_politely<T: Send + 'static>(
        &self,
        epoch: Option<Epoch>,
        mut items: Vec<T>,
        work: fn(&Connection, &Helpers, T) -> Outcome<()>,
    ) -> Result<()> {
        while !items.is_empty() {
            let some = move |connection: &Connection, this: &Self| {
                let began = Instant::now();
                while began.elapsed() < TURN
                    && let Some(item) = items.pop()
                {
                    work(connection, &this.helpers, item)?;
                }
                Ok(items)
            };
            items = self.write(epoch, some).await?;
            if !items.is_empty() {
                // A waiting writer tries again only every 100 ms.
                tokio::time::sleep(TURN * 2).await;
            }
        }
        Ok(())
    }

    /// Drops this workflow's triggers of a `kind`, and then the `tables` that they use.
    pub(crate) async fn uninstall(&self, kind: &'static str, tables: &[&str]) -> Result<()> {
        let tables: Vec<_> = tables.iter().map(|name| (*name).to_owned()).collect();
        let find = move |connection: &Connection, this: &Self| {
            let schema = Schema::read(connection)?;
            let tables =
                schema.0.iter().filter(|it| it.kind == "table" && tables.contains(&it.name));
            let all = tables.chain(installed(&schema, &this.helpers, kind));
            Ok(all.map(Object::drop_statement).collect())
        };
        self.write_politely(None, self.query(find).await?, |connection, _, sql: String| {
            Ok(connection.execute_batch(&sql)?)
        })
        .await
    }
}
