use segue_testkit::{AnyDatabase, Side, Workload, assert_equal_tables, sqlite};

use super::Buffer;
use crate::support::Fixture;

fn moves_through_a_topic<D: AnyDatabase>(fixture: &Fixture<D>) {
    let buffer = Buffer::new();
    let writers = Workload::start(&fixture.source, &fixture.target);
    let mut applier = fixture.start_move(&[&buffer.options()[..], &["--role=apply"]].concat(), &[]);
    let mut worker = fixture.stream(&buffer.options());
    writers.wait_for_more(20);
    worker.kill();
    let _worker = fixture.spawn("run", &[], &[]);
    fixture.wait_on(&mut applier);
    fixture.switch();
    writers.wait_for_more_on(Side::Target, 10);
    let ledger = writers.stop();
    fixture.wait();
    ledger.assert_matches(&fixture.target);
    assert_equal_tables(&fixture.source, &fixture.target);
    fixture.complete();
    applier.wait().ok();
}

#[test]
fn mysql_moves_through_a_topic() {
    moves_through_a_topic(&crate::mysql::mysql());
}

#[test]
fn sqlite_moves_through_a_topic() {
    moves_through_a_topic(&Fixture::of(sqlite::Database::create(), sqlite::Database::absent()));
}
