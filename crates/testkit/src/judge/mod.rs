//! Comparisons of two databases that share no code with Segue.

mod dump;
mod rows;
mod schema;

pub(crate) use rows::first_difference;
pub use rows::{assert_same_rows, assert_same_table, row_differences};
pub use schema::{assert_same_schema, schema_differences};

use crate::database::Database;

/// Whether the `_segue` schema and Segue's triggers and publications count as differences.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SegueObjects {
    Ignore,
    Compare,
}

/// Asserts equal schemas and equal rows, apart from Segue's own objects.
#[track_caller]
pub fn assert_same(source: &Database, target: &Database) {
    assert_same_schema(source, target, SegueObjects::Ignore);
    assert_same_rows(source, target);
}

/// Describes each object of this database that has "segue" in its name.
pub fn leftovers(database: &Database) -> Vec<String> {
    database.column(
        "SELECT kind || ' ' || name || place FROM (
             SELECT 'slot', slot_name, '' FROM pg_replication_slots
                 WHERE database = current_database()
             UNION ALL SELECT 'publication', pubname, '' FROM pg_publication
             UNION ALL SELECT 'trigger', tgname, ' on ' || tgrelid::regclass FROM pg_trigger
             UNION ALL SELECT 'event trigger', evtname, '' FROM pg_event_trigger
             UNION ALL SELECT 'schema', nspname, '' FROM pg_namespace
         ) AS objects (kind, name, place)
         WHERE name ILIKE '%segue%' ORDER BY 1",
    )
}

#[track_caller]
pub(crate) fn assert_none(what: &str, differences: &[String]) {
    assert!(
        differences.is_empty(),
        "{what} differ (- source, + target)\n{}",
        differences.join("\n")
    );
}
