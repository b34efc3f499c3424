//! Reading by a field whose value grows, which takes no log and no right but to read.

use std::ops::RangeInclusive;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, Rows, Table};

/// One table in the order of one field. Only the server compares the field's values, and only
/// the connector knows how they are spelled here.
#[async_trait]
pub trait Cursor: Send + Sync {
    /// The statement that creates an index on the field, if none serves these reads.
    async fn missing_index(&self) -> Result<Option<String>>;

    /// The value of the `nth` row beyond `after`, from 1, or else of the last, if there is that row.
    async fn step(&self, after: Option<&[u8]>, nth: Option<u64>) -> Result<Option<Vec<u8>>>;

    /// Like [`packed_rows`](crate::Reader::packed_rows), in the order of the field.
    async fn rows(&self, span: &Span) -> Result<Box<dyn Rows>>;
}

/// Some of a table's rows. Those that share a value of the field are never divided.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Span {
    /// The field is NULL or missing.
    Unset,
    Values {
        after: Option<Vec<u8>>,
        through: Vec<u8>,
    },
}

/// For a `field` that a table lacks, or that has a type without an order.
pub fn no_cursor(table: &Table, field: &str) -> Error {
    let name = &table.name;
    Error::failed(match table.columns.iter().find(|column| column.name == field) {
        Some(column) => format!("{name} cannot be sorted by {field}, a {}", column.type_name),
        None => format!("{name} has no column {field}"),
    })
}

/// One cursor for each group of a table's entries, which are numbered from 1 within their group.
#[async_trait]
pub trait Series: Send + Sync {
    /// Where it is, without any secret.
    fn address(&self) -> String;

    /// Each group with its highest number. Fails, naming it, if an entry lacks either.
    async fn groups(&self) -> Result<Vec<(String, i64)>>;

    /// The entries with these numbers, in order. Each is three packed cells: its number as eight
    /// bytes in little-endian order, and its key and its value as text.
    async fn entries(&self, group: &str, numbers: &[RangeInclusive<i64>]) -> Result<Box<dyn Rows>>;
}

/// What follows `ORDER BY` and the field, in SQL, to pick the row of a [`Cursor::step`].
pub fn nth_or_last(nth: Option<u64>) -> String {
    nth.map_or("DESC LIMIT 1".to_owned(), |nth| format!("LIMIT 1 OFFSET {}", nth - 1))
}
