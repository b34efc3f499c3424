//! Data that no stream carries, and that the switch must bring along.

use segue_testkit::{FENCED, assert_same_rows};

use crate::running::{Running, filled};
use crate::support::Fixture;

#[test]
fn unlogged_tables_are_carried_at_each_switch() {
    let running = Running::new(
        "CREATE UNLOGGED TABLE cache (id int PRIMARY KEY, n int); CREATE UNLOGGED TABLE k (n int);
         CREATE UNLOGGED TABLE part (id int REFERENCES cache ON DELETE CASCADE);
         INSERT INTO cache VALUES (1, 0), (2, 0), (3, 0); INSERT INTO part SELECT id FROM cache",
    );
    let change = "UPDATE cache SET n = n + 1; INSERT INTO k VALUES (1);
                  DELETE FROM cache WHERE id = (SELECT min(id) FROM cache)";
    running.source.execute(change);
    running.run("verify", &[]).ok().says("public.cache is not streamed");
    running.switch();
    assert_same_rows(&running.source, &running.target);
    assert_eq!(running.source.sqlstate_of(change), FENCED);

    running.target.execute(change);
    running.reverse();
    assert_same_rows(&running.source, &running.target);
}

#[test]
fn large_objects_need_consent_and_are_carried_at_each_switch() {
    let fixture = filled(
        Fixture::new(),
        "CREATE TABLE files (content oid);
         INSERT INTO files SELECT lo_from_bytea(n, repeat(n::text, 3000)::bytea)
           FROM generate_series(101, 104) n",
    );
    fixture.start_move(&[], &[]).wait().exits(1).says("large-objects");
    let running = Running::streaming(fixture, &["--accept", "large-objects"]);
    assert_same_rows(&running.source, &running.target);

    running.source.execute(
        r"SELECT lo_put(101, 5000, '\x00ff'), lo_unlink(102), lo_from_bytea(105, ''),
            lo_truncate(lo_open(103, 131072), 10)",
    );
    running.switch();
    assert_same_rows(&running.source, &running.target);

    running.target.execute(r"SELECT lo_put(105, 100000, '\x01'), lo_unlink(104), lo_create(106)");
    running.reverse();
    assert_same_rows(&running.source, &running.target);
}

#[test]
fn a_first_large_object_that_appears_during_the_move_is_not_left_behind() {
    let running = Running::new("CREATE TABLE files (content oid)");
    running.source.execute("INSERT INTO files SELECT lo_from_bytea(101, 'content')");
    running.run("switch", &["--verify"]).exits(1).says("large-objects");
    running.run("switch", &["--accept", "large-objects"]).ok();
    assert_same_rows(&running.source, &running.target);
}

#[test]
fn materialized_views_are_current_at_the_switch() {
    let running = Running::new(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);
         CREATE MATERIALIZED VIEW total AS SELECT sum(id) FROM t;
         CREATE MATERIALIZED VIEW doubled AS SELECT sum * 2 AS twice FROM total;
         CREATE MATERIALIZED VIEW unfilled AS TABLE t WITH NO DATA",
    );
    assert_same_rows(&running.source, &running.target);
    running.source.execute(
        "INSERT INTO t VALUES (2); REFRESH MATERIALIZED VIEW total; REFRESH MATERIALIZED VIEW doubled",
    );
    running.switch();
    assert_same_rows(&running.source, &running.target);
}

#[test]
fn a_copy_has_the_large_objects_of_its_own_instant() {
    let fixture = Fixture::new();
    fixture.source.execute("CREATE TABLE files AS SELECT lo_from_bytea(0, 'old') AS content");
    let gate = crate::failpoints::Gate::at("copy.chunk.after");
    let mut copy = gate.hold(|rules| fixture.spawn_once("copy", &[], rules));
    fixture.source.execute(
        "SELECT lo_unlink(content) FROM files; UPDATE files SET content = lo_from_bytea(0, 'new')",
    );
    gate.open();
    copy.wait().ok();
    assert_eq!(fixture.target.scalar::<Vec<u8>>("SELECT lo_get(content) FROM files"), b"old");
}
