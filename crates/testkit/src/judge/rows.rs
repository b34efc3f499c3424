//! Compares rows by their text.

use std::collections::BTreeSet;
use std::io::BufRead;

use postgres::Client;

use super::assert_none;
use crate::database::{Database, Role, succeed};

/// Overrides every database or role setting that changes how a value is printed.
const SESSION: &str = "
    SET search_path = ''; SET DateStyle = 'ISO, YMD'; SET IntervalStyle = postgres;
    SET TimeZone = 'UTC'; SET extra_float_digits = 3; SET bytea_output = hex;
    SET lc_monetary = 'C'; SET statement_timeout = 0;
    BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/// A materialized view that was never filled cannot be read, so it counts as absent.
const RELATIONS: &str = "
    SELECT c.oid::regclass::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'm') AND c.relispopulated
      AND n.nspname NOT IN ('information_schema', '_segue') AND n.nspname !~ '^pg_'";

const LARGE_OBJECTS: &str = "SELECT oid, lo_get(oid) FROM pg_largeobject_metadata";

const SHOWN_CHARACTERS: usize = 300;

/// Asserts equal rows in every table, materialized view and large object outside `_segue`.
#[track_caller]
pub fn assert_same_rows(source: &Database, target: &Database) {
    assert_none("rows", &row_differences(source, target));
}

/// Asserts equal rows in one table, named with its schema, and in its partitions or children.
#[track_caller]
pub fn assert_same_table(source: &Database, target: &Database, table: &str) {
    let mut clients = [source, target].map(open);
    let difference = compare(&mut clients, table, &format!("TABLE {table}"));
    assert_none("rows", difference.as_slice());
}

/// Names each relation whose rows differ, with the first row that does.
pub fn row_differences(source: &Database, target: &Database) -> Vec<String> {
    let mut clients = [source, target].map(open);
    let [left, right] = clients.each_mut().map(relations);
    let mut differences = Vec::new();
    differences.extend(left.difference(&right).map(|name| format!("{name}: only in the source")));
    differences.extend(right.difference(&left).map(|name| format!("{name}: only in the target")));
    for name in left.intersection(&right) {
        differences.extend(compare(&mut clients, name, &format!("TABLE ONLY {name}")));
    }
    differences.extend(compare(&mut clients, "large objects", LARGE_OBJECTS));
    differences
}

fn open(database: &Database) -> Client {
    let mut client = database.client_as(Role::Superuser);
    succeed(SESSION, client.batch_execute(SESSION));
    client
}

fn relations(client: &mut Client) -> BTreeSet<String> {
    succeed(RELATIONS, client.query(RELATIONS, &[])).iter().map(|row| row.get(0)).collect()
}

fn compare(clients: &mut [Client; 2], name: &str, query: &str) -> Option<String> {
    let [left, right] = clients.each_mut().map(|client| sorted_rows(client, query));
    first_difference(name, &left, &right, |row| String::from_utf8_lossy(row).into_owned())
}

/// Describes how two sorted lists of rows differ, if they do.
pub(crate) fn first_difference<Row: PartialEq>(
    name: &str,
    left: &[Row],
    right: &[Row],
    spell: impl Fn(&Row) -> String,
) -> Option<String> {
    if left == right {
        return None;
    }
    let show = |row: Option<&Row>| match row {
        Some(row) => spell(row).chars().take(SHOWN_CHARACTERS).collect(),
        None => "(no more rows)".to_owned(),
    };
    let first = left.iter().zip(right).take_while(|(left, right)| left == right).count();
    Some(format!(
        "{name}: {} rows against {}; in sorted order, the first that differ are\n  - {}\n  + {}",
        left.len(),
        right.len(),
        show(left.get(first)),
        show(right.get(first)),
    ))
}

fn sorted_rows(client: &mut Client, query: &str) -> Vec<Vec<u8>> {
    let reader = succeed(query, client.copy_out(&format!("COPY ({query}) TO STDOUT")));
    let mut rows: Vec<_> = reader.split(b'\n').map(|row| row.expect("read a row")).collect();
    rows.sort_unstable();
    rows
}
