use segue_testkit::{Side, assert_same};

use super::{full_shop, write_in_bulk};
use crate::failpoints::{around, kill_at};
use crate::shop::SMALL_CHUNKS;
use crate::support::Fixture;

/// In the order of a first load. Tables without a key are copied and settled before the others.
pub const COMMITS: &[&str] = &[
    "setup.database",
    "setup.epoch",
    "setup.plan",
    "setup.fence",
    "setup.fence",
    "steps.tables",
    "schema.stamp",
    "schema.reconcile",
    "setup.enclose",
    "setup.publish",
    "setup.retain",
    "setup.position",
    "backlog.append",
    "copy.begin",
    "copy.chunk",
    "settle.table",
    "copy.chunk@3",
    "settle.batch",
    "settle.table",
    "steps.index",
    "apply.lane",
    "apply.batch",
    "steps.constraints",
    "copy.unstreamed",
    "load.analyze",
    "steps.refresh",
    "load.built",
    "backlog.clear",
];

#[test]
fn a_load_killed_at_every_commit_loses_nothing() {
    let fixture = full_shop();
    let writers = fixture.start_writers();
    for commit in COMMITS {
        if *commit == "settle.batch" {
            write_in_bulk(&fixture);
        }
        for point in around(commit) {
            writers.wait_for_more(3);
            kill_at(&point, |rules| fixture.start_move(&SMALL_CHUNKS, rules));
        }
    }
    let _worker = fixture.stream(&SMALL_CHUNKS);
    assert_eq!(fixture.writable(), Some(Side::Source));
    fixture.assert_nothing_lost(writers);
}

#[test]
fn a_load_into_supplied_tables_killed_at_every_commit_loses_nothing() {
    let fixture = Fixture::new().with_items(3000);
    fixture.target.execute(
        "CREATE TABLE items (id serial PRIMARY KEY, stock int NOT NULL DEFAULT 0, name text);
         CREATE TABLE visits (item int)",
    );
    for commit in ["copy.begin", "settle.table", "copy.chunk@2", "settle.batch", "settle.table"] {
        write_in_bulk(&fixture);
        for point in around(commit) {
            kill_at(&point, |rules| fixture.start_move(&SMALL_CHUNKS, rules));
        }
    }
    let _worker = fixture.stream(&SMALL_CHUNKS);
    assert_same(&fixture.source, &fixture.target);
}
