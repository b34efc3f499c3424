use segue_testkit::{NEWEST, Server, Signal, assert_same, eventually};

use super::Buffer;
use crate::failpoints::{Gate, kill_at};
use crate::shop::{count, shop};
use crate::support::{Fixture, segue};

const VISIT: &str = "INSERT INTO visits VALUES (1); UPDATE items SET stock = stock + 1";

#[test]
fn an_applier_that_froze_in_a_transaction_harms_nothing_when_it_wakes() {
    let (fixture, buffer) = (shop(), Buffer::new());
    let _worker = fixture.stream(&buffer.options());
    fixture.source.execute(VISIT);
    let gate = Gate::at("via.apply.before");
    let mut frozen = gate.hold(|failing| fixture.start_applier(failing));
    frozen.signal(Signal::Stop);
    gate.open();

    let mut other = fixture.start_applier(&[]);
    fixture.source.execute(VISIT);
    fixture.wait_on(&mut other);
    assert_eq!(count(&fixture.target, "visits"), 2);

    frozen.signal(Signal::Continue);
    fixture.source.execute(VISIT);
    buffer.wait_for_appliers(2);
    other.terminate().ok();
    fixture.source.execute(VISIT);
    fixture.wait_on(&mut frozen);
    assert_same(&fixture.source, &fixture.target);
}

#[test]
fn what_a_killed_or_stalled_worker_sent_is_dropped() {
    let (fixture, buffer) = (shop(), Buffer::new());
    let mut worker = fixture.stream(&buffer.options());
    let mut applier = fixture.start_applier(&[]);
    worker.terminate().ok();
    fixture.source.execute(&format!(
        "{VISIT}; INSERT INTO items (name) SELECT repeat(n::text, 400) FROM generate_series(1000, 6999) n"
    ));
    kill_at("via.piece.after", |failing| fixture.spawn("run", &[], failing));

    // This one has sent it all, and stalls before it confirms.
    let gate = Gate::at("via.confirm.before");
    let mut twin = gate.hold(|failing| fixture.spawn("run", &[], failing));
    assert_eq!(count(&fixture.target, "visits"), 0);
    let (elsewhere, urls) = (segue(), ["--from", &fixture.from, "--to", &fixture.to]);
    let arguments = [&["move", &fixture.name][..], &urls, &buffer.options()];
    let _successor = elsewhere.spawn(&arguments.concat(), &[]);
    eventually("the transaction is applied", || count(&fixture.target, "visits") > 0);
    gate.open();
    twin.wait().exits(1).says("another worker");

    fixture.source.execute(VISIT);
    elsewhere.run(&["wait", &fixture.name]).ok();
    assert!(applier.is_running(), "{}", applier.wait());
    assert_same(&fixture.source, &fixture.target);
}

#[test]
fn sending_outlasts_the_target_and_lost_messages_stop_the_applier() {
    let (server, buffer) = (Server::new(NEWEST), Buffer::new());
    let fixture = Fixture::on(&Server::shared(NEWEST), &server).with_items(100);
    let _worker = fixture.stream(&buffer.options());
    let mut applier = fixture.start_applier(&[]);
    let visit_is_sent = || {
        let before = buffer.sent();
        fixture.source.execute(VISIT);
        eventually("the change is sent", || buffer.sent() != before);
    };
    visit_is_sent();
    fixture.wait_on(&mut applier);
    server.crash();
    (0..3).for_each(|_| visit_is_sent());
    server.start();
    fixture.wait_on(&mut applier);
    assert_same(&fixture.source, &fixture.target);

    applier.terminate().ok();
    visit_is_sent();
    buffer.broker.discard_messages(&buffer.topic);
    visit_is_sent();
    let stopped = fixture.start_applier(&[]).wait().exits(1);
    stopped.says("the broker no longer has").says("segue abort");
    fixture.run("abort", &["--yes"]).ok();
    assert!(!buffer.broker.topics().contains(&buffer.topic));
}
