//! Real clients keep working, with no error, while their database moves back and forth.

use std::process::Command;

use segue_testkit::mysql::driver::prelude::Queryable;
use segue_testkit::mysql::{Account, Database, assert_same_rows};
use segue_testkit::{Process, driver, eventually, skip, system_program};

use super::Proxy;
use crate::mysql::{MySqlFixture, mysql};

const ROUND_TRIPS: usize = 2;

/// `progress` is a query whose answer changes when the program commits. Returns the worker.
fn switch_back_and_forth(fixture: &MySqlFixture, program: &mut Process, progress: &str) -> Process {
    let mut writes_to = |side: &Database| {
        let before = side.scalar::<String>(progress);
        eventually("the client has written", || {
            assert!(program.is_running(), "the client has failed: {}", program.wait());
            side.scalar::<String>(progress) != before
        });
    };
    writes_to(&fixture.source);
    let worker = fixture.stream(&[]);
    fixture.verify();
    for _ in 0..ROUND_TRIPS {
        for (command, side) in [("switch", &fixture.target), ("reverse", &fixture.source)] {
            fixture.run(command, &[]).ok();
            writes_to(side);
        }
    }
    worker
}

#[test]
fn connector_j_runs_through_switches_and_reversals() {
    let fixture = mysql();
    fixture.source.execute(
        "CREATE TABLE diary (
           id bigint AUTO_INCREMENT PRIMARY KEY, driver varchar(9) NOT NULL, page blob NOT NULL);
         CREATE TABLE running (flag int PRIMARY KEY);
         INSERT INTO running VALUES (1)",
    );
    let proxy = Proxy::start(&fixture, &[]);
    let url = format!(
        "jdbc:mysql://127.0.0.1:{}/{}?user=admin&password={}&allowPublicKeyRetrieval=true\
         &useServerPrepStmts=true&useCursorFetch=true&emulateUnsupportedPstmts=false",
        proxy.port,
        fixture.source.name(),
        Account::Admin.password()
    );
    let mut program = Process::spawn(driver("connector-j").arg(url));
    let count = "SELECT count(*) FROM diary";
    let _worker = switch_back_and_forth(&fixture, &mut program, count);

    proxy.client().query_drop("DELETE FROM running").unwrap();
    assert_eq!(program.wait().ok().stdout.trim(), fixture.source.scalar::<String>(count));
    fixture.wait();
    assert_same_rows(&fixture.source, &fixture.target);
}

#[test]
fn sysbench_runs_through_switches_and_reversals() {
    let Some(binary) = system_program("sysbench") else { return skip("sysbench is not installed") };
    let fixture = mysql();
    let proxy = Proxy::start(&fixture, &[]);
    let sysbench = |arguments: &[&str]| {
        let mut command = Command::new(&binary);
        command.args(["oltp_read_write", "--table-size=500", "--mysql-host=127.0.0.1"]);
        command.arg(format!("--mysql-port={}", proxy.port)).arg("--mysql-user=admin");
        command.arg(format!("--mysql-password={}", Account::Admin.password()));
        Process::spawn(command.arg(format!("--mysql-db={}", fixture.source.name())).args(arguments))
    };
    sysbench(&["prepare"]).wait().ok();
    // Any error ends it, so it has one thread: several can deadlock with each other on any server.
    let mut program = sysbench(&[
        "--time=0",
        "--events=100000000",
        "--rate=30",
        "--mysql-ignore-errors=0",
        "run",
    ]);
    let _worker =
        switch_back_and_forth(&fixture, &mut program, "SELECT sum(crc32(c)) FROM sbtest1");

    assert!(!program.kill().stdout.contains("FATAL"));
    fixture.wait();
    assert_same_rows(&fixture.source, &fixture.target);
}
