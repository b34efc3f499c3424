//! A second worker is started by mistake, or a stalled one wakes up.

use std::mem;

use segue_testkit::{Side, Signal};

use crate::failpoints::Gate;
use crate::shop::{SMALL_CHUNKS, shop};
use crate::support::{Fixture, segue};

const SUPERSEDED: &str = "another worker has taken over";

#[test]
fn a_second_worker_stands_by_and_takes_over_when_the_first_dies() {
    let fixture = shop();
    let writers = fixture.start_writers();
    let mut first = fixture.stream(&[]);
    let mut second = fixture.start_move(&[], &[]);
    second.wait_for_log("waiting as a standby");
    assert_eq!(fixture.show()["worker"]["pid"], first.id());

    first.kill();
    second.wait_for_log("streaming from the source");
    fixture.switch();
    writers.wait_for_more_on(Side::Target, 20);
    fixture.assert_nothing_lost(writers);
}

#[test]
fn a_worker_with_another_control_store_stops_the_first() {
    let mut fixture = shop();
    let writers = fixture.start_writers();
    let mut first = fixture.stream(&[]);
    let _first_store = mem::replace(&mut fixture.segue, segue());
    let _second = fixture.stream(&[]);
    first.wait().exits(1).says(SUPERSEDED);
    writers.wait_for_more(20);
    fixture.assert_nothing_lost(writers);
}

#[test]
fn a_twin_frozen_in_the_copy_writes_nothing_once_thawed() {
    thaw_a_superseded_worker("copy.chunk.before@5");
}

#[test]
fn a_twin_frozen_before_it_commits_a_batch_writes_nothing_once_thawed() {
    thaw_a_superseded_worker("apply.batch.before@5");
}

#[test]
fn a_twin_frozen_between_batches_writes_nothing_once_thawed() {
    thaw_a_superseded_worker("apply.batch.after@5");
}

#[test]
fn a_standby_takes_over_from_a_frozen_worker() {
    let fixture = shop();
    let writers = fixture.start_writers();
    let gate = Gate::at("apply.batch.before@5");
    let mut first = gate.hold(|rules| fixture.start_move(&[], rules));
    first.signal(Signal::Stop);
    let _second = fixture.stream(&[]);
    gate.open();
    first.signal(Signal::Continue);
    first.wait().exits(1).says(SUPERSEDED);
    fixture.assert_nothing_lost(writers);
}

#[test]
fn a_twin_frozen_in_a_switch_changes_no_fence_once_thawed() {
    let mut fixture = shop();
    let writers = fixture.start_writers();
    fixture.stream(&[]).kill();
    fixture.verify();
    // Where the twin stalls, and what the next worker is asked to do meanwhile.
    for (point, commands) in [
        ("switch.retain.before", &["switch"][..]),
        ("switch.catch_up.before", &[]),
        ("switch.close.before", &[]),
        ("switch.close.before", &["switch"]),
        ("switch.open.before", &[]),
        ("switch.open.before", &["switch", "reverse"]),
        ("switch.open.after", &["reverse"]),
    ] {
        println!("frozen at {point} during {commands:?}");
        let gate = Gate::at(point);
        let mut twin = gate.hold(|rules| fixture.spawn("switch", &["--timeout", "1m"], rules));
        twin.signal(Signal::Stop);
        let _twins_store = mem::replace(&mut fixture.segue, segue());
        let mut worker = fixture.stream(&[]);
        for command in commands {
            fixture.run(command, &[]).ok();
        }
        let side = if commands.last() == Some(&"switch") { Side::Target } else { Side::Source };
        writers.wait_for_more_on(side, 10);

        gate.open();
        twin.signal(Signal::Continue);
        twin.wait();
        assert_eq!(fixture.writable(), Some(side));
        fixture.wait_on(&mut worker);
        fixture.reverse();
    }
    let _worker = fixture.stream(&[]);
    fixture.assert_nothing_lost(writers);
}

fn thaw_a_superseded_worker(point: &str) {
    let mut fixture = Fixture::new().with_items(3000);
    let writers = fixture.start_writers();
    let gate = Gate::at(point);
    let mut twin = gate.hold(|rules| fixture.start_move(&SMALL_CHUNKS, rules));
    twin.signal(Signal::Stop);

    let _twins_store = mem::replace(&mut fixture.segue, segue());
    let mut worker = fixture.stream(&SMALL_CHUNKS);
    writers.wait_for_more(20);
    gate.open();
    twin.signal(Signal::Continue);
    twin.wait().exits(1).says(SUPERSEDED);
    fixture.wait_on(&mut worker);
    fixture.assert_nothing_lost(writers);
}
