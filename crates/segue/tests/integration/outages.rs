//! Servers restart or crash, and connections drop, under a running workflow.

use segue_testkit::{NEWEST, Relay, Role, Server, Side, eventually};

use crate::failpoints::Gate;
use crate::shop::{SMALL_CHUNKS, takes_writes};
use crate::support::Fixture;

#[test]
fn a_move_outlives_restarts_of_the_source() {
    outlive(Side::Source, Server::restart);
}

#[test]
fn a_move_outlives_restarts_of_the_target() {
    outlive(Side::Target, Server::restart);
}

#[test]
fn a_move_outlives_crashes_of_the_source() {
    outlive(Side::Source, crash_and_start);
}

#[test]
fn a_move_outlives_crashes_of_the_target() {
    outlive(Side::Target, crash_and_start);
}

#[test]
fn a_move_outlives_cut_connections() {
    let mut fixture = Fixture::new().with_items(3000);
    let relays = [&fixture.source, &fixture.target].map(|database| Relay::to(database.server()));
    fixture.from = fixture.source.url_at(Role::Admin, relays[0].port());
    fixture.to = fixture.target.url_at(Role::Admin, relays[1].port());
    disturb_every_stage(&fixture, || relays.iter().for_each(Relay::cut));
}

#[test]
fn a_switch_whose_outcome_cannot_be_learned_says_so_and_is_recovered() {
    let fixture = with_own_server(Side::Target);
    let writers = fixture.start_writers();
    let gate = Gate::at("switch.open.before");
    let mut switch = None;
    let _worker = gate.hold(|rules| {
        let mut worker = fixture.start_move(&[], rules);
        fixture.wait_on(&mut worker);
        switch = Some(fixture.spawn("switch", &["--verify"], &[]));
        worker
    });
    fixture.target.server().crash();
    gate.open();
    switch.expect("it has started").wait().exits(5).says("both sides may be fenced");
    assert!(!takes_writes(&fixture.source));

    fixture.target.server().start();
    eventually("the worker reopens the source", || fixture.writable() == Some(Side::Source));
    fixture.switch();
    writers.wait_for_more_on(Side::Target, 20);
    fixture.assert_nothing_lost(writers);
}

fn crash_and_start(server: &Server) {
    server.crash();
    server.start();
}

fn with_own_server(side: Side) -> Fixture {
    let (own, shared) = (Server::new(NEWEST), Server::shared(NEWEST));
    let (source, target) = if side == Side::Source { (own, shared) } else { (shared, own) };
    Fixture::on(&source, &target).with_items(3000)
}

fn outlive(side: Side, outage: fn(&Server)) {
    let fixture = with_own_server(side);
    disturb_every_stage(&fixture, || outage(fixture.side(side).server()));
}

fn disturb_every_stage(fixture: &Fixture, disturb: impl Fn()) {
    let writers = fixture.start_writers();
    let gate = Gate::at("copy.chunk.before@5");
    let mut worker = gate.hold(|rules| fixture.start_move(&SMALL_CHUNKS, rules));
    disturb();
    gate.open();
    fixture.wait_on(&mut worker);

    writers.wait_for_more(20);
    disturb();
    writers.wait_for_more(20);
    fixture.wait_on(&mut worker);
    fixture.verify();
    worker.terminate().ok();

    for point in ["switch.catch_up.after", "switch.close.after", "switch.open.after"] {
        let gate = Gate::at(point);
        let mut switch = gate.hold(|rules| fixture.spawn("switch", &["--timeout", "1m"], rules));
        disturb();
        gate.open();
        // Whether the switch survives depends on the side that was hit, but it must tell the truth.
        let output = switch.wait();
        let side = if output.code == 0 { Side::Target } else { Side::Source };
        assert!(output.code <= 1 && fixture.writable() == Some(side), "at {point}, {output}");
        writers.wait_for_more_on(side, 10);
        fixture.reverse();
    }

    let mut worker = fixture.stream(&SMALL_CHUNKS);
    fixture.run("switch", &[]).ok();
    writers.wait_for_more_on(Side::Target, 20);
    disturb();
    writers.wait_for_more_on(Side::Target, 20);
    fixture.wait_on(&mut worker);
    fixture.assert_nothing_lost(writers);
}
