use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, Row, TableName};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub type_name: String,
    /// Computed by the database: verified, but never written.
    pub generated: bool,
    /// Set if the table does not have it, and reading works it out from this SQL.
    pub expression: Option<String>,
}

/// A table that holds rows, as one database has it. Each partition is a table of its own.
///
/// A connector may get it back with fewer columns, in another order, and with another key or none.
#[derive(Debug, Clone)]
pub struct Table {
    pub name: TableName,
    pub columns: Vec<Column>,
    /// Columns that identify a row at every instant. Empty if there are none.
    pub key: Vec<String>,
    /// A condition, in the database's SQL, that the rows to be read must meet.
    pub filter: Option<String>,
    /// Whether its changes reach the log. If not, it is copied again during a switch.
    pub streamed: bool,
    /// Whether rows constrain each other by more than the key, as with a second unique index.
    pub has_other_unique: bool,
    pub estimated_rows: u64,
    pub estimated_bytes: u64,
    /// Changes when the rows are written anew, whether or not their values change.
    pub storage: String,
    /// Changes when a column is altered, even to what it was.
    pub revision: String,
    /// Digests of what gives rows their meaning, such as which column has which name, or an enum's
    /// labels. More may come, but once one has gone, the rows have changed without a trace.
    pub anchors: BTreeSet<i64>,
    /// What only the connector that described the table understands.
    pub details: Arc<dyn Any + Send + Sync>,
}

impl Table {
    pub fn is_keyed(&self) -> bool {
        !self.key.is_empty()
    }

    /// The columns that rows and changes carry, in their order.
    pub fn written_columns(&self) -> impl Iterator<Item = &str> + Clone {
        self.columns.iter().filter(|column| !column.generated).map(|column| column.name.as_str())
    }

    /// The columns of a [`Key`](crate::Key).
    pub fn identity_columns(&self) -> Vec<&str> {
        if self.is_keyed() {
            self.key.iter().map(String::as_str).collect()
        } else {
            self.written_columns().collect()
        }
    }

    pub fn describe_key(&self, key: Row<'_>) -> String {
        key.describe(self.identity_columns())
    }

    /// Columns and key as text that does not depend on the order of columns.
    pub fn shape(&self) -> String {
        let mut columns: Vec<_> = self.columns.iter().map(Column::describe).collect();
        columns.sort();
        format!("{} key {:?} streamed {}", columns.join(", "), self.key_set(), self.streamed)
    }

    fn key_set(&self) -> BTreeSet<&str> {
        self.key.iter().map(String::as_str).collect()
    }

    /// This table with `other`'s key and order of columns, or an error that says how they differ.
    pub fn ordered_like(&self, other: &Table) -> Result<Table> {
        let only_in = |a: &Table, b: &Table| {
            let extra = a.columns.iter().filter(|column| !b.columns.contains(column));
            extra.map(Column::describe).collect::<Vec<_>>().join(", ")
        };
        let mut differences = Vec::new();
        for (verb, columns) in [("lacks", only_in(other, self)), ("has", only_in(self, other))] {
            if !columns.is_empty() {
                differences.push(format!("{verb} column {columns}"));
            }
        }
        if !differences.is_empty() {
            return Err(Error::failed(format!("{} {}", self.name, differences.join(" and "))));
        }
        Ok(Table {
            columns: other.columns.clone(),
            key: other.key.clone(),
            has_other_unique: self.has_other_unique
                || (self.is_keyed() && self.key_set() != other.key_set()),
            ..self.clone()
        })
    }
}

impl Column {
    fn describe(&self) -> String {
        format!(
            "{} {}{}",
            self.name,
            self.type_name,
            if self.generated { " generated" } else { "" }
        )
    }
}

/// Every object in a selection, by a name such as `INDEX public.orders_day`.
pub type Definitions = BTreeMap<String, Definition>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    /// Of the definition, without whatever Segue added to it.
    pub digest: u64,
    /// The table that it is, or is part of.
    pub table: Option<TableName>,
}

/// A generator of ids, such as a sequence.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Counter {
    pub name: TableName,
    /// The last value handed out or reserved, or, if not `used`, the first one to come.
    pub value: i64,
    pub used: bool,
}
