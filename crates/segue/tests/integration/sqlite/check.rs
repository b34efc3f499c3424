//! What stops a move before it begins.

use segue_testkit::AnyDatabase;
use segue_testkit::sqlite::Database;

use super::{assert_same_rows, files};
use crate::failpoints::Gate;
use crate::support::Fixture;

#[test]
fn a_source_that_is_missing_or_no_database_is_refused_and_left_alone() {
    let mut fixture = Fixture::of(Database::absent(), Database::absent());
    fixture.once("copy", &[]).exits(1).says("cannot open");
    fixture.start_move(&[], &[]).wait().exits(1).says("cannot open");
    assert!(!fixture.source.exists() && !fixture.target.exists());

    std::fs::write(fixture.source.path(), "a letter, and a rather long one".repeat(9)).unwrap();
    fixture.once("check", &[]).exits(1).says("not a database");
    fixture.from = "sqlite:".to_owned();
    fixture.once("check", &[]).exits(2).says("names no file");
}

#[test]
fn a_file_is_not_moved_onto_itself() {
    let fixture = files("CREATE TABLE t (v)");
    std::os::unix::fs::symlink(fixture.source.path(), fixture.target.path()).unwrap();
    fixture.once("check", &[]).exits(1).says("the same file");
}

#[test]
fn every_problem_is_named_at_once_and_nothing_changes() {
    let fixture = files(
        "CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT);
         CREATE VIRTUAL TABLE search USING fts5 (body);
         CREATE TRIGGER index_note AFTER INSERT ON notes BEGIN INSERT INTO search VALUES (NEW.body); END;
         CREATE TABLE tags (name TEXT PRIMARY KEY, weight REAL);
         CREATE TABLE filled (v);
         INSERT INTO notes VALUES (1, 'one'); INSERT INTO tags VALUES ('a', 1)",
    );
    fixture.target.execute(
        "CREATE TABLE tags (name TEXT PRIMARY KEY, weight TEXT);
         CREATE TABLE filled (v); INSERT INTO filled VALUES (1)",
    );
    let versions =
        || [&fixture.source, &fixture.target].map(|it| it.lines("PRAGMA schema_version"));
    let before = versions();
    (fixture.once("check", &[]).exits(1))
        .says("search is a virtual table")
        .says("lacks column weight REAL")
        .says("filled already holds rows");
    assert_eq!(versions(), before);

    fixture.target.execute("DROP TABLE tags; DELETE FROM filled");
    let without = ["--exclude-tables", "search"];
    fixture.once("copy", &without).exits(1).says("TRIGGER index_note moves, and uses what stays");
    fixture.once("copy", &[&without[..], &["--accept", "crossing"]].concat()).ok();
    fixture.target.execute("INSERT INTO notes VALUES (2, 'two')");
    assert_eq!(fixture.target.tables(), ["filled", "notes", "tags"]);
}

#[test]
fn a_supplied_table_may_not_drop_rows_by_its_own_conflict_clause() {
    let fixture =
        files("CREATE TABLE t (id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES (1, 0), (2, 0)");
    fixture.target.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, v UNIQUE ON CONFLICT IGNORE)");
    fixture.once("copy", &[]).exits(1).says("row id=2").says("UNIQUE constraint failed: t.v");
}

#[test]
fn a_copy_gives_way_to_a_writer_whom_it_would_block() {
    let fixture = Fixture::of(Database::absent(), Database::absent());
    fixture.source.execute("CREATE TABLE a (v); CREATE TABLE b (v); INSERT INTO a VALUES (1)");
    let gate = Gate::at("copy.chunk.after");
    let mut copy = gate.hold(|rules| fixture.spawn_once("copy", &["--jobs", "1"], rules));
    fixture.source.execute("INSERT INTO b VALUES (2)");
    gate.open();
    copy.wait().exits(1).says("journal_mode = WAL");
    assert!(!fixture.target.exists());
    fixture.once("copy", &[]).ok();
    assert_same_rows(&fixture);
}
