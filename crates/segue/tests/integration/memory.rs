//! Memory stays bounded, however large a transaction is.

use segue_testkit::{NEWEST, Server};

use crate::running::{Running, filled};
use crate::support::Fixture;

const LIMIT_BYTES: u64 = 256 << 20;
const HUGE_TRANSACTION: &str =
    "INSERT INTO t SELECT n, repeat(md5(n::text), 32) FROM generate_series(1, 400000) n";
const SUMMARY: &str = "SELECT count(*) || '/' || sum(hashtextextended(body, id)) FROM t";

/// On a server of its own, since the slots of other tests would have to read all of its log.
fn fixture() -> Fixture {
    let server = Server::builder(NEWEST).setting("max_wal_size", "4GB").start();
    filled(Fixture::on(&server, &server), "CREATE TABLE t (id int PRIMARY KEY, body text)")
}

#[track_caller]
fn assert_arrives_in_bounded_memory(mut running: Running) {
    running.catch_up();
    assert_eq!(running.source.scalar::<String>(SUMMARY), running.target.scalar::<String>(SUMMARY));
    let peak = running.worker.peak_rss_bytes();
    assert!((1..LIMIT_BYTES).contains(&peak), "the worker took {} MB", peak >> 20);
}

#[test]
fn a_huge_transaction_streams_in_bounded_memory() {
    let running = Running::streaming(fixture(), &[]);
    running.source.execute(HUGE_TRANSACTION);
    assert_arrives_in_bounded_memory(running);
}

#[test]
fn a_huge_transaction_passes_through_the_backlog_in_bounded_memory() {
    let running = Running::held_at(fixture(), "steps.index.after", 1, &[]);
    running.source.execute(HUGE_TRANSACTION);
    running.release();
    assert_arrives_in_bounded_memory(running);
}
