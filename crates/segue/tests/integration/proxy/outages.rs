//! Proxies and workers that die, freeze or are cut off.

use std::net::TcpListener;

use segue_testkit::{FENCED, NEWEST, Server, Side, Signal, Workload, WorkloadBuilder, eventually};

use super::{Proxy, refusal, server_of};
use crate::failpoints::{Gate, around, kill_at};
use crate::shop::{count, shop};
use crate::support::Fixture;

/// The writers take the proxy for both sides, so they count all that it acknowledges as the source's.
fn writers_through(proxy: &Proxy, fixture: &Fixture) -> Workload {
    WorkloadBuilder::default().start_through(&fixture.source, proxy.port)
}

#[test]
fn a_proxy_recovers_the_switch_of_a_worker_that_was_killed_in_the_pause() {
    let fixture = shop();
    let proxy = fixture.proxy(&[]);
    let writers = writers_through(&proxy, &fixture);
    fixture.stream(&[]).terminate().ok();
    fixture.verify();

    for point in ["switch.catch_up", "switch.close", "switch.open"].into_iter().flat_map(around) {
        kill_at(&point, |rules| fixture.spawn("switch", &[], rules));
        writers.wait_for_more(20);
        let side = if point == "switch.open.after" { Side::Target } else { Side::Source };
        assert_eq!(fixture.writable(), Some(side), "after {point}");
    }
    let counts = writers.counts();
    assert_eq!((counts.refused, counts.unknown), (0, 0), "clients noticed");
    fixture.assert_nothing_lost(writers);
}

#[test]
fn a_proxy_recovers_the_switch_of_a_worker_that_froze_in_the_pause() {
    let fixture = shop();
    let proxy = fixture.proxy(&[]);
    let writers = writers_through(&proxy, &fixture);
    fixture.stream(&[]).terminate().ok();
    let gate = Gate::at("switch.open.before");
    let options = ["--verify", "--timeout", "2s"];
    let mut frozen = gate.hold(|rules| fixture.spawn("switch", &options, rules));
    frozen.signal(Signal::Stop);

    writers.wait_for_more(20);
    gate.open();
    frozen.signal(Signal::Continue);
    assert_ne!(frozen.wait().code, 0);
    assert_eq!(fixture.writable(), Some(Side::Source));
    assert_eq!(writers.counts().refused, 0);
    fixture.assert_nothing_lost(writers);
}

#[test]
fn a_proxy_killed_in_the_pause_loses_no_write() {
    let fixture = shop();
    let mut proxy = fixture.proxy(&[]);
    let writers = writers_through(&proxy, &fixture);
    fixture.stream(&[]).terminate().ok();
    let gate = Gate::at("switch.close.after");
    let options = ["--verify", "--timeout", "60s"];
    let mut switch = gate.hold(|rules| fixture.spawn("switch", &options, rules));

    proxy.process.kill();
    gate.open();
    switch.wait().ok();
    let _proxy = fixture.spawn("proxy", &["--listen", &format!("127.0.0.1:{}", proxy.port)], &[]);
    writers.wait_for_more(20);
    assert_eq!(fixture.writable(), Some(Side::Target));
    fixture.assert_nothing_lost(writers);
}

#[test]
fn a_frozen_proxy_neither_blocks_a_switch_nor_writes_to_the_old_side() {
    let fixture = shop();
    let (mut frozen, awake) = (fixture.proxy(&[]), fixture.proxy(&[]));
    let mut worker = fixture.stream(&[]);
    let (mut idle, mut in_transaction) = (frozen.client(), frozen.client());
    in_transaction.batch_execute("BEGIN; SELECT FROM items").unwrap();
    let mut other = awake.client();
    frozen.process.signal(Signal::Stop);

    fixture.switch();
    assert_eq!(server_of(&mut other), fixture.target.server().port());
    worker.terminate().ok();
    frozen.process.signal(Signal::Continue);
    assert!(in_transaction.batch_execute("INSERT INTO visits VALUES (1); COMMIT").is_err());
    idle.batch_execute("INSERT INTO visits VALUES (2)").unwrap();
    assert_eq!([&fixture.source, &fixture.target].map(|side| count(side, "visits")), [0, 1]);
}

#[test]
fn a_proxy_without_its_control_store_serves_on_and_cannot_write_to_the_old_side() {
    let fixture = shop();
    let mut proxy = fixture.proxy(&[]);
    let mut worker = fixture.stream(&[]);
    let mut client = proxy.client();
    let store = rusqlite::Connection::open(fixture.segue.control().join("control.db")).unwrap();
    let lose_store = || store.execute_batch("ALTER TABLE records RENAME TO lost").unwrap();
    let regain_store = || store.execute_batch("ALTER TABLE lost RENAME TO records").unwrap();
    fixture.verify();
    worker.terminate().ok();

    lose_store();
    proxy.process.wait_for_log("serving the last known route");
    proxy.client().batch_execute("INSERT INTO visits VALUES (1)").unwrap();
    regain_store();

    // The announcement goes astray, and the proxy cannot read the new route when it wakes.
    let astray = TcpListener::bind("127.0.0.1:0").unwrap();
    let misdirect = "UPDATE leases SET address = ? WHERE workflow LIKE 'proxy/%'";
    assert_eq!(store.execute(misdirect, [astray.local_addr().unwrap().to_string()]), Ok(1));
    proxy.process.signal(Signal::Stop);
    fixture.switch();
    lose_store();
    proxy.process.signal(Signal::Continue);
    let write = "INSERT INTO visits VALUES (2)";
    assert_eq!(refusal(client.batch_execute(write)).0, FENCED);

    regain_store();
    let target = fixture.target.server().port();
    eventually("the proxy follows", || server_of(&mut client) == target);
    client.batch_execute(write).unwrap();
    assert_eq!([&fixture.source, &fixture.target].map(|side| count(side, "visits")), [1, 2]);
}

#[test]
fn a_stopped_proxy_lets_open_transactions_finish() {
    let fixture = shop();
    let mut proxy = fixture.proxy(&[]);
    let (mut idle, mut busy) = (proxy.client(), proxy.client());
    busy.batch_execute("BEGIN; INSERT INTO visits VALUES (1)").unwrap();

    proxy.process.signal(Signal::Terminate);
    eventually("idle sessions end", || idle.batch_execute("").is_err());
    busy.batch_execute("COMMIT").unwrap();
    proxy.process.wait().ok();
    assert_eq!(count(&fixture.source, "visits"), 1);
}

#[test]
fn a_proxy_that_starts_after_all_have_died_in_the_pause_finds_the_writes() {
    for (point, side) in [("switch.close.after", Side::Source), ("switch.open.after", Side::Target)]
    {
        let fixture = shop();
        fixture.stream(&[]).terminate().ok();
        kill_at(point, |rules| fixture.spawn("switch", &["--verify"], rules));
        fixture.proxy(&[]).client().batch_execute("INSERT INTO visits VALUES (1)").unwrap();
        assert_eq!(count(fixture.side(side), "visits"), 1, "after {point}");
    }
}

#[test]
fn a_worker_that_wakes_after_a_later_switch_leaves_the_route_alone() {
    let fixture = shop();
    let proxy = fixture.proxy(&[]);
    let mut client = proxy.client();
    fixture.stream(&[]).terminate().ok();
    let gate = Gate::at("switch.settle.before");
    let options = ["--verify", "--timeout", "2s"];
    let mut frozen = gate.hold(|rules| fixture.spawn("switch", &options, rules));
    frozen.signal(Signal::Stop);
    assert_eq!(server_of(&mut client), fixture.target.server().port());
    fixture.reverse();

    gate.open();
    frozen.signal(Signal::Continue);
    frozen.wait();
    assert_eq!(server_of(&mut fixture.proxy(&[]).client()), fixture.source.server().port());
}

#[test]
fn two_proxies_carry_their_writers_through_a_move_of_some_tables() {
    let fixture = shop();
    let [first, second] = [(); 2].map(|()| fixture.proxy(&[]));
    let writers = writers_through(&first, &fixture);
    let mut client = second.client();
    let _worker = fixture.stream(&["--exclude-tables", "items"]);
    fixture.verify();

    let mut visits = 0;
    for command in ["switch", "reverse", "switch"] {
        let mut switch = fixture.spawn(command, &[], &[]);
        while switch.is_running() {
            client.batch_execute("UPDATE items SET stock = 1 WHERE id = 1").unwrap();
            client.batch_execute("INSERT INTO visits VALUES (1)").unwrap();
            visits += 1;
        }
        switch.wait().ok();
        writers.wait_for_more(20);
    }
    let ledger = writers.stop();
    assert_eq!((ledger.counts.refused, count(&fixture.target, "visits")), (0, visits));
    ledger.assert_matches(&fixture.target);
}

#[test]
fn the_runbooks_recipe_opens_the_side_that_is_left() {
    let runbook = include_str!("../../../../../docs/runbook.md");
    let recipe = runbook.split("```sql").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    for (lost, end) in [
        (Side::Target, &["abort", "--keep-data"][..]),
        (Side::Source, &["complete", "--source-gone"]),
    ] {
        let fixture = Fixture::on(&Server::new(NEWEST), &Server::new(NEWEST)).with_items(1);
        let left = if lost == Side::Source { &fixture.target } else { &fixture.source };
        let proxy = fixture.proxy(&[]);
        let mut worker = fixture.stream(&[]);
        if lost == Side::Target {
            fixture.switch();
        }
        fixture.side(lost).execute("INSERT INTO items DEFAULT VALUES");
        fixture.wait();
        fixture.side(lost).server().crash();
        let shown = fixture.run("show", &[]).ok().says("cannot connect");
        assert!(
            !shown.stdout.contains("not switched") && !shown.stdout.contains("never"),
            "{shown}"
        );
        worker.kill();

        left.execute(&recipe.replace("shop", &fixture.name));
        fixture.run(end[0], &end[1..]).ok();
        let added = proxy.client().query_one("INSERT INTO items DEFAULT VALUES RETURNING id", &[]);
        assert_eq!(
            added.unwrap().get::<_, i32>(0),
            left.scalar::<i32>("SELECT max(id) FROM items")
        );

        fixture.side(lost).server().start();
        fixture.run(end[0], if lost == Side::Target { &end[1..] } else { &[] }).ok();
        assert_eq!(count(fixture.side(lost), "pg_replication_slots"), 0);
        assert_eq!(server_of(&mut proxy.client()), left.server().port());
        assert!(lost == Side::Target || fixture.writable() == Some(Side::Target));
    }
}
