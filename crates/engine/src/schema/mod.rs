//! Schema changes reach neither the stream nor the fence, so catalogs are compared all along.

mod reconcile;
mod truncation;
mod watch;

use std::collections::BTreeSet;

pub use reconcile::reconcile;
use segue_core::{Definitions, Table};
pub use truncation::TruncationWatch;
pub use watch::SchemaWatch;

use crate::state::TableRecord;

/// The names of the objects that were created, changed or dropped.
fn changed_objects<'a>(before: &'a Definitions, now: &'a Definitions) -> BTreeSet<&'a String> {
    before.keys().chain(now.keys()).filter(|name| before.get(*name) != now.get(*name)).collect()
}

/// Whether the table's rows can no longer be told from what was copied and streamed.
pub fn needs_copy(record: &TableRecord, table: &Table) -> bool {
    // Altering a column can rewrite every value and leave the definition as it was.
    record.shape != table.shape()
        || !record.anchors.is_subset(&table.anchors)
        || (record.storage != table.storage && record.revision != table.revision)
}
