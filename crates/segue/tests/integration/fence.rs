//! The fence rests on a lock that PostgreSQL does not document, so each version must show it.

use segue_testkit::postgres::Error;
use segue_testkit::{Database, FENCED, NEWEST, Role, Server, Side, VERSIONS, Workload};

use crate::running::{Running, filled};
use crate::support::Fixture;

const SCHEMA: &str = "
    CREATE TABLE t (id serial PRIMARY KEY, n int);
    CREATE TABLE child (id int REFERENCES t ON DELETE CASCADE);
    CREATE TABLE p (id int) PARTITION BY LIST (id);
    CREATE TABLE middle PARTITION OF p DEFAULT PARTITION BY LIST (id);
    CREATE TABLE leaf PARTITION OF middle DEFAULT;
    CREATE TABLE base (n int); CREATE TABLE heir () INHERITS (base);
    CREATE VIEW v AS TABLE t;
    CREATE FUNCTION add_row() RETURNS void LANGUAGE sql AS 'INSERT INTO public.t DEFAULT VALUES';
    INSERT INTO t (n) VALUES (1), (2); INSERT INTO child VALUES (1);
    INSERT INTO p VALUES (1); INSERT INTO heir VALUES (1)";

const WRITES: [&str; 16] = [
    "COPY t (id) FROM PROGRAM 'echo 900'",
    "COPY p (id) FROM PROGRAM 'echo 900'",
    "INSERT INTO t DEFAULT VALUES",
    "UPDATE t SET n = 0",
    "DELETE FROM t WHERE id = 1",
    "INSERT INTO t VALUES (2) ON CONFLICT (id) DO UPDATE SET n = 5",
    "TRUNCATE t CASCADE",
    "INSERT INTO p VALUES (2)",
    "UPDATE middle SET id = 3",
    "DELETE FROM leaf",
    "TRUNCATE p",
    "UPDATE base SET n = 2",
    "INSERT INTO v DEFAULT VALUES",
    "WITH added AS (INSERT INTO t DEFAULT VALUES RETURNING id) SELECT FROM added",
    "SELECT add_row()",
    "SET LOCAL session_replication_role = replica; INSERT INTO t DEFAULT VALUES",
];

#[track_caller]
fn assert_closed(side: &Database) {
    let code = |error: Error| error.code().map(|state| state.code().to_owned());
    let fenced = Err(Some(FENCED.to_owned()));
    let mut client = side.client_as(Role::Superuser);
    for write in WRITES {
        assert_eq!(client.batch_execute(write).map_err(code), fenced, "{write}");
    }
    client.batch_execute("TABLE t").unwrap();
}

#[track_caller]
fn assert_switch_waits(running: &Running, what: &str) {
    let output = running.run("switch", &["--timeout", "250ms"]);
    assert!(output.code == 1, "the switch did not wait for `{what}`: {output}");
    output.says("still open");
}

fn assert_fence_holds(version: u32) {
    let server = Server::builder(version).setting("max_prepared_transactions", "2").start();
    let fixture = filled(Fixture::on(&server, &Server::shared(NEWEST)), SCHEMA);
    let mut running = Running::streaming(fixture, &[]);
    assert_closed(&running.target);
    running.verify();

    let mut writer = running.source.client();
    for write in [
        "INSERT INTO p VALUES (7)",
        "SAVEPOINT s; UPDATE t SET n = 7; RELEASE s",
        "SAVEPOINT s; UPDATE t SET n = 8; ROLLBACK TO s; UPDATE t SET n = 9",
        "DO $$ BEGIN UPDATE t SET n = 10; EXCEPTION WHEN others THEN END $$",
    ] {
        writer.batch_execute(&format!("BEGIN; {write}")).unwrap();
        assert_switch_waits(&running, write);
        writer.batch_execute("COMMIT").unwrap();
    }
    writer.batch_execute("BEGIN").unwrap();
    writer.copy_in("COPY t FROM STDIN").unwrap().finish().unwrap();
    writer.batch_execute("PREPARE TRANSACTION 'later'").unwrap();
    assert_switch_waits(&running, "a prepared COPY");
    writer.batch_execute("COMMIT PREPARED 'later'").unwrap();

    // A snapshot from before the switch must not show the fence as open.
    writer.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE t").unwrap();
    running.run("switch", &[]).ok();
    let late = writer.batch_execute("INSERT INTO t DEFAULT VALUES").unwrap_err();
    assert_eq!(late.code().map(|state| state.code()), Some(FENCED));
    drop(writer);
    assert_closed(&running.source);
    running.assert_converges();

    running.worker.kill();
    server.crash();
    server.start();
    assert_closed(&running.source);
}

#[test]
fn the_fence_waits_for_writers_and_refuses_every_write_on_older_versions() {
    VERSIONS[..3].iter().copied().for_each(assert_fence_holds);
}

#[test]
fn the_fence_waits_for_writers_and_refuses_every_write_on_newer_versions() {
    VERSIONS[3..].iter().copied().for_each(assert_fence_holds);
}

#[test]
fn a_fence_that_was_disabled_with_all_triggers_is_restored_before_the_switch() {
    let running = Running::new(SCHEMA);
    running.verify();
    running.source.execute("ALTER TABLE t DISABLE TRIGGER USER; ALTER TABLE t ENABLE TRIGGER USER");
    running.target.execute("ALTER TABLE t DISABLE TRIGGER USER");
    running.run("switch", &[]).ok();
    assert_closed(&running.source);
    running.reverse();
    assert_closed(&running.target);
}

#[test]
fn no_write_leaks_through_many_switches() {
    let fixture = Fixture::new();
    let workload = Workload::start(&fixture.source, &fixture.target);
    let mut running = Running::streaming(fixture, &[]);
    running.verify();
    for _ in 0..8 {
        running.run("switch", &[]).ok();
        workload.wait_for_more_on(Side::Target, 5);
        running.reverse();
        workload.wait_for_more_on(Side::Source, 5);
    }
    let ledger = workload.stop();
    running.assert_converges();
    ledger.assert_matches(&running.source);
}
