use segue_testkit::{
    Database, NEWEST, Process, Role, Signal, assert_same_rows, eventually, program,
};

use crate::support::Fixture;

const ROUND_TRIPS: usize = 20;

/// pgbench's own transaction, which also notes who ran it.
const SCRIPT: &str = r"
\set aid random(1, 100000)
\set tid random(1, 10)
\set delta random(-5000, 5000)
BEGIN;
UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
UPDATE pgbench_tellers SET tbalance = tbalance + :delta WHERE tid = :tid;
UPDATE pgbench_branches SET bbalance = bbalance + :delta WHERE bid = 1;
INSERT INTO pgbench_history VALUES (:tid, 1, :aid, :delta, now(), current_setting('application_name'));
END;
";

#[test]
fn pgbench_in_every_mode_runs_through_twenty_switches_and_reversals() {
    let fixture = Fixture::new();
    fixture.source.init_pgbench(1);
    let script = fixture.segue.control().join("script.sql");
    std::fs::write(&script, SCRIPT).unwrap();
    let proxy = fixture.proxy(&[]);
    let modes = ["simple", "extended", "prepared"];
    let benches = modes.map(|mode| {
        let mut command = program(NEWEST, "pgbench");
        command.args(["--no-vacuum", "--rate=50", "--time=3600", "--protocol", mode]);
        command.args(["--client=2", "--file"]).arg(&script);
        Process::spawn(command.arg(proxy.url(Role::Admin)).env("PGAPPNAME", mode))
    });
    let _worker = fixture.stream(&[]);
    fixture.verify();

    for _ in 0..ROUND_TRIPS {
        for (command, side) in [("switch", &fixture.target), ("reverse", &fixture.source)] {
            fixture.run(command, &[]).ok();
            let before = modes.map(|mode| transactions(side, mode));
            eventually("every mode has written", || {
                assert!(benches.iter().all(|bench| bench.stderr().is_empty()), "pgbench failed");
                modes.iter().zip(before).all(|(mode, before)| transactions(side, mode) > before)
            });
        }
    }

    for (mode, mut bench) in modes.into_iter().zip(benches) {
        bench.signal(Signal::Alarm);
        let output = bench.wait().ok().says("number of failed transactions: 0 ");
        output.says(&format!("actually processed: {}\n", transactions(&fixture.source, mode)));
    }
    let sums: Vec<i64> = fixture.source.column(
        "SELECT sum(delta) FROM pgbench_history UNION SELECT sum(abalance) FROM pgbench_accounts
         UNION SELECT sum(tbalance) FROM pgbench_tellers
         UNION SELECT sum(bbalance) FROM pgbench_branches",
    );
    assert_eq!(sums.len(), 1, "the balances differ: {sums:?}");
    fixture.wait();
    assert_same_rows(&fixture.source, &fixture.target);
}

fn transactions(side: &Database, mode: &str) -> i64 {
    side.scalar(&format!("SELECT count(*) FROM pgbench_history WHERE filler = '{mode}'"))
}
