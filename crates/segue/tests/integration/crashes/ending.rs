use segue_testkit::{Side, assert_same_table};

use crate::failpoints::{around, kill_at};
use crate::shop::{count, relations, shop, takes_writes};
use crate::support::assert_no_leftovers;

/// The target is cleaned up first, and then the source.
pub const COMPLETE: &[&str] = &[
    "finish.completed",
    "finish.release",
    "finish.fence",
    "finish.state",
    "finish.release@2",
    "finish.source",
    "finish.state@2",
];

/// The source is freed first.
pub const ABORT: &[&str] = &[
    "finish.release",
    "finish.fence",
    "finish.state",
    "finish.release@2",
    "finish.undo",
    "finish.state@2",
];

#[test]
fn complete_killed_at_every_commit_still_cleans_up() {
    let fixture = shop();
    let writers = fixture.start_writers();
    fixture.stream(&[]).kill();
    fixture.switch();
    for point in
        COMPLETE.iter().filter(|commit| **commit != "finish.source").flat_map(|c| around(c))
    {
        kill_at(&point, |rules| fixture.spawn("complete", &[], rules));
        assert_eq!(fixture.writable(), Some(Side::Target), "after {point}");
    }
    fixture.complete();
    writers.wait_for_more_on(Side::Target, 10);
    writers.stop().assert_matches(&fixture.target);
    assert_same_table(&fixture.source, &fixture.target, "public.items");
    fixture.assert_only_the_fence_is_left();
}

#[test]
fn dropping_the_source_killed_at_every_commit_leaves_nothing() {
    let fixture = shop();
    fixture.stream(&[]).kill();
    fixture.switch();
    let options = ["--drop-source", "--yes"];
    for point in COMPLETE.iter().copied().flat_map(around) {
        kill_at(&point, |rules| fixture.spawn("complete", &options, rules));
    }
    fixture.run("complete", &options).ok();
    assert_eq!(relations(&fixture.source), [""; 0]);
    assert_no_leftovers(&fixture.source);
    assert_no_leftovers(&fixture.target);
    assert_eq!(count(&fixture.target, "items"), 100);
}

#[test]
fn abort_killed_at_every_commit_leaves_nothing() {
    let fixture = shop();
    let writers = fixture.start_writers();
    fixture.stream(&[]).kill();
    for point in ABORT.iter().copied().flat_map(around) {
        kill_at(&point, |rules| fixture.spawn("abort", &["--yes"], rules));
        assert!(takes_writes(&fixture.source), "after {point}");
    }
    // Whoever comes next finishes the job.
    fixture.run("run", &[]).ok().says("aborted");
    writers.stop().assert_matches(&fixture.source);
    assert_no_leftovers(&fixture.source);
    assert_no_leftovers(&fixture.target);
    assert_eq!(relations(&fixture.target), [""; 0]);
}
