use segue_testkit::{Side, Workload};

use crate::failpoints::{around, failing, kill_at, reached, rule};
use crate::shop::shop;
use crate::support::Fixture;

/// Counters are carried once to warm up, and again in the pause.
pub const COMMITS: &[&str] = &[
    "switch.publish",
    "switch.retain",
    "switch.handover",
    "switch.counters",
    "switch.counters@2",
    "switch.catch_up",
    "switch.close",
    "switch.open",
    "switch.settle",
];
pub const RECOVERY: [&str; 2] = ["recover.void", "recover.reopen"];

/// A command that moves the writes, with the one that moves them back.
struct Way {
    command: &'static str,
    back: &'static str,
    from: Side,
    to: Side,
}

const FORWARD: Way =
    Way { command: "switch", back: "reverse", from: Side::Source, to: Side::Target };
const BACKWARD: Way =
    Way { command: "reverse", back: "switch", from: Side::Target, to: Side::Source };

#[test]
fn a_switch_killed_at_every_commit_loses_nothing() {
    kill_at_every_commit(&FORWARD);
}

#[test]
fn a_reverse_killed_at_every_commit_loses_nothing() {
    kill_at_every_commit(&BACKWARD);
}

#[test]
fn a_recovery_killed_at_every_commit_reopens_the_old_side() {
    let (fixture, writers) = ready_for(&FORWARD);
    kill_at("switch.close.after", |rules| fixture.spawn("switch", &[], rules));
    assert_eq!(fixture.show()["stage"], "both_fenced");
    for point in RECOVERY.into_iter().flat_map(around) {
        assert_eq!(fixture.writable(), None, "before {point}");
        kill_at(&point, |rules| fixture.spawn("run", &[], rules));
    }
    assert_eq!(fixture.writable(), Some(Side::Source));
    finish(&fixture, writers, &FORWARD);
}

#[test]
fn a_switch_that_loses_a_reply_says_truly_where_the_writes_are() {
    let (fixture, writers) = ready_for(&FORWARD);
    for point in COMMITS.iter().copied().flat_map(around) {
        let commit = point.replace(".before", "").replace(".after", "");
        let code = match commit.as_str() {
            "switch.settle" => 4,
            _ if point == "switch.open.after" => 0,
            "switch.counters@2" | "switch.catch_up" | "switch.close" | "switch.open" => 1,
            // Work before the pause is simply tried again.
            _ => 0,
        };
        let output = fixture.spawn("switch", &[], &failing(&rule(&point, "error"))).wait();
        output.says(&reached(&point)).exits(code);
        let side = if code == 1 { Side::Source } else { Side::Target };
        assert_eq!(fixture.writable(), Some(side), "after {point}");
        writers.wait_for_more_on(side, 5);
        if side == Side::Target {
            fixture.reverse();
        }
    }
    finish(&fixture, writers, &FORWARD);
}

#[test]
fn an_undo_that_loses_a_reply_still_reopens_the_old_side() {
    let (fixture, writers) = ready_for(&FORWARD);
    for point in RECOVERY.into_iter().flat_map(around) {
        let rules = format!("switch.open.before=error,{}", rule(&point, "error"));
        fixture.spawn("switch", &[], &failing(&rules)).wait().says(&reached(&point)).exits(1);
        assert_eq!(fixture.writable(), Some(Side::Source), "after {point}");
    }
    finish(&fixture, writers, &FORWARD);
}

/// The side that takes writes once a switch has died at `point`.
pub fn writable_after(point: &str, from: Side, to: Side) -> Option<Side> {
    match point {
        "switch.close.after" | "switch.open.before" => None,
        "switch.open.after" | "switch.settle.before" | "switch.settle.after" => Some(to),
        _ => Some(from),
    }
}

fn kill_at_every_commit(way: &Way) {
    let (fixture, writers) = ready_for(way);
    for point in COMMITS.iter().copied().flat_map(around) {
        kill_at(&point, |rules| fixture.spawn(way.command, &[], rules));
        let expected = writable_after(&point, way.from, way.to);
        assert_eq!(fixture.writable(), expected, "after {point}");

        let _recovery = expected.is_none().then(|| fixture.stream(&[]));
        writers.wait_for_more_on(expected.unwrap_or(way.from), 5);
        if expected == Some(way.to) {
            fixture.run(way.back, &[]).ok();
        }
    }
    finish(&fixture, writers, way);
}

/// A verified workflow with no worker, so that each command does its own work.
fn ready_for(way: &Way) -> (Fixture, Workload) {
    let fixture = shop();
    let writers = fixture.start_writers();
    let mut worker = fixture.stream(&[]);
    fixture.verify();
    fixture.run(way.back, &[]).ok();
    worker.terminate().ok();
    (fixture, writers)
}

fn finish(fixture: &Fixture, writers: Workload, way: &Way) {
    let _worker = fixture.stream(&[]);
    fixture.run(way.command, &[]).ok();
    writers.wait_for_more_on(way.to, 20);
    fixture.assert_nothing_lost(writers);
}
