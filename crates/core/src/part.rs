use serde::{Deserialize, Serialize};

use crate::Key;

/// Some of a table's rows. Starts are included, ends are not, and `None` is unbounded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Whole,
    /// A physical range, which has a meaning only while [`Table::storage`](crate::Table) holds.
    Pages {
        start: u64,
        end: Option<u64>,
        storage: String,
    },
    /// Bounds on the leading columns of the key.
    KeyRange {
        start: Option<Vec<String>>,
        end: Option<Vec<String>>,
    },
    Keys(Vec<Key>),
}
