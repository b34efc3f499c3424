use std::fmt;

use async_trait::async_trait;

use crate::{Codec, Kind, Result, Row, Table, TableName};

/// A family of servers that share their SQL and spell their cells alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Postgres,
    /// MariaDB too.
    MySql,
    Sqlite,
    Mongo,
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Postgres => "PostgreSQL",
            Self::MySql => "MySQL",
            Self::Sqlite => "SQLite",
            Self::Mongo => "MongoDB",
        })
    }
}

/// What a column's definition says beside its type.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Declaration {
    pub not_null: bool,
    pub default: Option<ColumnDefault>,
    /// Whether the change stream can carry the column even if it is generated.
    pub is_always_logged: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ColumnDefault {
    /// As the server prints it, without quotes.
    Constant(String),
    /// The next number of a sequence, the time, or another function's result.
    Call,
}

/// What it takes to carry rows to another engine, or into another shape.
#[async_trait]
pub trait Dialect {
    fn engine(&self) -> Engine;

    /// The values that a column can hold.
    fn kind(&self, table: &Table, column: &str) -> Kind;

    /// `None` if the column's cells are in their plain form already. `other` is the kind of the
    /// column on the other side, for engines whose columns leave the type to each value.
    fn codec(&self, table: &Table, column: &str, other: &Kind) -> Option<Box<dyn Codec>>;

    /// `table` with `filter`, and with one more column for each pair of a name and an expression.
    /// Fails if the server refuses any of this SQL, or its result depends on more than the row.
    async fn compute(
        &self,
        table: &Table,
        expressions: &[(String, String)],
        filter: Option<&str>,
    ) -> Result<Table>;

    /// Has the server work out what reading `computed` would yield for each of `rows`, which are
    /// complete rows of `table`. `None` stands for a row that the filter leaves out.
    async fn evaluate(
        &self,
        table: &Table,
        computed: &Table,
        rows: &[Row<'_>],
    ) -> Result<Vec<Option<Vec<u8>>>>;

    /// Says nothing in an engine that leaves most of it to each value.
    fn declaration(&self, _table: &Table, _column: &str) -> Declaration {
        Declaration::default()
    }

    /// The cell, such as a zero date, that means "no value" in a column that cannot be NULL.
    fn stand_in_for_null(&self, _table: &Table, _column: &str) -> Option<Vec<u8>> {
        None
    }

    /// The name of the [`Counter`](crate::Counter) that numbers the rows of `table`, if it can
    /// have one.
    fn counter_name(&self, table: &Table) -> Option<TableName> {
        Some(table.name.clone())
    }
}
