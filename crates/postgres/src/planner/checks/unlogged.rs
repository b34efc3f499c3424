//! Unlogged tables reach no stream, so a switch copies them again while writes are held.

use segue_core::Finding;
use segue_core::findings::warning;

use crate::catalog::Relation;
use crate::sql::qualified;

const MEGABYTE: u64 = 1 << 20;
/// Takes about a second to copy.
const LARGE_BYTES: u64 = 64 * MEGABYTE;

pub fn check(tables: &[&Relation]) -> Vec<Finding> {
    let finding = |table: &&Relation| {
        let (name, bytes) = (&table.name, table.heap_bytes + table.toast_bytes);
        let id = format!("unlogged:{name}");
        let message = format!(
            "{name} is unlogged, so its {} MB are copied again inside the pause",
            bytes.div_ceil(MEGABYTE)
        );
        let fix = format!("on the source: ALTER TABLE {} SET LOGGED;", qualified(name));
        if bytes > LARGE_BYTES {
            Finding::choice(
                id,
                message,
                fix,
                "have the longer pause, and give the switch a --timeout for it",
            )
        } else {
            warning(id, message, fix)
        }
    };
    tables.iter().filter(|table| table.unlogged && !table.partitioned).map(finding).collect()
}
