//! The process dies, or loses a reply, before and after every commit.
//!
//! Each test chains many faults in one workflow, so every run also resumes from the fault before.

mod ending;
mod loading;
mod portable;
mod resuming;
mod streaming;
mod switching;

use std::collections::BTreeSet;

use segue_testkit::{NEWEST, Server};

use crate::failpoints::failing;
use crate::shop::{SMALL_CHUNKS, tamper};
use crate::support::Fixture;

/// A source that needs every step of a load, and a target that does not exist.
fn full_shop() -> Fixture {
    let (source, target) = (Server::shared(NEWEST - 1), Server::shared(NEWEST));
    let fixture = Fixture::between(source.database(), target.absent_database()).with_items(3000);
    fixture.source.execute(
        "CREATE TABLE reviews (id int PRIMARY KEY, item int REFERENCES items);
         INSERT INTO reviews SELECT id, id FROM items WHERE id <= 10;
         CREATE UNLOGGED TABLE carts AS SELECT 1 AS item;
         CREATE MATERIALIZED VIEW reviewed AS SELECT item FROM reviews",
    );
    fixture
}

/// Touches more keys than one round of settling holds, and more rows than one lane takes.
fn write_in_bulk(fixture: &Fixture) {
    fixture.source.execute(
        "UPDATE items SET stock = stock + 1; INSERT INTO visits SELECT generate_series(1, 4500)",
    );
}

#[test]
fn no_commit_is_left_out_of_these_tests() {
    let fixture = full_shop();
    let mut worker = fixture.start_move(&SMALL_CHUNKS, &failing("trace"));
    fixture.wait_on(&mut worker);
    write_in_bulk(&fixture);
    tamper(&fixture.target, &fixture.name, "DELETE FROM reviews WHERE id = 1");
    fixture.run("verify", &["--repair"]).ok();
    fixture.switch();
    fixture.reverse();
    fixture.switch();
    fixture.run("complete", &["--drop-source", "--yes"]).ok();

    let log = worker.wait().ok().stderr;
    let points = log.lines().filter_map(|line| line.split_once("failpoint "));
    let mut traced: BTreeSet<_> = points.filter_map(|(_, p)| Some(p.rsplit_once('.')?.0)).collect();
    assert!(traced.contains("switch.open"), "nothing was traced");
    let tested = [loading::COMMITS, streaming::COMMITS, switching::COMMITS, ending::COMPLETE];
    for commit in tested.concat() {
        traced.remove(commit.split('@').next().unwrap_or(commit));
    }
    assert!(traced.is_empty(), "no test kills the process at {traced:?}");
}
