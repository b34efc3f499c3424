//! The source's log: gaps in it, its growth, and servers that change their history.

use std::process::Command;

use segue_testkit::{NEWEST, Process, Role, Server, eventually};

use crate::running::{Running, filled};
use crate::support::Fixture;

const TABLE: &str = "CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES";
const INSERT: &str = "INSERT INTO t DEFAULT VALUES";
const CONFIRMED: &str = "SELECT confirmed_flush_lsn::text FROM pg_replication_slots";

fn streaming_from(server: &Server) -> Running {
    Running::streaming(filled(Fixture::on(server, &Server::shared(NEWEST)), TABLE), &[])
}

fn stop_and_free_the_slot(running: &mut Running) {
    running.stop();
    eventually("the slot is free", || {
        running.source.scalar("SELECT NOT active FROM pg_replication_slots")
    });
}

#[track_caller]
fn assert_demands_a_new_copy(running: &mut Running) {
    running.resume(&[]);
    running.assert_stops().says("copied again");
    running.run("switch", &[]).exits(1);
    running.source.execute(INSERT);
}

#[test]
fn a_slot_that_was_dropped_recreated_or_advanced_hides_no_gap() {
    let server = Server::new(NEWEST);
    for damage in [
        "SELECT pg_drop_replication_slot('$slot')",
        "SELECT pg_drop_replication_slot('$slot');
         SELECT pg_create_logical_replication_slot('$slot', 'pgoutput')",
        "SELECT pg_replication_slot_advance('$slot', pg_current_wal_lsn())",
    ] {
        let mut running = streaming_from(&server);
        running.verify();
        stop_and_free_the_slot(&mut running);
        running.source.execute(INSERT);
        let slot: String =
            running.source.scalar("SELECT slot_name::text FROM pg_replication_slots");
        running.source.execute(&damage.replace("$slot", &slot));
        assert_demands_a_new_copy(&mut running);
    }
}

#[test]
fn an_invalidated_slot_stops_the_workflow_and_a_new_move_succeeds() {
    for version in [13, NEWEST] {
        let server = Server::builder(version).setting("max_slot_wal_keep_size", "64MB").start();
        let mut running = streaming_from(&server);
        running.verify();
        stop_and_free_the_slot(&mut running);
        for _ in 0..7 {
            running.source.execute(INSERT);
            running.source.execute_as(Role::Superuser, "SELECT pg_switch_wal()");
        }
        running.source.execute_as(Role::Superuser, "CHECKPOINT");
        assert_demands_a_new_copy(&mut running);

        running.run("abort", &["--yes"]).ok();
        running.worker = running.stream(&[]);
        running.assert_converges();
    }
}

#[test]
fn a_quiet_database_retains_no_log_of_its_busy_neighbour() {
    let (source, target) = (Server::new(NEWEST), Server::new(NEWEST));
    let running = Running::streaming(filled(Fixture::on(&source, &target), TABLE), &[]);
    assert_slot_passes_noise(&source);
    // Now the source's slot is kept for going forward again, and nothing reads it.
    running.switch();
    assert_slot_passes_noise(&target);
    assert_slot_passes_noise(&source);
}

#[test]
fn a_stalled_copy_retains_no_log() {
    let server = Server::new(NEWEST);
    let fixture = filled(Fixture::on(&server, &Server::shared(NEWEST)), TABLE);
    let mut running = Running::held_at(fixture, "copy.chunk.after", 1, &[]);
    running.source.execute("INSERT INTO t SELECT generate_series(100, 5000)");
    assert_slot_passes_noise(&server);
    running.worker.kill();
    running.resume(&[]);
    running.assert_converges();
}

#[track_caller]
fn assert_slot_passes_noise(server: &Server) {
    let neighbour = server.database();
    neighbour.execute("CREATE TABLE noise AS SELECT generate_series(1, 50000)");
    let end: String = neighbour.scalar("SELECT pg_current_wal_lsn()::text");
    eventually("the slot lets go of the neighbour's log", || {
        // A slot's start moves only at the records that checkpoints and the like write.
        neighbour.execute_as(Role::Superuser, "SELECT pg_log_standby_snapshot()");
        neighbour.scalar(&format!("SELECT restart_lsn >= '{end}' FROM pg_replication_slots"))
    });
}

#[test]
fn the_slot_never_passes_what_is_not_applied() {
    let mut running = streaming_from(&Server::new(NEWEST));
    running.stop();
    running.source.execute(INSERT);
    let end: String = running.source.scalar("SELECT pg_current_wal_lsn()::text");
    running.resume_held_at("apply.batch.before");
    let replied = "SELECT coalesce(max(reply_time)::text, '') FROM pg_stat_replication";
    for _ in 0..3 {
        let last: String = running.source.scalar(replied);
        eventually("the worker reports", || running.source.scalar::<String>(replied) != last);
    }
    assert!(running.source.scalar::<bool>(&format!("SELECT ({CONFIRMED})::pg_lsn < '{end}'")));
    running.worker.kill();
    running.resume(&[]);
    running.assert_converges();
}

fn start_as_standby(server: &Server) {
    std::fs::write(server.data_folder().join("standby.signal"), "").unwrap();
    server.start();
}

/// Starts a stopped server as a standby and promotes it, which begins a new timeline.
fn promote(server: &Server) {
    start_as_standby(server);
    server.client().batch_execute("SELECT pg_promote()").unwrap();
}

#[test]
fn a_failover_that_loses_nothing_voids_the_verification() {
    let (source, target) = (Server::new(NEWEST), Server::new(NEWEST));
    let mut running = Running::streaming(filled(Fixture::on(&source, &target), TABLE), &[]);
    for server in [&source, &target] {
        running.verify();
        server.stop();
        promote(server);
        running.assert_follows(&[INSERT]);
        running.run("switch", &[]).exits(1).says("not verified");
    }
    running.switch();
}

#[test]
fn a_worker_waits_for_a_standby_to_be_promoted() {
    let (source, target) = (Server::new(NEWEST), Server::new(NEWEST));
    let mut running = Running::streaming(filled(Fixture::on(&source, &target), TABLE), &[]);
    for (server, role) in [(&source, "source"), (&target, "target")] {
        server.stop();
        start_as_standby(server);
        running.worker.wait_for_log(&format!("{role}: the server is in recovery"));
        server.client().batch_execute("SELECT pg_promote()").unwrap();
        running.assert_follows(&[INSERT]);
    }
}

#[test]
fn a_failover_that_loses_applied_changes_stops_the_stream() {
    let server = Server::new(NEWEST);
    let mut running = streaming_from(&server);
    let (data, behind) = (server.data_folder(), server.socket_folder().join("behind"));
    server.stop();
    Process::spawn(Command::new("cp").arg("-Rp").arg(&data).arg(&behind)).wait().ok();
    server.start();
    running.assert_follows(&[INSERT]);
    running.verify();
    running.stop();

    server.stop();
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::rename(&behind, &data).unwrap();
    promote(&server);
    // The new history grows past the applied position, so that position alone looks valid.
    running.source.execute("INSERT INTO t SELECT generate_series(100, 20000)");
    assert_demands_a_new_copy(&mut running);
}

#[test]
fn a_large_backlog_is_read_in_bulk_and_each_transaction_arrives_once() {
    // With one slot there is none to copy, and without temporary files the reading fails.
    for (version, setting, value) in [
        (13, "work_mem", "4MB"),
        (NEWEST, "work_mem", "4MB"),
        (NEWEST, "max_replication_slots", "1"),
        (NEWEST, "temp_file_limit", "1MB"),
    ] {
        let server =
            Server::builder(version).setting(setting, value).setting("log_statement", "all");
        let fixture = Fixture::on(&server.start(), &Server::shared(NEWEST));
        let mut running = Running::streaming(filled(fixture, "CREATE TABLE k (t text)"), &[]);
        running.stop();
        // This one is applied, and the slot does not hear of it.
        running.source.execute("INSERT INTO k VALUES ('early')");
        running.resume_until_killed("apply.batch.after");
        let mut open = running.source.client();
        open.batch_execute("BEGIN; INSERT INTO k VALUES ('spanning')").unwrap();
        running
            .source
            .execute("INSERT INTO k SELECT repeat('x', 1000) FROM generate_series(1, 20000)");

        running.resume(&[]);
        running.catch_up();
        open.batch_execute("COMMIT").unwrap();
        running.assert_converges();
        let log = running.source.server().log();
        assert_eq!(log.contains("get_binary_changes"), setting != "max_replication_slots");
        eventually("the copy of the slot is gone", || {
            running.source.scalar("SELECT count(*) = 1 FROM pg_replication_slots")
        });
    }
}
