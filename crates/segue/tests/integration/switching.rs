//! What a switch refuses, waits for and carries over.

use segue_testkit::{
    Database, NEWEST, Role, Server, Side, assert_same_rows, eventually, leftovers,
};

use crate::failpoints::Gate;
use crate::shop::{count, shop, tamper};
use crate::support::Fixture;

const NEW_ITEM: &str = "INSERT INTO items (name) VALUES ('new') RETURNING id";

#[test]
fn a_transaction_that_is_open_across_the_switch_reaches_the_target() {
    let fixture = shop();
    let _worker = fixture.stream(&[]);
    fixture.verify();
    let mut client = fixture.source.client();
    client.batch_execute("BEGIN; INSERT INTO visits VALUES (1)").unwrap();

    let mut switch = fixture.spawn("switch", &["--timeout", "1m"], &[]);
    eventually("the switch waits for the transaction", || {
        !switch.is_running() || is_waiting_for_the_fence(&fixture.source)
    });
    client.batch_execute("INSERT INTO visits VALUES (2); COMMIT").unwrap();
    switch.wait().ok();
    assert_eq!(count(&fixture.target, "visits"), 2);
}

#[test]
fn a_transaction_that_holds_up_the_way_back_is_named_and_no_traffic_moves() {
    let fixture = Fixture::on(&Server::shared(NEWEST), &Server::new(NEWEST)).with_items(1);
    let _worker = fixture.stream(&[]);
    fixture.verify();
    let elsewhere = fixture.target.server().database();
    let mut client = elsewhere.client();
    client.batch_execute("BEGIN; CREATE TABLE unrelated ()").unwrap();
    let pid: i32 = client.query_one("SELECT pg_backend_pid()", &[]).unwrap().get(0);

    fixture.run("switch", &[]).exits(1).says("no traffic was moved").says(&pid.to_string());
    fixture.source.execute("INSERT INTO items DEFAULT VALUES");
    client.batch_execute("COMMIT").unwrap();
    fixture.switch();
    fixture.target.execute("INSERT INTO items DEFAULT VALUES");
    fixture.reverse();
    assert_eq!(count(&fixture.source, "items"), 3);
}

#[test]
fn a_transaction_whose_snapshot_is_older_than_the_switch_cannot_write() {
    let fixture = shop();
    let _worker = fixture.stream(&[]);
    let mut client = fixture.source.client();
    client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM items").unwrap();
    fixture.switch();
    let error = client.batch_execute("INSERT INTO visits VALUES (1)").unwrap_err();
    assert_eq!(error.code().map(|state| state.code()), Some(segue_testkit::FENCED));
}

#[test]
fn a_transaction_that_outlasts_the_timeout_undoes_the_switch_and_is_named() {
    let fixture = shop();
    let _worker = fixture.stream(&[]);
    fixture.verify();
    let mut client = fixture.source.client();
    let process: i32 = client.query_one("SELECT pg_backend_pid()", &[]).unwrap().get(0);
    client.batch_execute("BEGIN; INSERT INTO visits VALUES (1)").unwrap();

    fixture.run("switch", &["--timeout", "500ms"]).exits(1).says(&format!("process {process}"));
    assert_eq!(fixture.writable(), Some(Side::Source));
    client.batch_execute("COMMIT").unwrap();
    fixture.run("switch", &[]).ok();
    assert_eq!(count(&fixture.target, "visits"), 1);
}

#[test]
fn ids_are_never_used_again_in_either_direction() {
    let fixture = shop();
    fixture.source.execute("DELETE FROM items WHERE id > 90");
    let _worker = fixture.stream(&[]);
    fixture.verify();
    let mut highest = 100;
    for (command, side) in [("switch", Side::Target), ("reverse", Side::Source)].repeat(2) {
        fixture.run(command, &[]).ok();
        let id: i32 = fixture.side(side).scalar(NEW_ITEM);
        assert!(id > highest, "after {command}, id {id} follows {highest}");
        highest = fixture
            .side(side)
            .scalar("SELECT setval('items_id_seq', max(id) + 5000)::int FROM items");
        fixture.side(side).execute("DELETE FROM items WHERE id > 90");
    }
}

#[test]
fn a_row_that_the_target_rejects_stops_the_copy_and_the_switch() {
    let fixture = with_picky_target();
    fixture.source.execute("UPDATE items SET stock = -1 WHERE id = 42");
    fixture.once("copy", &[]).exits(1).says("items").says("in_stock");
    fixture.start_move(&[], &[]).wait().exits(1).says("items").says("in_stock");
    fixture.run("switch", &["--verify"]).exits(1);
    assert_eq!(fixture.writable(), Some(Side::Source));

    fixture.source.execute("UPDATE items SET stock = 1 WHERE id = 42");
    let _worker = fixture.stream(&[]);
    assert_same_rows(&fixture.source, &fixture.target);
}

#[test]
fn a_change_that_the_target_rejects_stops_the_stream_and_the_switch() {
    let fixture = with_picky_target();
    let mut worker = fixture.stream(&[]);
    fixture.verify();
    fixture.source.execute("UPDATE items SET stock = -1 WHERE id = 42");
    worker.wait().exits(1).says("items").says("in_stock");
    fixture.run("wait", &[]).exits(1).says("in_stock");
    fixture.run("switch", &[]).exits(1).says("in_stock");
    assert_eq!(fixture.writable(), Some(Side::Source));
}

#[test]
fn a_lock_on_the_target_keeps_a_switch_from_starting_and_a_retry_works() {
    let fixture = shop();
    let _worker = fixture.stream(&[]);
    fixture.verify();
    // Setting up the way back would wait for the transaction that holds the lock.
    fixture.run("switch", &[]).ok();
    fixture.reverse();
    let mut blocker = fixture.target.client();
    blocker.batch_execute("BEGIN; LOCK items IN SHARE MODE").unwrap();
    fixture.source.execute(NEW_ITEM);

    fixture.run("switch", &["--timeout", "500ms"]).exits(1);
    blocker.batch_execute("COMMIT").unwrap();
    assert_eq!(fixture.writable(), Some(Side::Source));
    fixture.run("switch", &[]).ok();
    assert_same_rows(&fixture.source, &fixture.target);
}

#[test]
fn a_lock_on_the_target_during_the_pause_undoes_the_switch_and_a_retry_works() {
    let fixture = shop();
    fixture.stream(&[]).kill();
    fixture.verify();
    let gate = Gate::at("switch.counters.after");
    let mut client = fixture.source.client();
    let mut switch = gate.hold(|rules| fixture.spawn("switch", &["--timeout", "3s"], rules));
    client.batch_execute(&format!("BEGIN; {NEW_ITEM}")).unwrap();
    let mut blocker = fixture.target.client();
    blocker.batch_execute("BEGIN; LOCK items IN SHARE MODE").unwrap();
    gate.open();
    eventually("the pause begins", || {
        !switch.is_running() || is_waiting_for_the_fence(&fixture.source)
    });
    client.batch_execute("COMMIT").unwrap();

    switch.wait().exits(1).says("the switch was undone");
    fixture.source.execute(NEW_ITEM);
    blocker.batch_execute("COMMIT").unwrap();
    assert_eq!(fixture.writable(), Some(Side::Source));
    fixture.run("switch", &[]).ok();
    assert_same_rows(&fixture.source, &fixture.target);
}

#[test]
fn a_switch_is_refused_if_the_source_could_not_be_written_on_the_way_back() {
    let fixture = shop();
    fixture.source.execute("REVOKE INSERT, UPDATE ON visits FROM admin");
    fixture.target.execute("CREATE TABLE visits (item int)");
    let _worker = fixture.stream(&[]);
    fixture.run("switch", &["--verify"]).exits(1).says("no traffic was moved").says("visits");
    assert_eq!(fixture.writable(), Some(Side::Source));
}

#[test]
fn the_way_back_can_be_given_up_where_triggers_could_not_be_silenced() {
    let fixture = Fixture::versions(13, 18).with_items(100);
    let reset = format!("ALTER ROLE admin IN DATABASE {} RESET ALL", fixture.source.name());
    fixture.source.execute_as(Role::Superuser, &reset);
    fixture.source.execute("ALTER TABLE visits ADD FOREIGN KEY (item) REFERENCES items");
    let mut worker = fixture.stream(&[]);
    fixture.run("switch", &["--verify"]).exits(1).says("session_replication_role");
    assert_eq!(fixture.writable(), Some(Side::Source));

    fixture.run("switch", &["--no-reverse"]).ok();
    fixture.target.execute(NEW_ITEM);
    fixture.run("reverse", &[]).exits(1).says("gave up the way back");
    assert_eq!(fixture.writable(), Some(Side::Target));
    fixture.complete();
    worker.wait().ok();
    fixture.assert_only_the_fence_is_left();
}

#[test]
fn a_row_without_a_key_is_not_echoed_between_the_sides() {
    let fixture = shop();
    let _worker = fixture.stream(&[]);
    fixture.verify();
    let stops = [("switch", Side::Target), ("reverse", Side::Source)].repeat(2);
    for ((command, side), visits) in stops.into_iter().zip(1..) {
        fixture.run(command, &[]).ok();
        fixture.side(side).execute("INSERT INTO visits VALUES (1)");
        fixture.wait();
        assert_eq!(
            [&fixture.source, &fixture.target].map(|side| count(side, "visits")),
            [visits; 2]
        );
    }
}

#[test]
fn a_switch_needs_a_verification_that_found_the_sides_equal() {
    let fixture = shop();
    let _worker = fixture.stream(&[]);
    fixture.run("switch", &[]).exits(1).says("not verified").says("public.items");
    tamper(&fixture.target, &fixture.name, "DELETE FROM items WHERE id = 7");
    fixture.run("switch", &["--verify"]).exits(1).says("the two sides differ");
    fixture.run("switch", &[]).exits(1).says("not verified");
    assert_eq!(fixture.writable(), Some(Side::Source));

    fixture.run("verify", &["--repair"]).ok();
    fixture.run("switch", &[]).ok();
    assert_eq!(fixture.writable(), Some(Side::Target));
}

#[test]
fn a_dry_run_reports_what_would_stop_the_switch_and_changes_nothing() {
    let fixture = shop();
    let _worker = fixture.stream(&[]);
    let helpers = || [&fixture.source, &fixture.target].map(leftovers);
    let before = helpers();
    fixture.run("switch", &["--dry-run"]).exits(1).says("not verified");
    fixture.verify();
    let report = fixture.run("switch", &["--dry-run", "--json"]).ok().json();
    assert_eq!((&report["switched"], &report["writable"]), (&false.into(), &"source".into()));
    assert_eq!(fixture.writable(), Some(Side::Source));
    assert_eq!(helpers(), before);

    fixture.run("switch", &[]).ok();
    fixture.run("reverse", &["--dry-run"]).ok().says("the target still takes writes");
    assert_eq!(fixture.writable(), Some(Side::Target));
}

/// The user supplies `items`, with a constraint that the source lacks.
fn with_picky_target() -> Fixture {
    let fixture = shop();
    fixture.target.execute(
        "CREATE TABLE items (
             id serial PRIMARY KEY, stock int NOT NULL CONSTRAINT in_stock CHECK (stock >= 0), name text
         )",
    );
    fixture
}

fn is_waiting_for_the_fence(database: &Database) -> bool {
    database.scalar(
        "SELECT EXISTS (SELECT FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
                        JOIN pg_database d ON d.oid = l.database AND datname = current_database()
                        WHERE NOT granted AND relname LIKE 'fence%')",
    )
}

#[test]
fn going_back_can_give_up_the_stream_and_names_the_views_to_refresh() {
    let fixture = shop();
    fixture.source.execute("CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM items");
    let _worker = fixture.stream(&[]);
    fixture.switch();
    fixture.run("reverse", &["--no-reverse"]).ok().says("REFRESH MATERIALIZED VIEW");
    assert_eq!(fixture.writable(), Some(Side::Source));
    fixture.run("switch", &[]).exits(1).says("segue abort");
    fixture.run("abort", &["--yes"]).ok();
}
