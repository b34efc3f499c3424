//! Foreign keys that change rows which the binary log does not show.

use fastrand::Rng;
use segue_testkit::eventually;
use segue_testkit::mysql::{Flavour, assert_same_rows, driver, run_all};

use super::binlog::{assert_copied_again, assert_never_copied_again, assert_streams};
use super::{MySqlFixture, between, mariadb, mysql};
use crate::support::Fixture;

const BOTH: &str = "ON DELETE CASCADE ON UPDATE CASCADE";

fn create_company(it: &MySqlFixture) {
    it.source.execute(&format!(
        "CREATE TABLE team (code varchar(8) PRIMARY KEY, size int, seat int UNIQUE);
         CREATE TABLE person (team varchar(8), n int, PRIMARY KEY (team, n),
           FOREIGN KEY (team) REFERENCES team (code) {BOTH});
         CREATE TABLE badge (team varchar(9), n int, FOREIGN KEY (team, n) REFERENCES person (team, n) {BOTH});
         CREATE TABLE game (id int PRIMARY KEY, home varchar(8), away varchar(8),
           FOREIGN KEY (home) REFERENCES team (code) {BOTH},
           FOREIGN KEY (away) REFERENCES team (code) ON DELETE SET NULL ON UPDATE CASCADE);
         CREATE TABLE post (id int PRIMARY KEY, reply_to int, FOREIGN KEY (reply_to) REFERENCES post (id) ON DELETE CASCADE);

         INSERT INTO team (code) VALUES ('a'), ('b'), ('c'), ('d'), ('e'), ('f');
         INSERT INTO person SELECT code, n FROM team, (SELECT 1 AS n UNION SELECT 2) numbers;
         INSERT INTO badge SELECT * FROM person UNION ALL SELECT * FROM person;
         INSERT INTO game VALUES (1, 'a', 'a'), (2, 'a', 'b'), (3, 'b', 'a'), (4, 'c', 'c'), (5, 'e', 'd');
         UPDATE team SET seat = 1 WHERE code = 'e';
         INSERT INTO post VALUES (1, 1), (2, 1), (3, 2), (4, 3), (5, NULL), (6, 5), (7, 6), (8, 7), (9, NULL);
         UPDATE post SET reply_to = 7 WHERE id = 5"
    ));
}

const CHANGES: &[&str] = &[
    "UPDATE team SET code = 'x' WHERE code = 'a'; UPDATE team SET size = 3;
     UPDATE team SET code = 'B' WHERE code = 'b'; UPDATE person SET n = n + 10 WHERE team = 'c'",
    "DELETE FROM team WHERE code = 'x'; REPLACE INTO team (code) VALUES ('c');
     DELETE FROM post WHERE id IN (1, 3, 6)",
    "BEGIN; DELETE FROM team WHERE code = 'd'; ROLLBACK;
     DELETE team FROM team JOIN person ON team = code WHERE code = 'b';
     SET foreign_key_checks = 0; DELETE FROM team WHERE code = 'f'",
];

/// Sessions that contend for a few rows of their own, in both usual isolation levels.
fn churn(it: &MySqlFixture, seed: u64) {
    let (mut client, mut random) = (it.source.client(), Rng::with_seed(seed));
    let level = if seed.is_multiple_of(2) { "READ COMMITTED" } else { "REPEATABLE READ" };
    run_all(&mut client, &format!("SET SESSION TRANSACTION ISOLATION LEVEL {level}")).unwrap();
    for _ in 0..500 {
        let [a, b, n] = [0; 3].map(|_| random.u8(100..106));
        let statement = match random.u8(..12) {
            0 | 1 => format!("INSERT INTO team (code) VALUES ('{a}')"),
            2 | 3 => format!("INSERT INTO person VALUES ('{a}', {n})"),
            4 => format!("INSERT INTO badge SELECT * FROM person WHERE team = '{a}'"),
            5 => format!("REPLACE INTO game VALUES ({n}, '{a}', '{b}')"),
            6 => format!("UPDATE team SET code = '{b}' WHERE code = '{a}'"),
            7 => format!("DELETE FROM team WHERE code = '{a}'"),
            8 => format!("INSERT INTO post VALUES ({a}, NULL)"),
            9 | 10 => format!("UPDATE post SET reply_to = {b} WHERE id = {a}"),
            _ => format!("DELETE FROM post WHERE id IN ({a}, {b})"),
        };
        match run_all(&mut client, &statement) {
            // A duplicate, a deadlock or a missing parent.
            Err(driver::Error::MySqlError(error))
                if [1062, 1213, 1452, 1761].contains(&error.code) => {}
            result => result.unwrap(),
        }
    }
}

fn helper_count(it: &MySqlFixture) -> u32 {
    it.source.scalar(
        "SELECT (SELECT count(*) FROM information_schema.triggers
                 WHERE trigger_schema = DATABASE() AND trigger_name LIKE '_segue_cascade%')
           + (SELECT count(*) FROM information_schema.tables
              WHERE table_schema = DATABASE() AND table_name LIKE '_segue_cascade%')",
    )
}

fn cascades_arrive(it: &MySqlFixture) {
    create_company(it);
    let mut worker = it.stream(&[]);
    std::thread::scope(|scope| (0..3).for_each(|seed| drop(scope.spawn(move || churn(it, seed)))));
    assert_streams(it, &mut worker, CHANGES);
    assert_never_copied_again(&worker);
    for notes in it.source.column::<String>("SHOW TABLES LIKE '_segue_cascade%'") {
        let count = format!("SELECT count(*) FROM {notes}");
        eventually("the notes are pruned", || it.source.scalar::<u32>(&count) == 0);
    }

    // The first row is skipped, as its new seat is taken, and the second one keeps its key.
    let skipped = "UPDATE IGNORE team SET seat = 1, size = 8, code = IF(code = 'd', 'z', code)
        WHERE code IN ('d', 'e') ORDER BY code";
    assert_streams(it, &mut worker, &[skipped]);
    assert_copied_again(&worker, "person", "the effect of a cascade from team is not certain");

    // Triggers that no longer fit the tables must not fail the application.
    worker.terminate().ok();
    for side in [&it.source, &it.target] {
        side.execute("DROP TABLE badge");
    }
    it.source.execute("UPDATE team SET code = 'y' WHERE code = 'd'");
    let mut worker = it.stream(&[]);
    assert_same_rows(&it.source, &it.target);
    assert_streams(it, &mut worker, &["DELETE FROM team WHERE code = 'y'"]);
    it.run("abort", &["--yes"]).ok();
    assert_eq!(helper_count(it), 0);
}

#[test]
fn cascades_arrive_from_mysql() {
    cascades_arrive(&mysql());
}

#[test]
fn cascades_arrive_from_mariadb() {
    mariadb().iter().for_each(cascades_arrive);
}

#[test]
fn cascades_that_the_server_logs_are_not_doubled() {
    let it = between(Flavour::MySql9, Flavour::MySql9);
    create_company(&it);
    // This server fails to hand a composite key down through two levels.
    it.source.execute("DROP TABLE badge");
    let mut worker = it.stream(&[]);
    assert_streams(&it, &mut worker, CHANGES);
    assert_never_copied_again(&worker);
    assert_eq!(helper_count(&it), 0);
}

#[test]
fn a_cascade_passes_through_tables_that_do_not_move() {
    let it = mysql();
    create_company(&it);
    it.target.execute("CREATE TABLE badge (team varchar(9), n int)");
    let mut worker = it.stream(&["--tables", "badge"]);
    CHANGES.iter().for_each(|change| it.source.execute(change));
    it.wait_on(&mut worker);
    let badges = "SELECT CONCAT(team, n) FROM badge ORDER BY 1";
    assert_eq!(it.target.column::<String>(badges), it.source.column::<String>(badges));
    assert_never_copied_again(&worker);
}

#[test]
fn two_workflows_share_a_parent() {
    let one = mysql();
    let other = Fixture::of(one.source.clone(), one.target.server().database());
    one.source
        .execute("CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1), (2)");
    let workflows = [(&one, "a"), (&other, "b")].map(|(it, child)| {
        let table = format!("CREATE TABLE {child} (id int PRIMARY KEY");
        it.target.execute(&format!("{table})"));
        it.source.execute(&format!(
            "{table}, FOREIGN KEY (id) REFERENCES parent (id) {BOTH});
             INSERT INTO {child} VALUES (1), (2)"
        ));
        (it, child, it.stream(&["--tables", child]))
    });
    one.source.execute("DELETE FROM parent WHERE id = 1; UPDATE parent SET id = 3");
    for (it, child, mut worker) in workflows {
        it.wait_on(&mut worker);
        assert_eq!(it.target.column::<u32>(&format!("SELECT id FROM {child}")), [3]);
        assert_never_copied_again(&worker);
    }
}

#[test]
fn an_enum_that_a_trigger_would_rob_of_its_default_stops_the_move() {
    let Some(it) = mariadb() else { return };
    it.source.execute(&format!(
        "CREATE TABLE parent (id int PRIMARY KEY, state enum('new', 'old') NOT NULL);
         CREATE TABLE child (id int PRIMARY KEY, state enum('new') NOT NULL,
           FOREIGN KEY (id) REFERENCES parent (id) {BOTH})"
    ));
    let remedy = "ALTER TABLE `parent` ALTER `state` SET DEFAULT 'new'";
    it.once("check", &[]).exits(1).says(remedy);
    it.source.execute(remedy);
    assert_streams(&it, &mut it.stream(&[]), &["INSERT INTO parent (id) VALUES (1)"]);
}
