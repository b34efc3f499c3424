//! Giving up a move.

use segue_testkit::{
    NEWEST, SegueObjects, Server, Side, assert_same, assert_same_rows, assert_same_schema,
};

use crate::failpoints::Gate;
use crate::shop::{SMALL_CHUNKS, count, relations, shop, takes_writes};
use crate::support::{Fixture, assert_no_leftovers};

#[test]
fn abort_lists_what_it_will_drop_and_needs_a_confirmation() {
    let fixture = shop();
    let mut worker = fixture.stream(&[]);
    fixture.run("abort", &[]).exits(1).says("items").says("--yes");
    fixture.source.execute("INSERT INTO visits VALUES (1)");
    fixture.wait_on(&mut worker);
    assert_same(&fixture.source, &fixture.target);
}

#[test]
fn abort_restores_the_source_exactly_also_after_a_switch_and_back() {
    let [fixture, untouched] = [shop(), shop()];
    for database in [&fixture.source, &untouched.source] {
        database.execute(
            "CREATE TABLE by_index (code int NOT NULL UNIQUE);
             CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE);
             CREATE TABLE nothing (id int PRIMARY KEY);
             ALTER TABLE nothing REPLICA IDENTITY NOTHING",
        );
    }
    let mut worker = fixture.stream(&[]);
    fixture.switch();
    fixture.reverse();
    fixture.run("abort", &["--yes"]).ok();
    worker.wait().ok().says("aborted");

    assert_same_schema(&fixture.source, &untouched.source, SegueObjects::Compare);
    assert_no_leftovers(&fixture.source);
    assert_no_leftovers(&fixture.target);
    assert_eq!(relations(&fixture.target), [""; 0]);
}

#[test]
fn abort_in_the_middle_of_the_copy_drops_the_database_that_segue_created() {
    let server = Server::shared(NEWEST);
    let fixture = Fixture::between(server.database(), server.absent_database()).with_items(3000);
    let gate = Gate::at("copy.chunk.before@4");
    let mut worker = gate.hold(|rules| fixture.start_move(&SMALL_CHUNKS, rules));
    fixture.run("abort", &["--yes"]).ok();
    worker.wait().ok();
    assert!(!fixture.target.exists());
    assert_no_leftovers(&fixture.source);
}

#[test]
fn abort_can_keep_the_data_and_opens_it_to_writes() {
    let fixture = shop();
    let _worker = fixture.stream(&[]);
    fixture.run("abort", &["--keep-data"]).ok();
    assert_same_schema(&fixture.source, &fixture.target, SegueObjects::Compare);
    assert_same_rows(&fixture.source, &fixture.target);
    for database in [&fixture.source, &fixture.target] {
        assert_no_leftovers(database);
        assert!(takes_writes(database));
    }
}

#[test]
fn abort_frees_the_source_while_the_target_is_gone_and_cleans_it_later() {
    let fixture = Fixture::on(&Server::shared(NEWEST), &Server::new(NEWEST)).with_items(100);
    let mut worker = fixture.stream(&[]);
    fixture.target.server().crash();
    let result = fixture.run("abort", &["--yes", "--json"]).ok().json();
    assert_eq!(result["target_cleaned"], false);
    worker.wait().ok();
    assert_no_leftovers(&fixture.source);

    fixture.target.server().start();
    fixture.run("abort", &["--yes"]).ok();
    assert_eq!(relations(&fixture.target), [""; 0]);
}

#[test]
fn abort_empties_supplied_tables_and_drops_only_what_segue_created() {
    let fixture = shop();
    fixture.target.execute(
        "CREATE TABLE items (id serial PRIMARY KEY, stock int NOT NULL DEFAULT 0, name text);
         CREATE TABLE unrelated AS SELECT 1 AS kept",
    );
    let before = relations(&fixture.target);
    let _worker = fixture.stream(&[]);
    fixture.run("abort", &["--yes"]).ok().says("the rows of public.items");
    assert_eq!(relations(&fixture.target), before);
    assert_eq!(["items", "unrelated"].map(|table| count(&fixture.target, table)), [0, 1]);
    assert_no_leftovers(&fixture.target);
}

#[test]
fn abort_never_cascades() {
    let fixture = shop();
    fixture.stream(&[]).kill();
    fixture.target.execute("CREATE VIEW report AS SELECT item FROM visits");
    fixture.run("abort", &["--yes"]).ok().says("kept").says("visits");
    assert_eq!(relations(&fixture.target), ["report", "visits"]);
    assert_no_leftovers(&fixture.target);
}

#[test]
fn the_name_of_an_aborted_move_can_be_used_again() {
    let fixture = shop();
    let mut worker = fixture.stream(&[]);
    fixture.run("abort", &["--yes"]).ok();
    worker.wait().ok();
    fixture.run("abort", &["--yes"]).ok();
    fixture.run("switch", &[]).exits(1).says("was aborted");
    assert_eq!(fixture.show()["stage"], "aborted");

    fixture.source.execute("DELETE FROM items WHERE id > 50");
    let _worker = fixture.stream(&["--tables", "items"]);
    assert_eq!(count(&fixture.target, "items"), 50);
}

#[test]
fn abort_is_refused_while_the_target_takes_writes() {
    let fixture = shop();
    let mut worker = fixture.stream(&[]);
    fixture.switch();
    fixture.run("abort", &["--yes"]).exits(1).says("segue reverse");
    fixture.wait_on(&mut worker);
    fixture.complete();
    fixture.run("abort", &["--yes"]).exits(1).says("is completed");
    assert_eq!(fixture.writable(), Some(Side::Target));
    assert_eq!(count(&fixture.target, "items"), 100);
}

#[test]
fn a_stale_control_store_cannot_abort_a_newer_workflow_of_the_same_name() {
    let mut fixture = shop();
    fixture.stream(&[]).terminate().ok();
    let stale = std::mem::replace(&mut fixture.segue, crate::support::segue());
    fixture.stream(&[]).terminate().ok();
    fixture.run("abort", &["--yes"]).ok();
    let other = fixture.target.server().database();
    fixture.to = other.url();
    let _worker = fixture.stream(&[]);

    stale.run(&["abort", &fixture.name, "--yes"]).exits(1).says(other.name());
    fixture.verify();
}
