//! Writers keep their own ledger while their traffic moves there, back, and there again.

use segue_testkit::Side;

use crate::support::Fixture;

#[test]
fn from_13_to_14() {
    round_trip(13, 14);
}

#[test]
fn from_15_to_18() {
    round_trip(15, 18);
}

#[test]
fn down_from_17_to_16() {
    round_trip(17, 16);
}

#[test]
fn between_two_databases_of_one_server() {
    round_trip(18, 18);
}

fn round_trip(from: u32, to: u32) {
    let fixture = Fixture::versions(from, to).with_items(100);
    let writers = fixture.start_writers();
    let mut worker = fixture.stream(&[]);
    fixture.verify();
    let stops = [("switch", Side::Target), ("reverse", Side::Source), ("switch", Side::Target)];
    for (command, side) in stops {
        let refused = writers.counts().refused;
        fixture.run(command, &[]).ok();
        assert_eq!(fixture.writable(), Some(side));
        writers.wait_for_more_on(side, 50);
        assert!(writers.counts().refused > refused, "no writer was refused by the closed side");
    }
    fixture.wait();
    fixture.complete();
    worker.wait().ok();

    writers.wait_for_more_on(Side::Target, 20);
    let ledger = writers.stop();
    ledger.assert_matches(&fixture.target);
    assert_eq!(ledger.counts.unknown, 0, "a writer lost its connection");
    assert_eq!(fixture.writable(), Some(Side::Target));
    fixture.assert_only_the_fence_is_left();
}
