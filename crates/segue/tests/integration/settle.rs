//! Rows that change while their table is being copied.

use segue_testkit::NEWEST;

use crate::running::{Running, filled};
use crate::support::Fixture;

/// Every hundredth body is stored out of line, so updates leave it out of the stream.
const DOCUMENTS: &str = "
    CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, n int DEFAULT 0, body text);
    ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
    INSERT INTO t SELECT n, n, 0, repeat(md5(n::text), CASE WHEN n % 100 = 0 THEN 100 ELSE 3 END)
      FROM generate_series(1, 4000) n";

/// Version 13 is copied by ranges of keys, later ones by ranges of pages.
#[track_caller]
fn assert_settles(transactions: &[&str]) {
    for version in [13, NEWEST] {
        let mut running = Running::mid_copy(filled(Fixture::versions(version, NEWEST), DOCUMENTS));
        transactions.iter().for_each(|sql| running.source.execute(sql));
        running.release();
        running.assert_converges();
    }
}

#[test]
fn rows_that_cross_between_copied_and_uncopied_chunks_arrive_once() {
    assert_settles(&[
        "DELETE FROM t WHERE id BETWEEN 10 AND 200",
        "VACUUM t",
        "UPDATE t SET id = -id WHERE id > 3900",
        "UPDATE t SET id = id + 10000 WHERE id BETWEEN 1 AND 9",
        "UPDATE t SET n = 1 WHERE id BETWEEN 201 AND 260 OR id BETWEEN 3800 AND 3850",
    ]);
}

#[test]
fn rows_that_trade_keys_keep_their_own_untouched_large_values() {
    assert_settles(&[
        "UPDATE t SET id = 0 WHERE id = 100",
        "UPDATE t SET id = 100 WHERE id = 3900",
        "UPDATE t SET id = 3900 WHERE id = 0",
        "UPDATE t SET id = 5000 WHERE id = 200",
        "INSERT INTO t VALUES (200, -1, 0, repeat('new', 2000))",
    ]);
}

#[test]
fn a_key_that_is_reused_after_the_reread_gets_no_other_rows_large_value() {
    let mut running = Running::mid_copy(filled(Fixture::new(), DOCUMENTS));
    running.source.execute("UPDATE t SET id = 5000 WHERE id = 100");
    running.worker.kill();
    running.resume_held_at("settle.table.before");
    running
        .source
        .execute("UPDATE t SET id = 6000 WHERE id = 5000; UPDATE t SET id = 5000 WHERE id = 3900");
    running.release();
    running.assert_converges();
}

#[test]
fn a_unique_value_that_moves_between_chunks_does_not_break_its_index() {
    assert_settles(&[
        "UPDATE t SET code = NULL WHERE id = 1; UPDATE t SET code = 1 WHERE id = 4000;
         UPDATE t SET code = 4000 WHERE id = 1",
    ]);
}

#[test]
fn more_changed_keys_than_one_round_holds_are_all_mended() {
    assert_settles(&[
        "UPDATE t SET n = 1",
        "UPDATE t SET id = -id",
        "DELETE FROM t WHERE id % 7 = 0",
    ]);
}

#[test]
fn a_rewrite_during_the_copy_loses_no_row() {
    assert_settles(&["DELETE FROM t WHERE id < 1000", "VACUUM FULL t"]);
}

#[test]
fn clustering_in_another_order_during_the_copy_loses_no_row() {
    assert_settles(&[
        "CREATE INDEX backwards ON t (id DESC); CLUSTER t USING backwards; DROP INDEX backwards",
    ]);
}

#[test]
fn a_truncation_during_the_copy_leaves_only_later_rows() {
    assert_settles(&[
        "UPDATE t SET n = 1 WHERE id < 10",
        "TRUNCATE t; INSERT INTO t VALUES (1, 1, 5, 'new'), (9000, 2, 5, 'new')",
    ]);
}

#[test]
fn a_table_without_a_key_survives_changes_and_rewrites_during_its_copy() {
    for change in [
        "UPDATE k SET n = n + 1 WHERE n % 5 = 0",
        "VACUUM FULL k",
        "TRUNCATE k; INSERT INTO k VALUES (1, 'new')",
    ] {
        let setup = "CREATE TABLE k (n int, filler text);
                     INSERT INTO k SELECT n / 2, repeat('x', 100) FROM generate_series(1, 4000) n";
        let mut running = Running::mid_copy(filled(Fixture::new(), setup));
        running.source.execute("DELETE FROM k WHERE n < 300");
        running.source.execute(change);
        running.release();
        running.assert_converges();
    }
}

#[test]
fn a_rewrite_while_the_worker_is_down_restarts_the_table() {
    let mut running = Running::mid_copy(filled(Fixture::new(), DOCUMENTS));
    running.worker.kill();
    running.source.execute("DELETE FROM t WHERE id < 1000");
    running.source.execute("VACUUM FULL t");
    running.resume(&[]);
    running.assert_converges();
}

#[test]
fn foreign_keys_hold_although_tables_are_read_at_different_times() {
    let setup = format!(
        "{DOCUMENTS};
         CREATE TABLE notes (parent int REFERENCES t ON DELETE CASCADE ON UPDATE CASCADE);
         INSERT INTO notes SELECT id FROM t WHERE id % 10 = 0"
    );
    let mut running = Running::mid_copy(filled(Fixture::new(), &setup));
    running.source.execute(
        "DELETE FROM t WHERE id % 20 = 0; UPDATE t SET id = -id WHERE id % 30 = 0;
         INSERT INTO t VALUES (9000); INSERT INTO notes VALUES (9000)",
    );
    running.release();
    running.assert_converges();
}

#[test]
fn a_table_that_the_user_supplied_settles_despite_its_constraints() {
    let fixture = filled(Fixture::new(), DOCUMENTS);
    fixture
        .target
        .execute("CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, n int, body text)");
    let mut running = Running::mid_copy(fixture);
    running.source.execute("UPDATE t SET n = 1 WHERE id < 100; UPDATE t SET id = 0 WHERE id = 100");
    running.release();
    running.assert_converges();
}

#[test]
fn a_truncated_table_without_a_key_does_not_restart_the_copy_of_another() {
    let setup = "CREATE TABLE small (n int); INSERT INTO small VALUES (1);
                 CREATE TABLE middle AS SELECT n, repeat('x', 100) FROM generate_series(1, 2000) n;
                 CREATE TABLE large AS SELECT n, repeat('x', 100) FROM generate_series(1, 6000) n;
                 ANALYZE";
    let mut running = Running::mid_copy(filled(Fixture::new(), setup));
    running.source.execute("TRUNCATE large; INSERT INTO large VALUES (1, 'new')");
    let versions = "SELECT min(xmin::text::bigint) FROM middle";
    let first_written: i64 = running.target.scalar(versions);
    running.release();
    running.assert_converges();
    assert_eq!(running.target.scalar::<i64>(versions), first_written);
}
