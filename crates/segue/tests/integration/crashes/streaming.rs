use segue_testkit::assert_same;

use super::write_in_bulk;
use crate::failpoints::{around, failing, kill_at, reached, rule};
use crate::shop::{SMALL_CHUNKS, shop, tamper};
use crate::support::Fixture;

pub const COMMITS: &[&str] = &[LANE, BATCH, IDLE, VERIFICATION, REPAIR];
const LANE: &str = "apply.lane";
const BATCH: &str = "apply.batch";
const IDLE: &str = "apply.idle";
const VERIFICATION: &str = "verify.store";
const REPAIR: &str = "verify.repair";

#[test]
fn an_applier_killed_at_every_commit_loses_and_doubles_nothing() {
    let fixture = Fixture::new().with_items(3000);
    let writers = fixture.start_writers();
    for point in [LANE, BATCH].into_iter().flat_map(around) {
        fixture.stream(&SMALL_CHUNKS).kill();
        write_in_bulk(&fixture);
        kill_at(&point, |rules| fixture.spawn("run", &[], rules));
    }
    let _worker = fixture.stream(&SMALL_CHUNKS);
    fixture.assert_nothing_lost(writers);
}

#[test]
fn an_applier_that_loses_a_reply_at_every_commit_loses_and_doubles_nothing() {
    let fixture = Fixture::new().with_items(3000);
    let writers = fixture.start_writers();
    fixture.stream(&SMALL_CHUNKS).kill();
    for point in [LANE, BATCH].into_iter().flat_map(around) {
        write_in_bulk(&fixture);
        let mut worker = fixture.spawn("run", &[], &failing(&rule(&point, "error")));
        worker.wait_for_log(&reached(&point));
        fixture.wait_on(&mut worker);
    }
    let _worker = fixture.stream(&SMALL_CHUNKS);
    fixture.assert_nothing_lost(writers);
}

#[test]
fn an_applier_killed_while_it_stores_an_idle_position_skips_nothing() {
    let fixture = shop();
    fixture.stream(&[]).kill();
    for point in around(IDLE) {
        kill_at(&point, |rules| {
            let mut worker = fixture.spawn("run", &[], rules);
            segue_testkit::eventually("the log moves on without a change to apply", || {
                fixture.source.execute("SELECT pg_logical_emit_message(true, 'other', '')");
                !worker.is_running()
            });
            worker
        });
        fixture.source.execute("INSERT INTO visits VALUES (1)");
    }
    let _worker = fixture.stream(&[]);
    assert_same(&fixture.source, &fixture.target);
}

#[test]
fn a_verification_and_a_repair_killed_at_their_commits_can_be_repeated() {
    let fixture = shop();
    let writers = fixture.start_writers();
    fixture.stream(&[]).kill();
    tamper(&fixture.target, &fixture.name, "UPDATE items SET stock = 9 WHERE id = 7");
    for point in [VERIFICATION, REPAIR].into_iter().flat_map(around) {
        kill_at(&point, |rules| fixture.spawn("verify", &["--repair"], rules));
        fixture.run("switch", &[]).exits(1).says("not verified");
    }
    let _worker = fixture.stream(&[]);
    fixture.verify();
    fixture.assert_nothing_lost(writers);
}
