use serde::{Deserialize, Serialize};

use crate::{Key, Table};

/// Some of a table's rows. Starts are included, ends are not, and `None` is unbounded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Whole,
    /// A physical range, which has a meaning only while [`Table::storage`] holds.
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

impl Part {
    /// Whether the table has been rewritten, so that this part no longer means the same rows.
    pub fn is_void(&self, table: &Table) -> bool {
        matches!(self, Self::Pages { storage, .. } if *storage != table.storage)
    }
}
