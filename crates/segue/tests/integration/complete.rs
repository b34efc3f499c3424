//! Ending a move whose traffic is switched.

use segue_testkit::{NEWEST, Server, Side, assert_same};

use crate::shop::{count, relations, shop};
use crate::support::{Fixture, assert_no_leftovers, segue};

const UNDEFINED_TABLE: &str = "42P01";

#[test]
fn complete_is_refused_until_the_target_takes_writes() {
    let fixture = shop();
    let mut worker = fixture.stream(&[]);
    fixture.run("complete", &[]).exits(1).says("segue switch");
    fixture.switch();
    fixture.reverse();
    fixture.run("complete", &["--drop-source", "--yes"]).exits(1);
    fixture.wait_on(&mut worker);
    assert_same(&fixture.source, &fixture.target);
}

#[test]
fn dropping_the_source_needs_a_confirmation_and_never_cascades() {
    let fixture = shop();
    let _worker = fixture.stream(&["--tables", "items"]);
    fixture.switch();
    fixture.run("complete", &["--drop-source"]).exits(1).says("items").says("--yes");

    fixture.source.execute("CREATE VIEW report AS SELECT name FROM items");
    fixture.run("complete", &["--drop-source", "--yes"]).exits(1).says("report");
    assert_eq!(count(&fixture.source, "report"), 100);

    fixture.source.execute("DROP VIEW report");
    fixture.run("complete", &["--drop-source", "--yes"]).ok();
    assert_eq!(relations(&fixture.source), ["visits"]);
    assert_no_leftovers(&fixture.source);
    assert_no_leftovers(&fixture.target);
}

#[test]
fn a_source_that_was_kept_can_be_dropped_later() {
    let fixture = shop();
    let _worker = fixture.stream(&[]);
    fixture.switch();
    fixture.complete();
    fixture.run("complete", &["--drop-source", "--yes"]).ok();
    assert_eq!(relations(&fixture.source), [""; 0]);
    assert_no_leftovers(&fixture.source);
    assert_no_leftovers(&fixture.target);
}

#[test]
fn selected_tables_are_renamed_so_that_stale_reads_fail() {
    let fixture = shop();
    let _worker = fixture.stream(&["--tables", "items"]);
    fixture.switch();
    fixture.source.execute("INSERT INTO visits VALUES (1)");
    fixture.complete();
    fixture.complete();

    assert_eq!(fixture.source.sqlstate_of("SELECT FROM items"), UNDEFINED_TABLE);
    let kept: String = fixture
        .source
        .scalar("SELECT attrelid::regclass::text FROM pg_attribute WHERE attname = 'stock'");
    assert_eq!(count(&fixture.source, &kept), 100);
    assert_eq!(fixture.source.sqlstate_of(&format!("DELETE FROM {kept}")), segue_testkit::FENCED);
    fixture.source.execute("INSERT INTO visits VALUES (2)");
    assert_eq!(fixture.target.sqlstate_of("SELECT FROM visits"), UNDEFINED_TABLE);
}

#[test]
fn a_completed_move_copies_nothing_even_from_another_machine() {
    let mut fixture = shop();
    let mut worker = fixture.stream(&[]);
    fixture.switch();
    fixture.complete();
    worker.wait().ok();
    fixture.target.execute("DELETE FROM items");

    fixture.start_move(&[], &[]).wait().ok().says("is completed");
    fixture.segue = segue();
    fixture.start_move(&[], &[]).wait().ok().says("is completed");
    fixture.run("reverse", &[]).exits(1).says("is completed");
    assert_eq!(count(&fixture.target, "items"), 0);
    assert_eq!(fixture.writable(), Some(Side::Target));
    fixture.assert_only_the_fence_is_left();
}

#[test]
fn a_move_can_be_completed_after_its_source_is_gone() {
    let fixture = Fixture::on(&Server::new(NEWEST), &Server::shared(NEWEST)).with_items(100);
    let mut worker = fixture.stream(&[]);
    fixture.switch();
    fixture.source.server().crash();
    fixture.run("complete", &["--source-gone"]).ok();
    worker.wait().ok();
    assert_no_leftovers(&fixture.target);
    fixture.target.execute("INSERT INTO visits VALUES (1)");
}

#[test]
fn a_source_that_comes_back_stays_closed_and_is_cleaned_up() {
    let fixture = shop();
    fixture.stream(&[]).terminate().ok();
    let elsewhere = crate::support::segue();
    let arguments = ["move", &fixture.name, "--from", &fixture.from, "--to", &fixture.to];
    let mut stale = elsewhere.spawn(&arguments, &[]);
    stale.wait_for_log("streaming");
    stale.terminate().ok();
    fixture.switch();
    fixture.run("complete", &["--source-gone"]).ok();

    elsewhere.run(&["abort", &fixture.name, "--yes"]).exits(1).says("the source is closed");
    elsewhere.run(&["run", &fixture.name]).exits(1);
    assert_eq!(fixture.writable(), Some(segue_testkit::Side::Target));
    fixture.complete();
    fixture.assert_only_the_fence_is_left();
}

#[test]
fn a_table_that_appears_on_the_closed_side_is_neither_overlooked_nor_dropped() {
    let fixture = shop();
    let _worker = fixture.stream(&[]);
    fixture.switch();
    fixture.source.execute("CREATE TABLE late AS SELECT 1 AS n");
    let options = ["--drop-source", "--yes", "--accept=stray:public.late"];
    fixture.run("complete", &options[..2]).exits(1).says("public.late on the source has rows");
    fixture.run("complete", &options).ok();
    assert_eq!(relations(&fixture.source), ["late"]);
}
