//! Definitions, settings, and what becomes of them when they change.

use std::os::unix::fs::PermissionsExt;

use segue_testkit::AnyDatabase;
use segue_testkit::sqlite::Database;

use super::{Files, assert_same_rows, files};
use crate::support::Fixture;

const EVERYTHING: &str = r#"
    PRAGMA encoding = 'UTF-16be'; PRAGMA page_size = 1024; PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA user_version = 7; PRAGMA application_id = -12;
    CREATE TABLE "odd ""name""; --" ([a, b] TEXT COLLATE NOCASE, `select` DEFAULT (1 + 1) /* ) */);
    CREATE TABLE tickets (id INTEGER PRIMARY KEY AUTOINCREMENT, price REAL CHECK (price >= 0),
      taxed AS (price * 1.2) STORED, label TEXT AS ('#' || id));
    CREATE TABLE audit (ticket INT NOT NULL REFERENCES tickets ON DELETE CASCADE, what TEXT,
      PRIMARY KEY (ticket, what)) STRICT, WITHOUT ROWID;
    CREATE INDEX dear ON tickets (round(price) DESC) WHERE price > 10;
    CREATE VIEW offers AS SELECT id, price FROM tickets;
    CREATE TRIGGER offer INSTEAD OF INSERT ON offers BEGIN
      INSERT INTO tickets (price) VALUES (NEW.price);
    END;
    CREATE TRIGGER note AFTER INSERT ON TICKETS BEGIN INSERT INTO audit VALUES (NEW.id, 'é😀'); END;
    INSERT INTO "odd ""name""; --" VALUES ('x', 'y');
    INSERT INTO offers (price) VALUES (5), (50), (500);
    DELETE FROM tickets WHERE id = 3"#;

fn settings(database: &Database) -> Vec<String> {
    let names =
        ["encoding", "page_size", "auto_vacuum", "user_version", "application_id", "journal_mode"];
    names.iter().flat_map(|name| database.lines(&format!("PRAGMA {name}"))).collect()
}

#[track_caller]
fn assert_same_definitions(Fixture { source, target, .. }: &Files) {
    let sql = "SELECT sql FROM sqlite_schema WHERE name NOT GLOB '_segue*'
               AND name NOT GLOB 'sqlite_*' ORDER BY name";
    assert_eq!(source.lines(sql), target.lines(sql));
    assert_eq!(settings(source), settings(target));
}

fn everything() -> Files {
    let fixture = Fixture::of(Database::absent(), Database::absent());
    fixture.source.execute(EVERYTHING);
    fixture
}

#[test]
fn a_copy_has_every_definition_setting_and_counter() {
    let fixture = everything();
    std::fs::set_permissions(fixture.source.path(), PermissionsExt::from_mode(0o640)).unwrap();
    fixture.once("copy", &[]).ok();
    assert_eq!(fixture.target.path().metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(settings(&fixture.target), ["UTF-16be", "1024", "2", "7", "-12", "delete"]);
    assert_same_definitions(&fixture);
    assert_same_rows(&fixture);
    assert_eq!(fixture.target.leftovers(), [""; 0]);
    fixture.target.execute("INSERT INTO offers (price) VALUES (1)");
    assert_eq!(fixture.target.lines("SELECT ticket FROM audit"), ["1", "2", "4"]);
}

#[test]
fn triggers_act_once_and_counters_never_go_back_in_either_direction() {
    let fixture = everything();
    let mut worker = fixture.stream(&[]);
    let last_id = |side: &Database| {
        side.execute("INSERT INTO offers (price) VALUES (1), (2)");
        let id: i64 = side.scalar("SELECT max(id) FROM tickets");
        side.execute(&format!("DELETE FROM tickets WHERE id = {id}; PRAGMA user_version = {id}"));
        id
    };
    let first = last_id(&fixture.source);
    fixture.switch();
    assert_same_definitions(&fixture);
    let second = last_id(&fixture.target);
    fixture.reverse();
    assert_same_definitions(&fixture);
    assert_same_rows(&fixture);
    assert!(first + 1 < second && second + 1 < last_id(&fixture.source));

    worker.terminate();
    fixture.run("abort", &["--yes"]).ok();
    assert!(!fixture.target.exists());
    assert_eq!(fixture.source.lines("PRAGMA journal_mode"), ["delete"]);
    assert_eq!(fixture.source.leftovers(), [""; 0]);
}

const FAMILY: &str = "
    CREATE TABLE parents (id INTEGER PRIMARY KEY, name TEXT, spare);
    CREATE TABLE children (id INTEGER PRIMARY KEY, parent REFERENCES parents ON DELETE CASCADE);
    INSERT INTO parents VALUES (1, 'ann', 0), (2, 'bob', 0);
    INSERT INTO children VALUES (1, 1), (2, 2), (3, 2)";

#[test]
fn a_rebuilt_parent_is_copied_again_and_its_children_survive() {
    let fixture = files(FAMILY);
    let mut worker = fixture.stream(&[]);
    // A careful migration puts back every trigger that it finds, so Segue's too.
    let triggers = "SELECT sql FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = 'parents'";
    fixture.source.execute(&format!(
        "PRAGMA foreign_keys = OFF; BEGIN IMMEDIATE;
         CREATE TABLE rebuilt (id INTEGER PRIMARY KEY, name TEXT, spare);
         INSERT INTO rebuilt SELECT id, upper(name), spare FROM parents;
         DROP TABLE parents; ALTER TABLE rebuilt RENAME TO parents; {}; COMMIT",
        fixture.source.column::<String>(triggers).join(";")
    ));
    fixture.wait_on(&mut worker);
    assert_eq!(fixture.target.lines("SELECT name FROM parents"), ["ANN", "BOB"]);
    assert_eq!(fixture.target.lines("SELECT count(*) FROM children"), ["3"]);
    assert_eq!(fixture.target.lines("PRAGMA foreign_key_check"), [""; 0]);
    assert_same_rows(&fixture);
}

#[test]
fn columns_can_be_dropped_renamed_and_added_and_the_move_goes_on_once_both_agree() {
    let fixture = files(FAMILY);
    let mut worker = fixture.stream(&[]);
    let change = "BEGIN IMMEDIATE; ALTER TABLE parents DROP spare;
                  ALTER TABLE parents RENAME name TO title; ALTER TABLE parents ADD age; COMMIT";
    fixture.source.execute(change);
    fixture.source.execute("UPDATE parents SET age = 40; INSERT INTO parents VALUES (3, 'cy', 1)");
    worker.wait_for_log("TABLE parents was altered");
    worker.kill();
    fixture.target.execute(change);
    let _worker = fixture.stream(&[]);
    fixture.source.execute("UPDATE parents SET age = age + 1");
    fixture.wait();
    assert_same_rows(&fixture);
}

#[test]
fn a_selection_takes_its_views_along_and_retires_its_tables() {
    let fixture = files(&format!(
        "{FAMILY}; CREATE TABLE other (v); CREATE VIEW names AS SELECT name FROM parents;
         CREATE VIEW mixed AS SELECT name, v FROM parents, other"
    ));
    let _worker = fixture.stream(&["--tables", "parents,children"]);
    let views = "SELECT name FROM sqlite_schema WHERE type = 'view'";
    assert_eq!(fixture.target.lines(views), ["names"]);
    fixture.switch();
    fixture.source.execute("INSERT INTO other VALUES (1)");
    fixture.complete();
    assert_eq!(fixture.source.tables(), ["children_moved", "other", "parents_moved"]);
}

#[test]
fn dropping_the_source_leaves_nothing_there() {
    let fixture = everything();
    let _worker = fixture.stream(&[]);
    fixture.switch();
    fixture.run("complete", &["--drop-source", "--yes"]).ok();
    let objects = "SELECT name FROM sqlite_schema WHERE name NOT GLOB 'sqlite_*'";
    assert_eq!(fixture.source.lines(objects), [""; 0]);
    assert_eq!(fixture.target.lines("SELECT id FROM offers"), ["1", "2"]);
}
