//! The recipe for people who keep PgBouncer.

use std::thread;

use segue_testkit::postgres::{Client, NoTls, SimpleQueryMessage};
use segue_testkit::{Database, PgBouncer, Role, eventually, skip};

use crate::failpoints::{Gate, kill_at};
use crate::shop::{count, shop};

const HOOK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/pgbouncer-hook.sh");
const NEWCOMERS: usize = 5;

#[test]
fn clients_old_and_new_wait_in_pgbouncer_and_then_reach_the_other_side() {
    if !PgBouncer::is_installed() {
        return skip("PgBouncer is not installed");
    }
    let fixture = shop();
    let pooler = PgBouncer::start(&fixture.source, &fixture.target, "transaction");
    let (console, folder) = (pooler.console_url(), pooler.folder().display());
    let hook = format!("{HOOK} {console} {} {folder}", PgBouncer::NAME);
    let hooks = ["--before-pause", &hook, "--after-switch", &hook, "--on-undo", &hook];
    fixture.stream(&hooks).terminate().ok();
    fixture.verify();
    let connect = || Client::connect(&pooler.url(Role::Admin), NoTls).unwrap();
    let visit =
        |client: &mut Client| client.batch_execute("INSERT INTO visits VALUES (1)").unwrap();
    let mut regular = connect();
    visit(&mut regular);

    kill_at("switch.close.after", |rules| fixture.spawn("switch", &[], rules));
    fixture.wait();
    visit(&mut regular);

    for (command, side) in [("switch", &fixture.target), ("reverse", &fixture.source)] {
        let gate = Gate::at("switch.open.before");
        let mut switch = gate.hold(|rules| fixture.spawn(command, &["--timeout", "60s"], rules));
        let before = visits(side);
        thread::scope(|scope| {
            scope.spawn(|| visit(&mut regular));
            (0..NEWCOMERS).for_each(|_| _ = scope.spawn(|| visit(&mut connect())));
            eventually("all clients wait", || waiting(&console) == NEWCOMERS + 1);
            gate.open();
        });
        switch.wait().ok();
        assert_eq!(visits(side), before + NEWCOMERS + 1);
    }
}

fn visits(side: &Database) -> usize {
    count(side, "visits") as usize
}

fn waiting(console: &str) -> usize {
    let answer = Client::connect(console, NoTls).unwrap().simple_query("SHOW CLIENTS").unwrap();
    let waits = |message: &&SimpleQueryMessage| matches!(message, SimpleQueryMessage::Row(row) if row.get("state") == Some("waiting"));
    answer.iter().filter(waits).count()
}
