//! Reading in the order of one column, whatever the storage classes of its values.

use async_trait::async_trait;
use segue_core::{Cell, Cursor, Result, Row, Rows, Span, Table, no_cursor, nth_or_last};

use super::{Instant, query};
use crate::Sqlite;
use crate::catalog::relation;
use crate::sql::{quote_ident, rows};

pub struct ByColumn<'a> {
    database: &'a Sqlite,
    /// Set if the reads are to share a snapshot.
    instant: Option<&'a Instant>,
    table: &'a Table,
    column: &'a str,
    /// Qualified, because SQLite takes a quoted name that no column has for a text.
    value: String,
}

impl<'a> ByColumn<'a> {
    pub(super) fn new(
        database: &'a Sqlite,
        instant: Option<&'a Instant>,
        table: &'a Table,
        column: &'a str,
    ) -> Result<Self> {
        relation(table).attribute(column).ok_or_else(|| no_cursor(table, column))?;
        let value = format!("{}.{}", quote_ident(&table.name.name), quote_ident(column));
        Ok(Self { database, instant, table, column, value })
    }

    /// `after` is the first parameter.
    fn beyond(&self, after: Option<&[u8]>) -> String {
        format!("{} {}", self.value, if after.is_some() { "> ?1" } else { "IS NOT NULL" })
    }

    async fn read(&self, sql: String, parameters: [Option<&[u8]>; 2]) -> Result<Box<dyn Rows>> {
        let parameters = Row::pack(parameters.map(|it| it.map_or(Cell::Null, Cell::Value)));
        match self.instant {
            Some(instant) => instant.request(sql, vec![parameters.into()]),
            None => Instant::open(self.database).await?.request(sql, vec![parameters.into()]),
        }
    }
}

#[async_trait]
impl Cursor for ByColumn<'_> {
    async fn missing_index(&self) -> Result<Option<String>> {
        let (table, column) = (&self.table.name.name, self.column);
        let (name, value) = (quote_ident(table), &self.value);
        let sql = format!("EXPLAIN QUERY PLAN SELECT {value} FROM {name} ORDER BY {value}");
        let plan = self
            .database
            .query(move |connection, _| rows(connection, &sql, [], |row| row.get::<_, String>(3)));
        let sorts = plan.await?.iter().any(|step| step.starts_with("USE TEMP B-TREE"));
        let index = quote_ident(&format!("{table}_{column}"));
        Ok(sorts.then(|| format!("CREATE INDEX {index} ON {name} ({});", quote_ident(column))))
    }

    async fn step(&self, after: Option<&[u8]>, nth: Option<u64>) -> Result<Option<Vec<u8>>> {
        let (name, value, beyond) =
            (quote_ident(&self.table.name.name), &self.value, self.beyond(after));
        let row = nth_or_last(nth);
        let sql = format!("SELECT {value} FROM {name} WHERE {beyond} ORDER BY {value} {row}");
        let found = self.read(sql, [after, None]).await?.next().await?;
        Ok(found.and_then(|chunk| match Row(&chunk.bytes).cells().next() {
            Some(Cell::Value(value)) => Some(value.to_vec()),
            _ => None,
        }))
    }

    async fn rows(&self, span: &Span) -> Result<Box<dyn Rows>> {
        let value = &self.value;
        let (in_span, bounds) = match span {
            Span::Unset => (format!("{value} IS NULL"), [None, None]),
            Span::Values { after, through } => {
                let in_span = format!("{} AND {value} <= ?2", self.beyond(after.as_deref()));
                (in_span, [after.as_deref(), Some(&through[..])])
            }
        };
        let select = query::select(self.table, &quote_ident(&self.table.name.name), &in_span);
        self.read(format!("{select} ORDER BY {value}"), bounds).await
    }
}
