//! What a database holds.

mod objects;
mod relation;
mod size;
mod split;

use std::collections::BTreeSet;

use async_trait::async_trait;
use rusqlite::Connection;
use segue_core::{
    Catalog, Counter, Definitions, Error, Part, Result, Split, Table, TableName, Timeline,
};

pub use self::objects::{Object, Schema};
pub use self::relation::{Attribute, BINARY, Relation, Term, Unique};
pub use self::size::estimate as estimate_size;
pub use self::split::rowid_of_page;
use crate::Sqlite;
use crate::error::Outcome;
use crate::sql::{column_list, quote_ident, rows, value};

pub fn relation(table: &Table) -> &Relation {
    table.details.downcast_ref().expect("this connector described the table")
}

/// The user's tables that `wanted` picks, with their sizes.
pub fn tables(connection: &Connection, wanted: impl Fn(&TableName) -> bool) -> Outcome<Vec<Table>> {
    let describe = |relation: Relation| {
        size::estimate(connection, &relation.name).map(|size| relation.into_table(size))
    };
    Schema::read(connection)?.relations(connection, wanted)?.into_iter().map(describe).collect()
}

pub fn schema_version(connection: &Connection) -> Outcome<i64> {
    value(connection, "PRAGMA schema_version")
}

#[async_trait]
impl Catalog for Sqlite {
    async fn exists(&self) -> Result<bool> {
        self.path().try_exists().map_err(|error| self.file_error(&error))
    }

    async fn timeline(&self) -> Result<Timeline> {
        let path = self.path().canonicalize().map_err(|error| self.file_error(&error))?;
        Ok(Timeline { database: path.display().to_string(), branch: 0 })
    }

    async fn tables(&self) -> Result<Vec<Table>> {
        self.query(|connection, this| tables(connection, |name| this.selection.includes([name])))
            .await
    }

    async fn stamp(&self) -> Result<String> {
        Ok(self.query(|connection, _| schema_version(connection)).await?.to_string())
    }

    async fn definitions(&self) -> Result<Definitions> {
        self.of_selected_objects(|object| Some((object.label(), object.definition()))).await
    }

    async fn relation_names(&self) -> Result<BTreeSet<TableName>> {
        self.of_selected_objects(|it| (it.kind != "trigger").then(|| TableName::new("", &it.name)))
            .await
    }

    async fn split(&self, table: &Table, split: Split, part_bytes: u64) -> Result<Vec<Part>> {
        let table = table.clone();
        self.query(move |connection, _| split::parts(connection, &table, split, part_bytes)).await
    }

    async fn has_rows(&self, table: &Table) -> Result<bool> {
        let table = table.clone();
        self.query(move |connection, _| relation(&table).has_rows(connection)).await
    }

    async fn counters(&self, tables: &[Table]) -> Result<Vec<Counter>> {
        let numbered = tables.iter().filter(|table| relation(table).is_keyed_by_rowid);
        let numbered: Vec<_> = numbered.cloned().collect();
        self.query(move |connection, _| {
            numbered.iter().map(|table| counter(connection, relation(table))).collect()
        })
        .await
    }
}

impl Sqlite {
    pub(crate) fn file_error(&self, error: &std::io::Error) -> Error {
        Error::failed(format!("{}: {}: {error}", self.role, self.path().display()))
    }

    async fn of_selected_objects<T, C: FromIterator<T> + Send + 'static>(
        &self,
        describe: impl Fn(&Object) -> Option<T> + Send + 'static,
    ) -> Result<C> {
        self.query(move |connection, this| {
            let schema = Schema::read(connection)?;
            let objects = schema.selected(connection, &this.selection);
            Ok(objects.into_iter().filter_map(describe).collect())
        })
        .await
    }
}

/// Without `AUTOINCREMENT`, the next id follows the highest one that is there.
fn counter(connection: &Connection, relation: &Relation) -> Outcome<Counter> {
    let (key, name) = (column_list(relation.key_columns()), quote_ident(&relation.name));
    let mut last: Option<i64> = value(connection, &format!("SELECT max({key}) FROM {name}"))?;
    if relation.autoincrement {
        let sql = "SELECT CAST(seq AS INTEGER) FROM sqlite_sequence WHERE name = ?1";
        last = last.max(rows(connection, sql, [&relation.name], |row| row.get(0))?.pop());
    }
    let last = last.filter(|last| *last > 0);
    Ok(Counter { name: relation.table_name(), value: last.unwrap_or(1), used: last.is_some() })
}
