//! Commits that are logged in one order and become visible in another.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use segue_testkit::{Database, NEWEST, Role, Server, eventually};

use crate::running::{Running, SMALL_CHUNKS, filled};
use crate::support::Fixture;

const TABLES: &str = "
    CREATE TABLE t (id int PRIMARY KEY, n int, filler text);
    INSERT INTO t SELECT n, 0, repeat('x', 100) FROM generate_series(1, 3000) n;
    CREATE TABLE k (n int); INSERT INTO k VALUES (0)";
const LATER_COMMIT: &str = "UPDATE t SET n = 2 WHERE id = 2; INSERT INTO k VALUES (2)";

/// Only a commit that asks for the standby waits for it.
fn with_absent_standby() -> Fixture {
    let server = Server::builder(NEWEST)
        .setting("synchronous_standby_names", "absent")
        .setting("synchronous_commit", "local")
        .start();
    filled(Fixture::on(&server, &Server::shared(NEWEST)), TABLES)
}

/// A commit that is in the log, and that no snapshot sees yet.
struct InvisibleCommit(JoinHandle<()>);

impl InvisibleCommit {
    const WAITER: &str = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

    fn begin(source: &Database) -> Self {
        let mut client = source.client();
        let sql = "SET synchronous_commit = on; UPDATE t SET n = 1 WHERE id IN (1, 3000);
                   INSERT INTO t VALUES (0, 1); UPDATE k SET n = 1 WHERE n = 0";
        let committer = thread::spawn(move || client.batch_execute(sql).unwrap());
        eventually("the commit waits for the standby", || {
            source.scalar(&format!("SELECT EXISTS (SELECT {})", Self::WAITER))
        });
        Self(committer)
    }

    fn reveal(self, source: &Database) {
        source.execute_as(
            Role::Superuser,
            &format!("SELECT pg_cancel_backend(pid) {}", Self::WAITER),
        );
        self.0.join().unwrap();
    }
}

#[test]
fn an_invisible_commit_from_before_the_stream_arrives() {
    let mut running = Running::held_at(with_absent_standby(), "setup.publish.after", 1, &[]);
    let commit = InvisibleCommit::begin(&running.source);
    running.release();
    running.worker.wait_for_log("waiting for open transactions");
    commit.reveal(&running.source);
    running.assert_converges();
}

#[test]
fn an_invisible_commit_during_the_copy_arrives() {
    for step in ["copy.begin.after", "copy.chunk.after"] {
        let mut running = Running::held_at(with_absent_standby(), step, 2, SMALL_CHUNKS);
        let commit = InvisibleCommit::begin(&running.source);
        running.source.execute(LATER_COMMIT);
        running.release();
        running.run("wait", &["--timeout", "1500ms"]).exits(1);
        commit.reveal(&running.source);
        running.assert_converges();
    }
}

#[test]
fn an_invisible_commit_during_verification_is_no_difference() {
    let mut running = Running::streaming(with_absent_standby(), &[]);
    let commit = InvisibleCommit::begin(&running.source);
    running.source.execute(LATER_COMMIT);
    let mut verify = running.spawn("verify", &[], &[]);
    running.run("wait", &["--timeout", "1s"]).exits(1);
    assert!(running.target.scalar::<bool>("SELECT NOT EXISTS (SELECT FROM t WHERE id = 0)"));
    commit.reveal(&running.source);
    verify.wait().ok();
    running.assert_converges();
}

/// Ends the writers even if the test fails.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn snapshots_align_with_the_stream_among_many_committers() {
    // Flushing to disk widens the gap between a commit's record and its visibility.
    let server = Server::builder(NEWEST).setting("fsync", "on").start();
    let fixture = filled(Fixture::on(&server, &Server::shared(NEWEST)), TABLES);
    let clients: Vec<_> = (0..12).map(|_| fixture.source.client()).collect();
    let done = AtomicBool::new(false);
    let mut running = thread::scope(|scope| {
        let _finish = SetOnDrop(&done);
        for (id, mut client) in (1..).zip(clients) {
            let done = &done;
            let sql = format!(
                "UPDATE t SET n = n + 1 WHERE id = {id}; INSERT INTO k VALUES ({id});
                 SELECT pg_sleep(random() / 100)"
            );
            scope.spawn(move || {
                while !done.load(Ordering::Relaxed) {
                    client.batch_execute(&sql).unwrap();
                }
            });
        }
        // A table without a key shows any transaction that is counted twice or not at all.
        let running = Running::streaming(fixture, &[]);
        (0..30).for_each(|_| running.verify());
        running
    });
    running.assert_converges();
}
