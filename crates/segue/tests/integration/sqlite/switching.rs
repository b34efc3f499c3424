//! Switches under load, and with the one write lock in the way.

use segue_testkit::{AnyDatabase, Failure, Side, Workload};

use super::{assert_same_rows, files};
use crate::failpoints::{Gate, kill_at};
use crate::shop::SMALL_CHUNKS;

#[test]
fn writers_lose_nothing_across_kills_switches_and_reversals() {
    let fixture = files("");
    let workload = Workload::start(&fixture.source, &fixture.target);
    for point in ["copy.chunk.after", "settle.table.before", "apply.batch.before"] {
        kill_at(point, |rules| fixture.start_move(&SMALL_CHUNKS, rules));
    }
    fixture.stream(&SMALL_CHUNKS).terminate();
    for point in ["switch.close.before", "switch.close.after", "switch.open.before"] {
        kill_at(point, |rules| fixture.spawn("switch", &["--verify"], rules));
        fixture.stream(&SMALL_CHUNKS).terminate();
        workload.wait_for_more_on(Side::Source, 10);
    }
    let _worker = fixture.stream(&SMALL_CHUNKS);
    for _ in 0..2 {
        fixture.switch();
        workload.wait_for_more_on(Side::Target, 30);
        fixture.verify();
        fixture.reverse();
        workload.wait_for_more_on(Side::Source, 30);
    }
    let ledger = workload.stop();
    fixture.wait();
    ledger.assert_matches(&fixture.source);
    ledger.assert_matches(&fixture.target);
    assert_same_rows(&fixture);
}

#[test]
fn a_switch_waits_for_an_open_transaction_and_no_conflict_clause_passes_the_fence() {
    let fixture = files("CREATE TABLE t (id INTEGER PRIMARY KEY)");
    fixture.stream(&[]).terminate();
    let gate = Gate::at("switch.handover.after");
    let options = ["--verify", "--timeout", "1s"];
    let mut switch = gate.hold(|rules| fixture.spawn("switch", &options, rules));
    let client = fixture.source.client();
    client.execute_batch("BEGIN; INSERT INTO t VALUES (1)").unwrap();
    gate.open();
    switch.wait().exits(1).says("still open");
    client.execute_batch("COMMIT").unwrap();
    fixture.switch();
    assert_eq!(fixture.target.lines("SELECT id FROM t"), ["1"]);
    for clause in ["IGNORE", "REPLACE", "FAIL"] {
        let insert = format!("INSERT OR {clause} INTO t VALUES (2)");
        assert_eq!(fixture.source.try_execute(&insert), Err(Failure::Fenced));
    }
}

#[test]
fn a_switch_that_stalls_lets_the_writers_go_on() {
    let fixture = files("CREATE TABLE t (id INTEGER PRIMARY KEY)");
    fixture.stream(&[]).terminate();
    let gate = Gate::at("switch.close.before");
    let options = ["--verify", "--timeout", "2s"];
    let mut switch = gate.hold(|rules| fixture.spawn("switch", &options, rules));
    fixture.source.execute("INSERT INTO t VALUES (1)");
    gate.open();
    switch.wait().exits(1).says("the source takes writes");
    let _worker = fixture.stream(&[]);
    assert_same_rows(&fixture);
}
