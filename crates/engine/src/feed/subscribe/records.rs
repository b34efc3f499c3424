//! What a subscription stores in the target.

use std::ops::Range;

use segue_core::{Error, Message, Step, TableName, WorkflowName};
use segue_envelope::read::Format;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::order::{Cut, Seen};
use crate::state::Record;

#[derive(Serialize, Deserialize)]
pub struct Subscription {
    /// As the URL names them.
    pub topics: String,
    pub created_target: bool,
}

impl Record for Subscription {
    const KIND: &'static str = "subscription/";
}

/// Stored before the table is made, since a definition may commit by itself.
#[derive(Serialize, Deserialize)]
pub struct Created {
    pub number: usize,
    pub table: TableName,
    pub undo: Vec<Step>,
}

impl Record for Created {
    const KIND: &'static str = "created/";

    fn id(&self) -> String {
        format!("{:010}", self.number)
    }
}

/// How far one topic has been applied.
#[derive(Default, Serialize, Deserialize)]
pub struct Followed {
    pub topic: String,
    pub format: Option<Format>,
    pub table: Option<TableName>,
    /// Whether it is from MongoDB, which a tombstone does not say.
    pub has_documents: bool,
    /// One for each partition.
    pub marks: Vec<Mark>,
    /// The last truncation.
    pub cut: Option<Cut>,
    /// The partition that has the changes to a table without a key.
    pub keyless_partition: Option<usize>,
    pub messages: u64,
    pub bytes: u64,
}

impl Record for Followed {
    const KIND: &'static str = "topic/";

    fn id(&self) -> String {
        self.topic.clone()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Mark {
    /// `None` stands for the first offset that the partition holds.
    pub next: Option<i64>,
    /// The offset and digest of the last message, by which a topic that was made anew is noticed.
    pub last: Option<(i64, u64)>,
    /// Whether it is read again for a truncation, and must show that nothing later was discarded.
    pub is_in_doubt: bool,
    pub seen: Seen,
}

pub fn digest(message: &Message) -> u64 {
    let key = xxh3_64(message.key.as_deref().unwrap_or_default());
    xxh3_64_with_seed(message.value.as_deref().unwrap_or_default(), key)
}

impl Followed {
    pub fn lag(&self, ranges: &[Range<i64>]) -> u64 {
        let behind = |(number, range): (usize, &Range<i64>)| {
            let next = self.marks.get(number).and_then(|mark| mark.next).unwrap_or(range.start);
            (range.end - next).max(0) as u64
        };
        ranges.iter().enumerate().map(behind).sum()
    }

    /// Why the topic cannot be read on, if the broker holds `ranges` of it.
    pub fn obstacle(&self, ranges: &[Range<i64>]) -> Option<String> {
        let obstacle = |(number, mark): (usize, &Mark)| match (mark.next?, ranges.get(number)) {
            (0, _) if mark.last.is_none() && ranges.is_empty() => None,
            (next, Some(range)) if next < range.start => Some(format!(
                "the broker has discarded offsets {next} to {} of partition {number}",
                range.start - 1
            )),
            (next, Some(range)) if next <= range.end => None,
            _ => Some(RECREATED.to_owned()),
        };
        self.marks.iter().enumerate().find_map(obstacle)
    }

    pub fn lost(&self, workflow: &WorkflowName, cause: &str) -> Error {
        Error::failed(format!("cannot go on with topic {}: {cause}", self.topic)).hint(format!(
            "have the producer send all rows again, then start over: segue abort {workflow}"
        ))
    }
}

pub const RECREATED: &str = "it was deleted or recreated after messages of it were applied";
