//! Streams from servers that are reconfigured, stalled, restarted and purged.

use segue_testkit::mysql::{Account, Flavour, Server, assert_same_rows, run_all};
use segue_testkit::{Process, eventually};

use super::MySqlFixture;
use super::binlog::{assert_never_copied_again, assert_streams, create_notes};
use crate::support::Fixture;

fn own_source(flavour: Flavour, options: &[&str]) -> MySqlFixture {
    let builder = options.iter().fold(Server::builder(flavour), |it, option| it.option(option));
    let source = builder.option("--default-time-zone=-07:00").start();
    let it = Fixture::of(source.database(), Server::shared(flavour).database());
    create_notes(&it.source);
    it
}

fn ids(it: &MySqlFixture) -> Vec<u32> {
    it.target.column("SELECT id FROM notes ORDER BY id")
}

fn xa_transactions_count_once_decided(it: &MySqlFixture, mut worker: Process) -> Process {
    let prepare = |id: u32| {
        let mut client = it.source.client_as(Account::Root);
        let sql = format!(
            "XA START 'k{id}'; INSERT INTO notes (id) VALUES ({id}); XA END 'k{id}'; XA PREPARE 'k{id}'"
        );
        run_all(&mut client, &sql).unwrap();
        move |verb: &str| run_all(&mut client, &format!("XA {verb} 'k{id}'")).unwrap()
    };
    let before = ids(it);
    prepare(10)("ROLLBACK");
    let (mut commits, mut rolls_back) = (prepare(11), prepare(12));
    prepare(13)("COMMIT");
    it.source.execute(
        "XA START 'one'; INSERT INTO notes (id) VALUES (14); XA END 'one'; XA COMMIT 'one' ONE PHASE",
    );
    it.wait_on(&mut worker);
    assert_eq!(ids(it), [&before[..], &[13, 14]].concat());
    assert_never_copied_again(&worker);

    worker.kill();
    commits("COMMIT");
    rolls_back("ROLLBACK");
    let mut worker = it.spawn("run", &[], &[]);
    it.wait_on(&mut worker);
    assert_eq!(ids(it), [&before[..], &[11, 13, 14]].concat());
    assert_never_copied_again(&worker);
    worker
}

/// With no replica to answer, a commit stays in the log and invisible.
fn a_stalled_commit_is_delivered_once_visible(
    it: &MySqlFixture,
    worker: &mut Process,
    switch: &str,
) {
    let server = it.source.server();
    server.execute(&format!("SET GLOBAL {switch} = ON"));
    std::thread::scope(|scope| {
        scope.spawn(|| it.source.execute("INSERT INTO notes (id) VALUES (30)"));
        let stalled = "SELECT count(*) FROM information_schema.processlist WHERE state LIKE '%semi-sync ACK%'";
        eventually("the commit waits", || it.source.scalar::<u32>(stalled) > 0);
        let is_early = it.run("wait", &["--timeout", "1s"]).code == 0 || ids(it).contains(&30);
        server.execute(&format!("SET GLOBAL {switch} = OFF"));
        assert!(!is_early, "the row was delivered before readers could see it");
    });
    it.wait_on(worker);
    assert!(ids(it).contains(&30));
}

/// The source, the target and Segue are in three zones, and two instants have one time on the wall.
fn a_move_starts_beside_a_stalled_commit_in_another_zone(server: &Server, switch: &str) {
    let it = Fixture::of(server.database(), Server::shared(server.flavour()).database());
    it.source.execute("CREATE TABLE t (id int PRIMARY KEY, at timestamp NULL, wall datetime)");
    let insert = |id: u32, zone: &str| {
        let time = "'2021-10-31 02:30:00'";
        it.source.execute(&format!(
            "SET time_zone = '{zone}'; INSERT INTO t VALUES ({id}, {time}, {time})"
        ));
    };
    server.execute(&format!("SET GLOBAL {switch} = ON"));
    let mut worker = std::thread::scope(|scope| {
        scope.spawn(|| insert(1, "+02:00"));
        let stalled = "SELECT count(*) FROM information_schema.processlist WHERE state LIKE '%semi-sync ACK%'";
        eventually("the commit waits", || it.source.scalar::<u32>(stalled) > 0);
        let worker = it.start_move(&[], &[("TZ", "Asia/Tokyo")]);
        let is_early = it.run("wait", &["--timeout", "1s"]).code == 0;
        server.execute(&format!("SET GLOBAL {switch} = OFF"));
        assert!(!is_early, "the copy ended without a row that was in the log");
        worker
    });
    it.wait_on(&mut worker);
    insert(2, "+02:00");
    insert(3, "+01:00");
    it.wait_on(&mut worker);
    let rows: Vec<String> =
        it.target.column("SELECT concat(unix_timestamp(at), ' ', wall) FROM t ORDER BY id");
    let expected =
        [1635640200, 1635640200, 1635643800].map(|at| format!("{at} 2021-10-31 02:30:00"));
    assert_eq!(rows, expected);
}

fn a_restart_resumes_and_a_purge_stops(it: &MySqlFixture, mut worker: Process) {
    let server = it.source.server();
    server.restart();
    assert_streams(it, &mut worker, &["UPDATE notes SET a = 8"]);
    assert_never_copied_again(&worker);

    worker.terminate().ok();
    it.source.execute("UPDATE notes SET a = 9; FLUSH BINARY LOGS");
    // The server keeps a file until the reader has gone and InnoDB needs it no more.
    eventually("the log is purged", || {
        server.execute("PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY");
        let index = std::fs::read_to_string(server.data_folder().join("binlog.index")).unwrap();
        index.lines().count() == 1
    });
    it.run("run", &[]).exits(1).says("no longer has the binary log").says("segue abort");
}

#[test]
fn mysql_is_followed_through_xa_stalls_and_restarts() {
    let options = ["--plugin-load-add=semisync_source.so", "--rpl-semi-sync-source-timeout=600000"];
    let it = own_source(Flavour::MySql84, &options);
    let mut worker = xa_transactions_count_once_decided(&it, it.stream(&[]));
    a_stalled_commit_is_delivered_once_visible(&it, &mut worker, "rpl_semi_sync_source_enabled");
    a_move_starts_beside_a_stalled_commit_in_another_zone(
        it.source.server(),
        "rpl_semi_sync_source_enabled",
    );
    a_restart_resumes_and_a_purge_stops(&it, worker);
}

#[test]
fn mariadb_is_followed_through_compression_xa_stalls_and_restarts() {
    let Some(flavour) = Flavour::MariaDb.installed() else { return };
    let options = [
        "--log-bin-compress=ON",
        "--log-bin-compress-min-len=10",
        "--rpl-semi-sync-master-wait-point=AFTER_SYNC",
        "--rpl-semi-sync-master-timeout=600000",
    ];
    let it = own_source(flavour, &options);
    let mut worker = it.stream(&[]);
    it.source.execute_as(
        Account::Root,
        "TRUNCATE TABLE notes; INSERT INTO notes (id, body) VALUES (1, REPEAT('x', 1000)), (2, 'y');
         SET gtid_domain_id = 7; UPDATE notes SET a = 2; SET gtid_seq_no = 500;
         DELETE FROM notes WHERE id = 2",
    );
    it.wait_on(&mut worker);
    assert_same_rows(&it.source, &it.target);
    let mut worker = xa_transactions_count_once_decided(&it, worker);
    a_stalled_commit_is_delivered_once_visible(&it, &mut worker, "rpl_semi_sync_master_enabled");
    a_restart_resumes_and_a_purge_stops(&it, worker);
}

#[test]
fn a_failover_resumes_only_on_a_replica_that_has_everything() {
    let it = own_source(Flavour::MySql84, &[]);
    let (primary, replica) = (it.source.server(), Server::new(Flavour::MySql84));
    let follow = format!(
        "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {}, SOURCE_USER = 'root',
           SOURCE_PASSWORD = '{}', SOURCE_AUTO_POSITION = 1, SOURCE_SSL = 1",
        primary.port(),
        Account::Root.password()
    );
    let promoted = replica.database_named(it.source.name());
    let catch_up = || {
        let executed: String = it.source.scalar("SELECT @@gtid_executed");
        replica.execute(&format!(
            "{follow}; START REPLICA; DO WAIT_FOR_EXECUTED_GTID_SET('{executed}', 60); STOP REPLICA"
        ));
    };
    let mut worker = it.stream(&[]);
    catch_up();
    assert_streams(&it, &mut worker, &["UPDATE notes SET a = 7"]);
    worker.terminate().ok();

    // A control store that has never heard of the primary.
    let moved =
        Fixture { name: it.name.clone(), ..Fixture::of(promoted.clone(), it.target.clone()) };
    moved.once("check", &[]).exits(1).says("the source is a replica").says("RESET REPLICA ALL");
    replica.execute("RESET REPLICA ALL");
    moved.start_move(&[], &[]).wait().exits(1).says("lacks transactions");
    catch_up();
    replica.execute("RESET REPLICA ALL");
    promoted.execute("UPDATE notes SET b = 6");
    let worker = moved.stream(&[]);
    assert_same_rows(&promoted, &it.target);
    assert_never_copied_again(&worker);
}

#[test]
fn check_names_all_that_the_log_lacks() {
    let Some(flavour) = Flavour::MariaDb.installed() else { return };
    let options = [
        "--binlog-format=MIXED",
        "--binlog-row-image=MINIMAL",
        "--binlog-do-db=elsewhere",
        "--binlog-expire-logs-seconds=600",
        "--mysql56-temporal-format=OFF",
    ];
    let it = own_source(flavour, &options);
    it.source.execute_as(
        Account::Root,
        "CREATE DATABASE elsewhere; CREATE TABLE elsewhere.parent (id int PRIMARY KEY);
         CREATE TABLE old (at time(3), parent int,
           FOREIGN KEY (parent) REFERENCES elsewhere.parent (id) ON DELETE CASCADE);
         REVOKE REPLICATION SLAVE, BINLOG MONITOR, SLAVE MONITOR ON *.* FROM admin@'%'",
    );
    let mut output = it.once("check", &[]).exits(1);
    for text in [
        "SET GLOBAL binlog_format = ROW",
        "SET GLOBAL binlog_row_image = FULL",
        "drops its binary log after 600 s",
        "GRANT REPLICATION SLAVE ON *.* TO `admin`@`%`",
        "GRANT BINLOG MONITOR ON *.* TO `admin`@`%`",
        "GRANT SLAVE MONITOR ON *.* TO `admin`@`%`",
        "ALTER TABLE `old` FORCE",
        "cascades from elsewhere.parent",
    ] {
        output = output.says(text);
    }
    let server = it.source.server();
    server.execute(&format!(
        "GRANT BINLOG MONITOR, SLAVE MONITOR ON *.* TO admin@'%';
         CHANGE MASTER 'idle' TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {}",
        server.port()
    ));
    let output = it.once("check", &[]).exits(1);
    output.says("binary log leaves out all changes").says("the source is a replica");
}
