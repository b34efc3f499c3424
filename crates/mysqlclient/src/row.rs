//! Results, in text format.

use std::{borrow::Cow, str::FromStr};

use crate::{Column, Error, Result};

/// What one statement returned.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    /// For an UPDATE, the rows that changed; `info` has those that matched.
    pub affected: u64,
    pub warnings: u16,
    pub info: String,
}

impl Outcome {
    /// The index of the column with this name, in any case.
    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name))
    }
}

/// One result row. A column past the end reads as NULL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    values: Vec<Option<Value>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Value {
    text: Box<str>,
    /// Set if the value is not UTF-8.
    exact: Option<Box<[u8]>>,
}

impl Row {
    pub(crate) fn new(cells: &[Option<&[u8]>]) -> Self {
        let value = |bytes| match String::from_utf8_lossy(bytes) {
            Cow::Borrowed(text) => Value { text: text.into(), exact: None },
            Cow::Owned(text) => Value { text: text.into(), exact: Some(bytes.into()) },
        };
        Self { values: cells.iter().map(|cell| cell.map(value)).collect() }
    }

    /// Invalid UTF-8 shows as U+FFFD here; [`Row::bytes`] is always exact.
    pub fn get(&self, column: usize) -> Option<&str> {
        Some(&self.values.get(column)?.as_ref()?.text)
    }

    /// Like [`Row::get`], with NULL as the empty string.
    pub fn text(&self, column: usize) -> &str {
        self.get(column).unwrap_or_default()
    }

    pub fn bytes(&self, column: usize) -> Option<&[u8]> {
        let value = self.values.get(column)?.as_ref()?;
        Some(value.exact.as_deref().unwrap_or(value.text.as_bytes()))
    }

    /// Fails on NULL.
    pub fn parse<T: FromStr>(&self, column: usize) -> Result<T> {
        let value = self.get(column);
        value.and_then(|text| text.parse().ok()).ok_or_else(|| {
            let (found, wanted) = (value.unwrap_or("NULL"), std::any::type_name::<T>());
            Error::Protocol(format!("column {column} holds {found:.80}, which is not a {wanted}"))
        })
    }

    /// Whether the value is one of MySQL's spellings of true; NULL is not.
    pub fn flag(&self, column: usize) -> bool {
        matches!(self.get(column), Some("1" | "ON" | "YES"))
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }
}
