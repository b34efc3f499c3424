//! A small database to move, and ways to tell where its writes go.

use segue_testkit::{Database, FENCED, Role, Side, Workload, assert_same, leftovers};

use crate::support::{Fixture, assert_no_leftovers};

/// Makes a table of a few thousand items several chunks.
pub const SMALL_CHUNKS: [&str; 4] = ["--chunk-bytes", "64KiB", "--jobs", "2"];

/// A fixture whose source holds a hundred items.
pub fn shop() -> Fixture {
    Fixture::new().with_items(100)
}

impl Fixture {
    /// Creates `items`, and an empty `visits` that has no key.
    pub fn with_items(self, count: u32) -> Self {
        self.source.execute(&format!(
            "CREATE TABLE items (id serial PRIMARY KEY, stock int NOT NULL DEFAULT 0, name text);
             INSERT INTO items (name) SELECT md5(n::text) FROM generate_series(1, {count}) n;
             CREATE TABLE visits (item int);
             ANALYZE items"
        ));
        self
    }

    pub fn side(&self, side: Side) -> &Database {
        match side {
            Side::Source => &self.source,
            Side::Target => &self.target,
        }
    }

    pub fn start_writers(&self) -> Workload {
        Workload::start(&self.source, &self.target)
    }

    /// The side that takes writes. Fails if both do.
    #[track_caller]
    pub fn writable(&self) -> Option<Side> {
        match [&self.source, &self.target].map(takes_writes) {
            [true, true] => panic!("both sides take writes"),
            [true, false] => Some(Side::Source),
            [false, true] => Some(Side::Target),
            [false, false] => None,
        }
    }

    /// Stops the writers, and holds both sides to their ledger and to each other.
    #[track_caller]
    pub fn assert_nothing_lost(&self, writers: Workload) {
        let ledger = writers.stop();
        self.wait();
        ledger.assert_matches(&self.source);
        ledger.assert_matches(&self.target);
        assert_same(&self.source, &self.target);
    }

    /// After `complete`, only the fence on a source that was kept may remain.
    #[track_caller]
    pub fn assert_only_the_fence_is_left(&self) {
        assert_no_leftovers(&self.target);
        let mut left = leftovers(&self.source);
        left.retain(|object| !object.starts_with("trigger ") && object != "schema _segue");
        left.extend(self.source.column::<String>(
            "SELECT relname::text FROM pg_class
             WHERE relnamespace = to_regnamespace('_segue') AND relname !~ '^fence_'",
        ));
        assert_eq!(left, [""; 0], "Segue left more than a fence in the source");
    }
}

#[track_caller]
pub fn takes_writes(database: &Database) -> bool {
    match database.client().batch_execute("DELETE FROM items WHERE false") {
        Ok(()) => true,
        Err(error) if error.code().is_some_and(|state| state.code() == FENCED) => false,
        Err(error) => panic!("expected success or {FENCED}, but got {error:?}"),
    }
}

/// Writes behind a workflow's fence, as only its applier should.
#[track_caller]
pub fn tamper(database: &Database, workflow: &str, sql: &str) {
    database.execute_as(Role::Superuser, &format!("SET segue.writer = '{workflow}'; {sql}"));
}

pub fn count(database: &Database, table: &str) -> i64 {
    database.scalar(&format!("SELECT count(*) FROM {table}"))
}

/// The names of all tables, views, sequences and indexes that are not PostgreSQL's own.
pub fn relations(database: &Database) -> Vec<String> {
    database.column(
        "SELECT c.oid::regclass::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
         WHERE nspname <> 'information_schema' AND nspname !~ '^pg_' ORDER BY 1",
    )
}
