//! What a publisher keeps in its progress.

use segue_core::{Checkpoint, Database, Result, Role, TableName};
use serde::{Deserialize, Serialize};

use crate::feed::topic_writer::Progress;
use crate::state::TableRecord;
use crate::workflow::capture;
use crate::{Stage, Status, TableStatus};

pub const PAIRING: &str = "pairing";
/// All changes before this [`Checkpoint`] are in the topics.
pub const CHECKPOINT: &str = "checkpoint";
pub const TABLES: &str = "table/";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TableState {
    pub record: TableRecord,
    pub step: Step,
    pub rows_sent: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Its changes are dropped, since the rows that are yet to be read will show them. If it
    /// `has_messages`, a truncation must come before those rows.
    Muted {
        has_messages: bool,
    },
    /// Its changes flow, and so many of its parts have been sent.
    Copying {
        done: usize,
        parts: usize,
    },
    Copied {
        parts: usize,
    },
}

impl Step {
    pub const UNCOPIED: Self = Self::Copying { done: 0, parts: 0 };

    /// The step of a table of which some changes cannot be told.
    pub fn muted(self) -> Self {
        Self::Muted { has_messages: self != Self::Muted { has_messages: false } }
    }
}

pub fn table_key(table: &TableName) -> String {
    format!("{TABLES}{table}")
}

pub fn part_key(table: &TableName, index: usize) -> String {
    format!("part/{table}/{index}")
}

/// Starts the keys of the rows that are *owed*: the log left out some of their values, and
/// consumers may not have these. Such a row is read from the table.
pub fn owed_prefix(table: &TableName) -> String {
    format!("owed/{table}/")
}

pub async fn report(source: &dyn Database, progress: &Progress, status: &mut Status) -> Result<()> {
    let mut is_copied = true;
    for key in progress.keys(TABLES) {
        let Some(TableState { record, step, rows_sent }) = progress.get(key)? else { continue };
        let (state, chunks_done, chunks) = match step {
            _ if !record.streamed => continue,
            Step::Muted { .. } | Step::UNCOPIED => ("waiting", 0, None),
            Step::Copying { done, parts } => ("copying", done, Some(parts)),
            Step::Copied { parts } => ("streaming", parts, Some(parts)),
        };
        is_copied &= matches!(step, Step::Copied { .. });
        status.tables.push(TableStatus {
            table: record.name.to_string(),
            state,
            chunks_done,
            chunks,
            rows_copied: rows_sent,
            bytes_copied: record.estimated_bytes * chunks_done as u64 / chunks.unwrap_or(1) as u64,
            estimated_rows: record.estimated_rows,
            estimated_bytes: record.estimated_bytes,
            verified: false,
        });
    }
    let checkpoint = progress.get::<Checkpoint>(CHECKPOINT)?;
    status.writable = Some(Role::Source);
    status.stage = match (&checkpoint, is_copied) {
        (None, _) => Stage::Preparing,
        (_, false) => Stage::Copying,
        (_, true) => Stage::Streaming,
    };
    let log = capture(source)?;
    let usage = log.usage().await?;
    status.source.log_retained_bytes = usage.map(|usage| usage.retained_bytes);
    status.source.log_lost = usage.is_some_and(|usage| usage.lost);
    let Some(checkpoint) = checkpoint else { return Ok(()) };
    status.add_lag(log, checkpoint.position).await
}
