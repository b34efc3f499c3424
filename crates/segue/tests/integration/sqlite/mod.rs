//! Moves between SQLite files. The tests write from another process than Segue's.

mod capture;
mod check;
mod demo;
mod schema;
mod switching;
mod values;

use segue_testkit::AnyDatabase;
use segue_testkit::sqlite::Database;
use segue_testkit::sqlite::driver::types::ValueRef;

use crate::support::Fixture;

type Files = Fixture<Database>;

/// A source in WAL mode that has run `sql`, and a target that does not exist.
fn files(sql: &str) -> Files {
    let fixture = Fixture::of(Database::create(), Database::absent());
    fixture.source.execute(sql);
    fixture
}

/// Every row, sorted, with each value's storage class and bits.
fn exact_rows(database: &Database, table: &str) -> Vec<String> {
    let spell = |value: ValueRef<'_>| match value {
        ValueRef::Text(bytes) => format!("text {}", bytes.escape_ascii()),
        ValueRef::Blob(bytes) => format!("blob {}", bytes.escape_ascii()),
        value => format!("{value:?}"),
    };
    let client = database.client();
    let mut query = client.prepare(&format!("SELECT * FROM {}", database.quote(table))).unwrap();
    let width = query.column_count();
    let rows = query.query_map([], |row| {
        Ok((0..width).map(|at| spell(row.get_ref_unwrap(at))).collect::<Vec<_>>().join(", "))
    });
    let mut rows: Vec<_> = rows.unwrap().map(Result::unwrap).collect();
    rows.sort_unstable();
    rows
}

#[track_caller]
fn assert_same_rows(Fixture { source, target, .. }: &Files) {
    assert_eq!(source.tables(), target.tables());
    for table in source.tables() {
        let [left, right] = [source, target].map(|side| exact_rows(side, &table));
        let first = left.iter().zip(&right).find(|(left, right)| left != right);
        assert_eq!(first, None, "a row of {table} differs");
        assert_eq!(left.len(), right.len(), "{table} has another number of rows");
    }
}

/// What the worker has logged must not say that it copied a table again.
#[track_caller]
fn assert_only_streamed(worker: &segue_testkit::Process) {
    assert!(!worker.stderr().contains("trying again"), "{}", worker.stderr());
}
