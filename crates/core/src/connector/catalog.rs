use std::collections::BTreeSet;

use async_trait::async_trait;

use crate::{Counter, Definitions, Part, Result, Table, TableName, Timeline};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Split {
    /// Whatever reads fastest here.
    Fastest,
    /// Parts that mean the same rows on the other side.
    ByKey,
}

#[async_trait]
pub trait Catalog {
    /// False if the server answers but has no such database.
    async fn exists(&self) -> Result<bool>;

    async fn timeline(&self) -> Result<Timeline>;

    /// The selected tables that hold rows.
    async fn tables(&self) -> Result<Vec<Table>>;

    /// Changes whenever a definition may have. Quick enough to ask for inside the pause.
    async fn stamp(&self) -> Result<String>;

    async fn definitions(&self) -> Result<Definitions>;

    /// The names by which statements reach the selected data: tables, parents, views, counters, indexes.
    async fn relation_names(&self) -> Result<BTreeSet<TableName>>;

    /// Parts of about `part_bytes` that cover the table, and rows added to it later.
    async fn split(&self, table: &Table, split: Split, part_bytes: u64) -> Result<Vec<Part>>;

    async fn has_rows(&self, table: &Table) -> Result<bool>;

    /// The counters that `tables` use, and those of no table unless the user listed tables.
    async fn counters(&self, tables: &[Table]) -> Result<Vec<Counter>>;
}
