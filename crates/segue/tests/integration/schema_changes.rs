//! Schema changes reach neither the stream nor the fence, and must still be noticed.

use segue_testkit::{FENCED, NEWEST, SegueObjects, assert_same_schema};

use crate::running::{Running, filled};
use crate::support::Fixture;

const SCHEMA: &str = "
    CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE TABLE t (id serial PRIMARY KEY, mood mood DEFAULT 'sad', a int DEFAULT 1, b int DEFAULT 2);
    INSERT INTO t SELECT FROM generate_series(1, 5);
    CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE p0 PARTITION OF p FOR VALUES FROM (0) TO (100);
    INSERT INTO p VALUES (1);";
const INSERT: &str = "INSERT INTO t DEFAULT VALUES";
const TRADE_LABELS: &str = "
    ALTER TYPE mood RENAME VALUE 'sad' TO 'x'; ALTER TYPE mood RENAME VALUE 'glad' TO 'sad';
    ALTER TYPE mood RENAME VALUE 'x' TO 'glad'";

/// In each direction: `change` stops the workflow, and the same change on the other side frees it.
#[track_caller]
fn assert_stops_until_repeated(change: &str, write: &str, named: &str) {
    for switched in [false, true] {
        // Version 18 names the NOT NULL constraints that the user's change creates; 17 does not.
        let mut running = Running::streaming(filled(Fixture::versions(16, 17), SCHEMA), &[]);
        if switched {
            running.switch();
        }
        let open = if switched { &running.target } else { &running.source };
        open.execute(&format!("{INSERT}; {change}"));
        open.execute(write);
        running.assert_stops().says(named).says("make the same change");
        running.run(if switched { "reverse" } else { "switch" }, &[]).exits(1);

        (if switched { &running.source } else { &running.target }).execute(change);
        running.resume(&[]);
        running.assert_converges();
        (if switched { &running.target } else { &running.source }).execute(INSERT);
        running.assert_converges();
        assert_same_schema(&running.source, &running.target, SegueObjects::Ignore);
    }
}

#[test]
fn an_added_column_is_filled_on_old_rows() {
    assert_stops_until_repeated(
        "ALTER TABLE t ADD tier int NOT NULL DEFAULT 3",
        INSERT,
        "public.t",
    );
}

#[test]
fn an_added_column_gets_the_values_of_the_side_that_takes_writes() {
    assert_stops_until_repeated(
        "ALTER TABLE t ADD luck float DEFAULT random()",
        INSERT,
        "public.t",
    );
}

#[test]
fn a_dropped_column_and_a_changed_type_are_followed() {
    assert_stops_until_repeated("ALTER TABLE t DROP a, ALTER b TYPE text", INSERT, "public.t");
}

#[test]
fn columns_that_trade_names_keep_their_values() {
    let change = "ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME b TO a;
                  ALTER TABLE t RENAME c TO b";
    assert_stops_until_repeated(change, INSERT, "public.t");
}

#[test]
fn a_new_table_joins_with_its_rows() {
    let write = "INSERT INTO fresh VALUES (1); UPDATE fresh SET n = 2";
    assert_stops_until_repeated("CREATE TABLE fresh (n int)", write, "public.fresh");
}

#[test]
fn a_new_partition_joins_with_its_rows() {
    let change = "CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (100) TO (200)";
    let write = "INSERT INTO p VALUES (150); UPDATE p SET id = 101 WHERE id = 1";
    assert_stops_until_repeated(change, write, "public.p1");
}

#[test]
fn a_renamed_table_keeps_its_rows() {
    assert_stops_until_repeated("ALTER TABLE p0 RENAME TO p9", "INSERT INTO p VALUES (2)", "p0");
}

#[test]
fn a_new_enum_label_is_followed() {
    let write = "UPDATE t SET mood = 'calm'";
    assert_stops_until_repeated("ALTER TYPE mood ADD VALUE 'calm'", write, "mood");
}

#[test]
fn a_renamed_enum_label_is_followed() {
    assert_stops_until_repeated("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", INSERT, "mood");
}

#[test]
fn a_new_index_is_noticed() {
    assert_stops_until_repeated("CREATE INDEX by_a ON t (a)", INSERT, "by_a");
}

#[test]
fn an_attached_partition_brings_its_rows() {
    let table = "CREATE TABLE p1 (id int PRIMARY KEY);";
    let attach = "ALTER TABLE p ATTACH PARTITION p1 FOR VALUES FROM (100) TO (200)";
    let mut running = Running::new(SCHEMA);
    running.source.execute(&format!("{table} INSERT INTO p1 VALUES (150); {attach}"));
    running.assert_stops().says("public.p1");
    running.target.execute(&format!("{table} {attach}"));
    running.resume(&[]);
    running.assert_follows(&["INSERT INTO p VALUES (151)"]);
    running.switch();
    assert_eq!(running.source.sqlstate_of("DELETE FROM p1"), FENCED);
}

/// `change` alters rows without a trace in the stream, and leaves the definitions as they were.
#[track_caller]
fn assert_copied_again(change: &str) {
    let mut running = Running::new(SCHEMA);
    running.assert_follows(&["UPDATE t SET b = id"]);
    running.verify();
    running.assert_follows(&[change]);
    running.run("switch", &[]).exits(1).says("not verified: public.t");
    running.switch();
    running.target.execute("UPDATE t SET b = id");
    running.target.execute(change);
    running.assert_converges();
}

#[test]
fn a_rewrite_to_the_same_type_is_copied_again() {
    assert_copied_again("ALTER TABLE t ALTER b TYPE int USING b * 10");
}

#[test]
fn a_column_that_is_dropped_and_added_again_is_copied_again() {
    assert_copied_again("ALTER TABLE t DROP b; ALTER TABLE t ADD b int DEFAULT 2");
}

#[test]
fn enum_labels_that_trade_names_are_copied_again() {
    assert_stops_until_repeated(TRADE_LABELS, INSERT, "mood");
}

#[track_caller]
fn assert_converges_once_labels_are_traded_on_both_sides(mut running: Running) {
    running.source.execute(TRADE_LABELS);
    running.release();
    running.worker.wait().exits(1).says("make the same change");
    running.target.execute(TRADE_LABELS);
    running.resume(&[]);
    running.assert_converges();
}

#[test]
fn labels_that_trade_names_while_the_worker_starts_are_copied_again() {
    let mut running = Running::new(SCHEMA);
    running.verify();
    running.stop();
    running.resume_held_at("schema.stamp.after");
    assert_converges_once_labels_are_traded_on_both_sides(running);
}

#[test]
fn labels_that_trade_names_during_the_first_copy_are_copied_again() {
    let fixture = filled(Fixture::new(), SCHEMA);
    let running = Running::held_at(fixture, "schema.stamp.after", 1, &[]);
    assert_converges_once_labels_are_traded_on_both_sides(running);
}

#[test]
fn a_table_that_is_replaced_by_a_twin_is_copied_again() {
    let table = "CREATE TABLE k (n int);";
    let mut running = Running::new(&format!("{table} INSERT INTO k VALUES (1)"));
    running.assert_follows(&[
        &format!("DROP TABLE k; {table} INSERT INTO k VALUES (2)"),
        "UPDATE k SET n = 3",
    ]);
}

#[test]
fn writes_made_while_a_table_was_out_of_the_publication_arrive() {
    let mut running = Running::new(SCHEMA);
    running.stop();
    let publication: String = running.source.scalar("SELECT pubname::text FROM pg_publication");
    running.source.execute(&format!("ALTER PUBLICATION {publication} DROP TABLE t; {INSERT}"));
    running.resume(&[]);
    running.assert_converges();
}

#[test]
fn a_rewrite_during_the_first_copy_is_copied_again() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, n int);
                 INSERT INTO t SELECT n, n FROM generate_series(1, 10000) n";
    for version in [13, NEWEST] {
        let mut running = Running::mid_copy(filled(Fixture::versions(version, NEWEST), setup));
        running.source.execute("ALTER TABLE t ALTER n TYPE int USING -n");
        running.release();
        running.assert_converges();
    }
}

#[test]
fn a_change_that_is_undone_lets_the_workflow_go_on() {
    let mut running = Running::new(SCHEMA);
    running.source.execute(&format!("ALTER TABLE t ADD extra int; {INSERT}"));
    running.assert_stops();
    running.source.execute(&format!("ALTER TABLE t DROP extra; {INSERT}"));
    running.resume(&[]);
    running.assert_converges();
}

#[test]
fn maintenance_and_temporary_tables_keep_the_verification() {
    let mut running = Running::new(SCHEMA);
    running.verify();
    running.assert_follows(&[
        "VACUUM FULL t",
        "REINDEX TABLE t",
        "ANALYZE t; TRUNCATE p; CREATE TEMPORARY TABLE scratch AS TABLE t",
    ]);
    running.run("switch", &[]).ok();
}

#[test]
fn a_change_just_before_the_pause_undoes_the_switch() {
    for change in
        ["CREATE TABLE fresh AS SELECT 1 AS n", "ALTER TABLE t ALTER b TYPE int USING b * 10"]
    {
        let running = Running::new(SCHEMA);
        running.verify();
        let hook = format!("psql {} -c '{change}'", running.from);
        running.run("switch", &["--before-pause", &hook]).exits(1).says("undone");
        running.source.execute(INSERT);
    }
}

#[test]
fn a_different_change_on_the_other_side_does_not_pass_for_the_same() {
    let mut running = Running::new(SCHEMA);
    running.target.execute("ALTER TABLE t ALTER a SET DEFAULT 4");
    running.source.execute("ALTER TABLE t ALTER a SET DEFAULT 5");
    running.assert_stops().says("TABLE public.t has changed on both sides");
    running.resume(&["--accept", "schema-change"]);
    running.assert_follows(&[INSERT]);
}

#[test]
fn a_table_that_loses_its_key_takes_updates_while_the_workflow_is_stopped() {
    let mut running = Running::new(SCHEMA);
    let change = "ALTER TABLE t DROP CONSTRAINT t_pkey";
    running.source.execute(change);
    running.assert_stops().says("t_pkey");
    running.source.execute("UPDATE t SET a = 7");
    running.target.execute(change);
    running.resume(&[]);
    running.assert_follows(&["DELETE FROM t WHERE id = 1"]);
}

#[test]
fn a_new_trigger_that_would_fire_twice_stops_the_workflow() {
    let mut running = Running::new(SCHEMA);
    for side in [&running.target, &running.source] {
        side.execute(
            "CREATE TRIGGER quiet BEFORE UPDATE ON t FOR EACH ROW
               EXECUTE FUNCTION suppress_redundant_updates_trigger();
             ALTER TABLE t ENABLE ALWAYS TRIGGER quiet",
        );
    }
    running.assert_stops().says("trigger quiet on public.t is ENABLE ALWAYS");
}
