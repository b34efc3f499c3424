//! Everything in a database arrives, or is reported.

use segue_testkit::AnyDatabase;
use segue_testkit::mysql::{Account, Database, Flavour, Server, assert_same, assert_same_rows};

use super::{MySqlFixture, mysql};
use crate::failpoints::kill_at;
use crate::support::Fixture;

/// A source with one of each kind of object, and a target that does not exist.
fn furnished(source: Flavour, target: Flavour) -> Option<MySqlFixture> {
    let [source, target] = [source.installed()?, target.installed()?].map(Server::shared);
    let fixture = Fixture::of(source.database(), target.absent_database());
    let script = include_str!("schema.sql").replace("OWN", fixture.source.name());
    fixture.source.run_script(Account::Admin, script);
    Some(fixture)
}

/// Its programs use its own tables, in their order and under their modes.
#[track_caller]
fn assert_works(target: &Database) {
    target.execute("INSERT INTO orders (id, customer, total) VALUES (900, 51, 100)");
    assert_eq!(target.lines("SELECT what FROM log WHERE day = 900"), ["first second"]);
    assert_eq!(target.lines("SELECT * FROM best ORDER BY 1"), ["50", "51"]);
    target.execute("UPDATE customers SET name = 'Eve' WHERE id = 50");
    assert_eq!(target.scalar::<String>("CALL greet(50)"), r"C:\Eve¡");
    assert_eq!(target.leftovers(), [""; 0]);
}

#[test]
fn a_move_carries_every_kind_of_object() {
    let fixture = furnished(Flavour::MySql80, Flavour::MySql9).expect("MySQL is installed");
    let _worker = fixture.stream(&[]);
    fixture.source.execute("INSERT INTO orders (customer, total) VALUES (50, 2)");
    fixture.switch();
    assert_same_rows(&fixture.source, &fixture.target);
    fixture.run("complete", &["--drop-source", "--yes"]).ok();
    assert_eq!(fixture.source.lines("SHOW TABLES"), [""; 0]);
    assert_works(&fixture.target);
}

#[test]
fn a_copy_carries_every_kind_of_object_between_any_two_servers() {
    for (from, to) in [
        (Flavour::MySql84, Flavour::MySql84),
        (Flavour::MariaDb, Flavour::MariaDb),
        (Flavour::MariaDb, Flavour::MySql9),
        (Flavour::MySql84, Flavour::MariaDb),
    ] {
        let Some(fixture) = furnished(from, to) else { continue };
        if from == to {
            // Its tables are there by then, though nothing records them.
            kill_at("steps.tables.before", |rules| fixture.spawn_once("copy", &[], rules));
        }
        fixture.once("copy", &[]).ok();
        if from == to {
            assert_same(&fixture.source, &fixture.target);
        } else {
            assert_same_rows(&fixture.source, &fixture.target);
        }
        assert_works(&fixture.target);
    }
}

#[test]
fn abort_drops_the_database_that_it_created_and_leaves_the_source_as_it_was() {
    let fixture = furnished(Flavour::MySql84, Flavour::MySql9).expect("MySQL is installed");
    let _worker = fixture.stream(&[]);
    fixture.run("abort", &["--yes"]).ok();
    assert!(!fixture.target.exists());
    assert_works(&fixture.source);
}

#[test]
fn a_selection_takes_along_what_it_needs_and_retires_its_tables() {
    let fixture = mysql();
    let (source, target) = (&fixture.source, &fixture.target);
    source.execute(
        "CREATE TABLE stays (id int PRIMARY KEY);
         CREATE TABLE goes (id int PRIMARY KEY, CONSTRAINT tie FOREIGN KEY (id) REFERENCES stays (id));
         CREATE TABLE given (id int PRIMARY KEY);
         INSERT INTO stays VALUES (1); INSERT INTO goes VALUES (1); INSERT INTO given VALUES (2);
         CREATE FUNCTION twice(n int) RETURNS int DETERMINISTIC RETURN 2 * n;
         CREATE FUNCTION unused() RETURNS int DETERMINISTIC RETURN 0;
         CREATE VIEW doubled AS SELECT twice(id) AS id FROM goes;
         CREATE VIEW joined AS SELECT id FROM doubled JOIN stays USING (id)",
    );
    source.execute(&format!("GRANT SELECT, UPDATE (id) ON {}.goes TO app", source.name()));
    target.execute("CREATE TABLE given (id int PRIMARY KEY) COMMENT 'supplied'");
    let tables = "--tables=goes,given";
    fixture.once("check", &[tables]).exits(1).says("crossing:goes.tie").says("crossing:joined");

    let _worker = fixture.stream(&[tables, "--accept=crossing"]);
    fixture.switch();
    fixture.complete();
    assert_eq!(target.lines("SHOW TABLES"), ["doubled", "given", "goes"]);
    assert_eq!(target.lines("SELECT * FROM doubled, given"), ["2|2"]);
    assert_eq!(target.sqlstate_of("SELECT unused()"), "42000");
    target.execute_as(Account::App, "UPDATE goes SET id = 3 WHERE id = 1");
    assert_eq!(source.tables(), ["given_moved", "goes_moved", "stays"]);
}
