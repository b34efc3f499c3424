use serde::{Deserialize, Serialize};

use crate::{Definitions, Finding, Table, TableName};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    Copy,
    Move,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// In order, before any row.
    Tables,
    /// In any order and side by side, once the rows are in.
    Indexes,
    /// In order, once all tables show the same instant.
    Constraints,
}

/// A statement that builds part of the target. It runs in a transaction, maybe with others.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub phase: Phase,
    /// For people: `INDEX public.orders_day`.
    pub label: String,
    pub sql: String,
    /// Drops what `sql` made, without cascading. `None` if it made no object of its own.
    pub undo: Option<String>,
    pub table: Option<TableName>,
}

/// What a check found, and what a move would do.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub findings: Vec<Finding>,
    pub creates_target: bool,
    /// As the source has them.
    pub tables: Vec<Table>,
    /// Tables that the target already has, and whose definitions are left alone.
    pub supplied: Vec<TableName>,
    pub steps: Vec<Step>,
    /// The source's definitions that `steps` were made from.
    pub definitions: Definitions,
    /// For the tables whose definitions differ between the sides.
    pub mappings: Vec<TableMapping>,
}

#[derive(Debug, Clone, Serialize)]
pub struct TableMapping {
    pub from: String,
    pub to: String,
    pub columns: Vec<ColumnMapping>,
}

/// A side's name and type are empty if it has no such column.
#[derive(Debug, Clone, Default, Serialize)]
pub struct ColumnMapping {
    pub from: String,
    pub from_type: String,
    pub to: String,
    pub to_type: String,
    pub note: String,
}

impl Step {
    pub fn new(phase: Phase, label: impl Into<String>, sql: impl Into<String>) -> Self {
        Self { phase, label: label.into(), sql: sql.into(), undo: None, table: None }
    }

    #[must_use]
    pub fn undone_by(self, undo: impl Into<String>) -> Self {
        Self { undo: Some(undo.into()), ..self }
    }

    #[must_use]
    pub fn of(self, table: &TableName) -> Self {
        Self { table: Some(table.clone()), ..self }
    }
}
