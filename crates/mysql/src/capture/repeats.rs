//! MySQL 9.6 logs cascades itself. One that leads back to the row it began at logs that row twice.

use foldhash::HashSet;
use segue_core::{Row, TableId};
use xxhash_rust::xxh3::xxh3_128_with_seed;

const MOST_ROWS: usize = 1 << 20;

/// The rows that the current statement has deleted or replaced, in tables that are on a cycle.
#[derive(Default)]
pub struct Repeats(HashSet<u128>);

impl Repeats {
    /// Whether `old` is gone already. `None` if there are too many rows to tell.
    pub fn note(
        &mut self,
        table: TableId,
        old: Option<Row<'_>>,
        new: Option<Row<'_>>,
    ) -> Option<bool> {
        let hash = |row: Row<'_>| xxh3_128_with_seed(row.0, table.into());
        if self.0.len() >= MOST_ROWS {
            return None;
        }
        let is_repeat = old.is_some_and(|old| !self.0.insert(hash(old)));
        if let Some(new) = new {
            self.0.remove(&hash(new));
        }
        Some(is_repeat)
    }
}
