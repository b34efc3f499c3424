//! Compares rows across engines, in their normal form.

use super::{AnyDatabase, normal};
use crate::judge::{assert_none, first_difference};

/// Asserts that both have the same tables, and equal rows in each.
#[track_caller]
pub fn assert_equal_tables(source: &dyn AnyDatabase, target: &dyn AnyDatabase) {
    assert_none("rows", &table_differences(source, target));
}

/// Names each table whose rows differ, with the first row that does.
pub fn table_differences(source: &dyn AnyDatabase, target: &dyn AnyDatabase) -> Vec<String> {
    let [left, right] = [source, target].map(|database| {
        let mut tables = database.tables();
        tables.sort_unstable();
        tables
    });
    let common = left.iter().filter(|table| right.contains(table));
    let rows = common.filter_map(|table| table_difference(source, target, table));
    first_difference("tables", &left, &right, String::clone).into_iter().chain(rows).collect()
}

/// Compares the columns that the table has in the source.
pub fn table_difference(
    source: &dyn AnyDatabase,
    target: &dyn AnyDatabase,
    table: &str,
) -> Option<String> {
    let columns = source.columns(table);
    let [left, right] = [source, target].map(|database| {
        let name = database.quote(table);
        // Qualified, since SQLite takes an unknown name in double quotes for a string.
        let list = columns.iter().map(|column| format!("{name}.{}", database.quote(column)));
        let list = list.collect::<Vec<_>>().join(", ");
        let mut rows = database.rows(&format!("SELECT {list} FROM {name}"));
        rows.sort_unstable();
        rows
    });
    first_difference(table, &left, &right, normal::line)
}
