//! Starting, stopping, repeating and watching a workflow.

use segue_testkit::{NEWEST, Server, Side, Signal, assert_same, eventually};
use serde_json::{Value, json};

use crate::failpoints::Gate;
use crate::shop::{SMALL_CHUNKS, relations, shop};
use crate::support::{Fixture, assert_no_leftovers, segue};

#[test]
fn every_command_can_be_repeated() {
    let fixture = shop();
    let twice = |command| [(); 2].map(|()| fixture.run(command, &[]).ok());
    fixture.once("check", &[]).ok();
    fixture.once("check", &[]).ok();
    let mut worker = fixture.stream(&[]);
    for command in ["wait", "show", "verify", "reverse", "switch", "reverse", "switch"] {
        twice(command);
    }
    fixture.run("switch", &[]).ok().says("takes writes already");
    for command in ["complete", "switch", "wait", "run", "show"] {
        twice(command);
    }
    worker.wait().ok();
    assert_eq!(fixture.writable(), Some(Side::Target));
    assert_same(&fixture.source, &fixture.target);
}

#[test]
fn commands_do_their_own_work_when_no_worker_runs() {
    let fixture = shop();
    let writers = fixture.start_writers();
    fixture.stream(&[]).terminate().ok();
    fixture.verify();
    fixture.run("switch", &[]).ok().says("no worker is running");
    writers.wait_for_more_on(Side::Target, 20);
    fixture.reverse();
    writers.wait_for_more_on(Side::Source, 20);
    fixture.run("switch", &[]).ok();
    fixture.assert_nothing_lost(writers);
    fixture.complete();
    fixture.assert_only_the_fence_is_left();
}

#[test]
fn a_live_name_with_other_arguments_is_refused() {
    let mut fixture = shop();
    let mut worker = fixture.stream(&[]);
    let elsewhere = Server::shared(NEWEST).database();
    let (name, from, to) = (fixture.name.clone(), fixture.from.clone(), elsewhere.url());
    let other_target = ["move", &name, "--from", &from, "--to", &to];
    fixture.segue.run(&other_target).exits(1).says("other arguments");
    fixture.start_move(&["--tables", "items"], &[]).wait().exits(1).says("other arguments");

    // The databases know it too.
    let own_store = std::mem::replace(&mut fixture.segue, segue());
    fixture.segue.run(&other_target).exits(1).says("another target, selection or spec");
    fixture.start_move(&["--tables", "items"], &[]).wait().exits(1).says("selection or spec");
    fixture.segue = own_store;

    fixture.wait_on(&mut worker);
    assert_eq!(relations(&elsewhere), [""; 0]);
    assert_no_leftovers(&elsewhere);
}

#[test]
fn a_signal_stops_the_worker_cleanly_in_the_copy_and_in_the_stream() {
    let fixture = Fixture::new().with_items(3000);
    let writers = fixture.start_writers();
    let gate = Gate::at("copy.chunk.before@4");
    let mut worker = gate.hold(|rules| fixture.start_move(&SMALL_CHUNKS, rules));
    worker.terminate().ok().says("segue run");
    for signal in [Signal::Terminate, Signal::Interrupt] {
        let mut worker = fixture.spawn("run", &["--json"], &[]);
        fixture.wait_on(&mut worker);
        worker.signal(signal);
        assert_eq!(worker.wait().ok().json()["outcome"], "stopped");
    }
    fixture.assert_nothing_lost(writers);
}

#[test]
fn a_signal_during_the_pause_never_leaves_both_sides_fenced() {
    let fixture = shop();
    fixture.stream(&[]).kill();
    let gate = Gate::at("switch.close.after");
    let mut switch = gate.hold(|rules| fixture.spawn("switch", &["--verify"], rules));
    switch.signal(Signal::Terminate);
    fixture.show();
    gate.open();
    let output = switch.wait();
    let side = if output.code == 0 { Side::Target } else { Side::Source };
    assert_eq!(fixture.writable(), Some(side), "{output}");
}

#[test]
fn wait_may_start_first_and_covers_the_indexes() {
    let fixture = shop();
    fixture.run("wait", &["--timeout", "50ms"]).exits(1).says("has not started");
    let mut wait = fixture.spawn("wait", &[], &[]);
    let gate = Gate::at("steps.index.before");
    let _worker = gate.hold(|rules| fixture.start_move(&[], rules));
    fixture.run("wait", &["--timeout", "200ms"]).exits(1).says("has not caught up");
    fixture.run("verify", &[]).exits(1).says("the copy has not finished");
    fixture.run("switch", &[]).exits(1).says("the copy has not finished");
    assert!(wait.is_running());
    gate.open();
    wait.wait().ok();
    assert_same(&fixture.source, &fixture.target);
}

#[test]
fn show_tells_the_stage_the_traffic_and_what_may_be_done_next() {
    let fixture = Fixture::new().with_items(3000);
    for (point, stage) in [("copy.chunk.before@4", "copying"), ("steps.index.before", "building")] {
        let gate = Gate::at(point);
        let worker = gate.hold(|rules| fixture.start_move(&SMALL_CHUNKS, rules));
        let status = assert_shown(&fixture, stage, "source", &["wait", "abort"]);
        assert_eq!(status["worker"]["pid"], worker.id());
    }

    let mut worker = fixture.stream(&SMALL_CHUNKS);
    let status = assert_shown(&fixture, "streaming", "source", &["wait", "verify", "abort"]);
    let tables = status["tables"].as_array().unwrap();
    let items = tables.iter().find(|table| table["table"] == "public.items").unwrap();
    assert_eq!(items["rows_copied"], 3000);
    assert!(items["bytes_copied"].as_u64() > Some(3000 * 32), "{items}");
    assert!(status["lag_bytes"].is_u64(), "{status}");
    assert!(status["source"]["log_retained_bytes"].is_u64(), "{status}");
    assert!(status["verification"].is_null(), "{status}");

    fixture.verify();
    let next = ["wait", "verify", "switch", "abort"];
    assert_eq!(assert_shown(&fixture, "streaming", "source", &next)["verification"]["holds"], true);
    fixture.run("show", &[]).ok().says("public.items").says("3,000").says("equal");

    fixture.switch();
    assert_shown(&fixture, "switched", "target", &["wait", "verify", "reverse", "complete"]);
    worker.terminate().ok();
    assert_shown(&fixture, "switched", "target", &["run", "wait", "verify", "reverse", "complete"]);
    fixture.complete();
    assert_shown(&fixture, "completed", "target", &[]);
}

#[test]
fn show_lists_workflows_and_can_keep_watching() {
    let fixture = shop();
    fixture.segue.run(&["show"]).ok().says("there are no workflows");
    let _worker = fixture.stream(&[]);
    fixture.segue.run(&["show"]).ok().says(&fixture.name).says("streaming");
    let list = fixture.segue.run(&["show", "--json"]).ok().json();
    assert_eq!(list["workflows"][0]["workflow"], fixture.name);

    let watch = fixture.spawn("show", &["--watch", "--json"], &[]);
    eventually("a first line is printed", || watch.stdout().contains("streaming"));
    fixture.switch();
    eventually("the switch is seen", || watch.stdout().contains(r#""stage":"switched""#));
}

#[track_caller]
fn assert_shown(fixture: &Fixture, stage: &str, writable: &str, next: &[&str]) -> Value {
    let status = fixture.show();
    let shown = json!([status["stage"], status["writable"], status["next"]]);
    assert_eq!(shown, json!([stage, writable, next]));
    let traffic = format!("the {writable} takes writes");
    fixture.run("show", &[]).ok().says(stage).says(&traffic).says(&next.join(" | "));
    status
}
