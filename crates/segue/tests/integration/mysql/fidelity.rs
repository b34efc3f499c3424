//! Nothing changes or goes missing without a word.

use segue_testkit::AnyDatabase;
use segue_testkit::mysql::{Flavour, Server, assert_same_rows};

use super::check::stopping;
use super::{mariadb, mysql};
use crate::mapping::SpecFile;
use crate::support::Fixture;

#[test]
fn the_fence_and_guards_leave_the_defaults_of_omitted_columns_alone() {
    for fixture in [Some(mysql()), mariadb()].into_iter().flatten() {
        let (source, target) = (&fixture.source, &fixture.target);
        source.execute(
            "CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 1,
               s varchar(20) DEFAULT (concat('v', n)), e enum('a', 'b') NOT NULL);
             CREATE TABLE widened LIKE t",
        );
        target.execute(
            "CREATE TABLE widened (id int PRIMARY KEY, n bigint DEFAULT 1,
               s varchar(20) DEFAULT (concat('v', n)), e enum('a', 'b') NOT NULL)",
        );
        let spec = SpecFile::new("tables: {widened: {select: 'id, n, s, e'}}");
        let _worker = fixture.stream(&spec.options());
        source.execute("INSERT INTO t (id, n) VALUES (1, 5)");
        fixture.switch();
        target.execute("INSERT INTO widened (id, n) VALUES (2, 6)");
        let too_wide = "INSERT IGNORE INTO widened (id, n) VALUES (3, 1e12)";
        assert_eq!(target.sqlstate_of(too_wide), "23000");
        assert_eq!(target.lines("SELECT * FROM t"), ["1|5|v5|a"]);
        assert_eq!(target.lines("SELECT * FROM widened"), ["2|6|v6|a"]);
    }
}

#[test]
fn namesakes_on_the_target_and_values_of_another_time_zone_are_choices() {
    for fixture in [Some(mysql()), mariadb()].into_iter().flatten() {
        let (source, target) = (&fixture.source, &fixture.target);
        for (database, table, n) in [(source, "t", 1), (target, "other", 2)] {
            database.execute(&format!(
                "CREATE TABLE {table} (id int PRIMARY KEY); CREATE TABLE shared (id int PRIMARY KEY);
                 CREATE TRIGGER stamp AFTER INSERT ON {table} FOR EACH ROW DO 0;
                 CREATE VIEW same_view AS SELECT id FROM shared; CREATE VIEW v AS SELECT {n} AS n;
                 CREATE PROCEDURE same_routine() DELETE FROM {}.shared; CREATE PROCEDURE p() DO {n};
                 CREATE EVENT e ON SCHEDULE AT '2037-01-01' DISABLE DO DO {n}",
                database.name()
            ));
        }
        source.execute(
            "CREATE TABLE g (id int PRIMARY KEY, ts timestamp NULL, day date AS (date(ts)) STORED,
               hour int AS (hour(ts)) VIRTUAL, label varchar(9) AS (concat(hour, 'h')) STORED,
               indexed date AS (date(ts)) VIRTUAL, is_set bool AS (ts IS NOT NULL) STORED, KEY (indexed));
             CREATE TABLE utc LIKE g;
             SET time_zone = '-07:00'; INSERT INTO g (id, ts) VALUES (1, '2020-01-01 20:00');
             SET time_zone = '+00:00'; INSERT INTO utc (id, ts) VALUES (1, '2020-01-01 20:00'), (2, NULL)",
        );
        let namesakes = ["e", "p", "stamp", "v"].map(|name| format!("namesake:{name}"));
        let zoned = ["day", "indexed", "label"].map(|name| format!("time-zone:g.{name}"));
        let output = fixture.once("check", &["--json"]).exits(1);
        assert_eq!(stopping(&output), [&namesakes[..], &zoned].concat());

        fixture.once("copy", &["--accept=namesake"]).exits(1).says("time-zone:g.day");
        fixture.once("copy", &["--accept=namesake", "--accept=time-zone"]).ok();
        assert_eq!(target.lines("SELECT n, day FROM v, g"), ["2|2020-01-02"]);
    }
}

#[test]
fn a_target_that_runs_no_events_and_demands_keys_is_reported_and_can_be_copied_to_again() {
    let target = Server::builder(Flavour::MySql84).option("--sql-require-primary-key=ON");
    let target = target.option("--event-scheduler=OFF").start();
    let fixture = Fixture::of(Server::shared(Flavour::MySql84).database(), target.database());
    fixture.source.execute(
        "CREATE TABLE t (id int PRIMARY KEY, plain json, timed json, raw json);
         INSERT INTO t VALUES (1, json_array('a', 1.234567890123456789012), json_object('at', now()),
           json_array('a', x'00ff'));
         CREATE EVENT nightly ON SCHEDULE AT '2037-01-01' DO DO 0;
         CREATE EVENT resting ON SCHEDULE AT '2037-01-01' DISABLE DO DO 0",
    );
    let output = fixture.once("check", &["--json"]).exits(1);
    assert_eq!(stopping(&output), ["event-scheduler"]);
    let output = output.says("so EVENT nightly would").says("json:t.timed").says("json:t.raw");
    assert!(!output.stdout.contains("json:t.plain"));

    fixture.source.execute("UPDATE t SET timed = NULL, raw = NULL");
    fixture.stream(&["--accept=event-scheduler"]).kill();
    let mut worker = fixture.spawn("run", &["--recopy", "t"], &[]);
    worker.wait_for_log("streaming");
    assert_same_rows(&fixture.source, &fixture.target);
}
