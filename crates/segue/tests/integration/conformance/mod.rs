//! What every connector must do, written once.
//!
//! To add an engine, implement [`TestDatabase`] for it and call `conformance!`.

mod scenarios;

use std::collections::BTreeMap;

use segue_testkit::Failure;

pub type Rows = BTreeMap<i64, String>;

/// A write that a fence refused. Any other failure panics.
#[derive(Debug, PartialEq, Eq)]
pub struct Fenced;

/// An empty database, reached without Segue. Its tables map an integer key to a text.
pub trait TestDatabase: Sized {
    /// The column that `verify` names when a row's text differs.
    const VALUE: &str = "value";

    /// If not, reports the test as skipped.
    fn is_installed() -> bool {
        true
    }

    /// A source and a target.
    fn pair() -> (Self, Self);

    fn url(&self) -> String;

    fn create_table(&self, table: &str);

    /// Inserts or replaces rows, in one transaction.
    fn put(&self, table: &str, rows: &Rows) -> Result<(), Fenced>;

    fn delete(&self, table: &str, key: i64) -> Result<(), Fenced>;

    /// Changes a row behind the fence of a workflow.
    fn corrupt(&self, workflow: &str, table: &str, key: i64);

    /// `None` if there is no such table.
    fn rows(&self, table: &str) -> Option<Rows>;

    /// The helper objects that Segue has in this database.
    fn leftovers(&self) -> Vec<String>;
}

fn outcome(result: Result<(), Failure>) -> Result<(), Fenced> {
    match result {
        Ok(()) => Ok(()),
        Err(Failure::Fenced) => Err(Fenced),
        Err(failure) => panic!("a write failed: {failure:?}"),
    }
}

macro_rules! conformance {
    ($database:ty) => {
        conformance!($database:
            copy_makes_an_equal_target_and_leaves_nothing,
            move_copies_and_then_streams_every_kind_of_change,
            verify_finds_a_changed_row_and_repair_mends_it,
            switch_and_reverse_leave_one_side_writable_and_the_other_current,
            complete_frees_the_target_and_keeps_the_source_closed,
            abort_frees_the_source_and_empties_the_target,
            a_killed_move_resumes_in_the_copy_and_in_the_stream
        );
    };
    ($database:ty: $($scenario:ident),+) => {
        $(
            #[test]
            fn $scenario() {
                if <$database as $crate::conformance::TestDatabase>::is_installed() {
                    $crate::conformance::scenarios::$scenario::<$database>();
                }
            }
        )+
    };
}

// After the macro, which they use.
mod mongo;
mod mysql;
mod postgres;
mod sqlite;
