//! The scenarios, which know no engine.

use std::ops::RangeInclusive;

use super::{Fenced, Rows, TestDatabase};
use crate::failpoints::kill_at;
use crate::shop::SMALL_CHUNKS;
use crate::support::{Fixture, segue};

const TABLE: &str = "notes";

pub fn copy_makes_an_equal_target_and_leaves_nothing<D: TestDatabase>() {
    let (fixture, expected) = filled::<D>();
    fixture.once("copy", &SMALL_CHUNKS).ok();
    assert_both_hold(&fixture, &expected);
    assert_free(&fixture.source);
    assert_free(&fixture.target);
}

pub fn move_copies_and_then_streams_every_kind_of_change<D: TestDatabase>() {
    let (fixture, mut expected) = filled::<D>();
    let _worker = fixture.stream(&SMALL_CHUNKS);
    assert_both_hold(&fixture, &expected);
    assert_closed(&fixture.target);

    change(&fixture.source, &mut expected, "streamed");
    fixture.wait();
    assert_both_hold(&fixture, &expected);
}

pub fn verify_finds_a_changed_row_and_repair_mends_it<D: TestDatabase>() {
    let (fixture, expected) = filled::<D>();
    let _worker = fixture.stream(&[]);
    fixture.verify();

    fixture.target.corrupt(&fixture.name, TABLE, 1234);
    fixture.run("verify", &[]).exits(3).says(TABLE).says("1234").says(D::VALUE);
    fixture.run("switch", &[]).exits(1);
    fixture.run("verify", &["--repair"]).ok();
    assert_both_hold(&fixture, &expected);
}

pub fn switch_and_reverse_leave_one_side_writable_and_the_other_current<D: TestDatabase>() {
    let (fixture, mut expected) = filled::<D>();
    let _worker = fixture.stream(&[]);
    change(&fixture.source, &mut expected, "before the switch");

    fixture.switch();
    assert_eq!(fixture.target.rows(TABLE).as_ref(), Some(&expected));
    assert_closed(&fixture.source);
    change(&fixture.target, &mut expected, "after the switch");

    fixture.reverse();
    assert_both_hold(&fixture, &expected);
    assert_closed(&fixture.target);
    change(&fixture.source, &mut expected, "after going back");
    fixture.wait();
    assert_both_hold(&fixture, &expected);
}

pub fn complete_frees_the_target_and_keeps_the_source_closed<D: TestDatabase>() {
    let (fixture, expected) = filled::<D>();
    let mut worker = fixture.stream(&[]);
    fixture.switch();
    fixture.complete();
    worker.wait().ok();
    assert_both_hold(&fixture, &expected);
    assert_closed(&fixture.source);
    assert_free(&fixture.target);
}

pub fn abort_frees_the_source_and_empties_the_target<D: TestDatabase>() {
    let (fixture, expected) = filled::<D>();
    let mut worker = fixture.stream(&[]);
    fixture.run("abort", &["--yes"]).ok();
    worker.wait().ok();
    assert_eq!(fixture.source.rows(TABLE), Some(expected));
    assert_free(&fixture.source);
    assert_eq!(fixture.target.rows(TABLE), None);
    assert_eq!(fixture.target.leftovers(), [""; 0]);
}

pub fn a_killed_move_resumes_in_the_copy_and_in_the_stream<D: TestDatabase>() {
    let (fixture, mut expected) = filled::<D>();
    kill_at("copy.chunk.after", |rules| fixture.start_move(&SMALL_CHUNKS, rules));
    change(&fixture.source, &mut expected, "during the copy");
    fixture.stream(&SMALL_CHUNKS).kill();
    change(&fixture.source, &mut expected, "during the stream");
    kill_at("apply.batch.after", |rules| fixture.start_move(&SMALL_CHUNKS, rules));
    let _worker = fixture.stream(&SMALL_CHUNKS);
    assert_both_hold(&fixture, &expected);
}

fn filled<D: TestDatabase>() -> (Fixture<D>, Rows) {
    let (source, target) = D::pair();
    let expected = rows(1..=3000, "first");
    source.create_table(TABLE);
    source.put(TABLE, &expected).expect("a new database takes writes");
    let (name, from, to) = ("conformance".to_owned(), source.url(), target.url());
    (Fixture { name, segue: segue(), source, target, from, to }, expected)
}

fn rows(keys: RangeInclusive<i64>, text: &str) -> Rows {
    keys.map(|key| (key, format!("{text}, row {key}"))).collect()
}

/// Deletes the first row, updates the last ten and inserts ten more.
#[track_caller]
fn change(database: &impl TestDatabase, expected: &mut Rows, text: &str) {
    let (first, _) = expected.pop_first().expect("rows");
    database.delete(TABLE, first).expect("this side takes writes");
    let (&last, _) = expected.last_key_value().expect("rows");
    let written = rows(last - 9..=last + 10, text);
    database.put(TABLE, &written).expect("this side takes writes");
    expected.extend(written);
}

#[track_caller]
fn assert_both_hold<D: TestDatabase>(fixture: &Fixture<D>, expected: &Rows) {
    assert!(fixture.source.rows(TABLE).as_ref() == Some(expected), "the source's rows differ");
    assert!(fixture.target.rows(TABLE).as_ref() == Some(expected), "the target's rows differ");
}

#[track_caller]
fn assert_closed(database: &impl TestDatabase) {
    assert_eq!(database.put(TABLE, &rows(0..=0, "stray")), Err(Fenced));
    assert_eq!(database.delete(TABLE, 2000), Err(Fenced));
}

#[track_caller]
fn assert_free(database: &impl TestDatabase) {
    assert_eq!(database.leftovers(), [""; 0]);
    assert_eq!(database.put(TABLE, &rows(0..=0, "free")), Ok(()));
}
