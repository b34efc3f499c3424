//! Rows arrive exactly, whatever their keys and values, or the move stops and names them.

use segue_testkit::AnyDatabase;
use segue_testkit::mysql::{Account, Database, Flavour, assert_same_rows};

use super::{MySqlFixture, between, mariadb, mysql};
use crate::shop::SMALL_CHUNKS;

const LENIENT: &str = "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'";

/// Inserts a row for each `n` from 0 to `count`, with `values` worked out from it.
fn fill(database: &Database, table: &str, count: u32, values: &str) {
    database.execute(&format!(
        "{LENIENT}; INSERT INTO {table} WITH RECURSIVE d (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM d WHERE i < 99)
         SELECT {values} FROM (SELECT a.i * 100 + b.i AS n FROM d a, d b) numbers WHERE n < {count};
         ANALYZE TABLE {table}"
    ));
}

#[test]
fn keys_of_any_type_are_copied_in_chunks_on_mysql() {
    copy_in_chunks(&mysql());
}

#[test]
fn keys_of_any_type_are_copied_in_chunks_on_mariadb() {
    mariadb().iter().for_each(copy_in_chunks);
}

fn copy_in_chunks(fixture: &MySqlFixture) {
    let keys = [
        ("e enum('z','a','m'), b bit(1), n int, PRIMARY KEY (e, b, n)", "n % 4, n % 7 > 3, n"),
        (
            "s varchar(20) CHARACTER SET latin1 PRIMARY KEY",
            "concat(elt(1 + n % 4, 'a', 'B', 'é', '\\\\'), n)",
        ),
        ("d date, v varbinary(9), PRIMARY KEY (d, v)", "concat('2020-0', n % 3, '-00'), char(n)"),
        ("n bigint unsigned PRIMARY KEY", "18446744073709551615 - n * n * 1000"),
        ("n int PRIMARY KEY", "n - 1000"),
        ("g int, f double, PRIMARY KEY (g, f)", "n DIV 1500, n / 7e0"),
    ];
    for (index, (key, values)) in keys.iter().enumerate() {
        fixture.source.execute(&format!("CREATE TABLE t{index} (pad char(80), {key})"));
        fill(&fixture.source, &format!("t{index}"), 3000, &format!("repeat('x', 80), {values}"));
    }
    let statements = "SHOW GLOBAL STATUS LIKE 'Com_commit'";
    let commits =
        || fixture.target.lines(statements)[0]["Com_commit|".len()..].parse::<u64>().unwrap();
    let before = commits();
    fixture.once("copy", &SMALL_CHUNKS).ok();
    assert_same_rows(&fixture.source, &fixture.target);
    assert!(commits() - before > 30, "the tables were not cut into chunks");
}

#[test]
fn awkward_changes_arrive_in_both_directions_on_mysql() {
    there_and_back(&mysql());
}

#[test]
fn awkward_changes_arrive_in_both_directions_on_mysql_8_0() {
    let Some(old) = Flavour::MySql80.installed() else { return };
    there_and_back(&between(old, old));
}

#[test]
fn awkward_changes_arrive_in_both_directions_on_mariadb() {
    mariadb().iter().for_each(there_and_back);
}

/// Values that a careless writer alters. Enough rows of them take the way of LOAD DATA.
const ODD: &str = "n, elt(1 + n % 4, '0000-00-00', '2020-00-15', '0005-06-07', '2021-02-31'),
    from_unixtime(n % 2 * (1698539400 + n % 4 * 1800)), n % 3, n % 3, n % 2 * 2000, n * n * n,
    elt(1 + n % 3, '\\\\N', 'a\\tb\\nc\\\\', 'é\\0'), char(n, 255), 1 / (n + 3e0),
    json_object('a.\"b', json_array(n, if(n % 9, 1.5, 2.50)), 'c', if(n % 8, 1e0, 1e-200 / (n + 3)))";

fn there_and_back(fixture: &MySqlFixture) {
    let (source, target) = (&fixture.source, &fixture.target);
    source.execute(&format!(
        "{LENIENT};
         CREATE TABLE odd (id int AUTO_INCREMENT PRIMARY KEY, day date NOT NULL, at timestamp NULL,
           e enum('0', 'b'), latin enum('é', '2') CHARACTER SET latin1, y year, b bit(40),
           t text CHARACTER SET utf16, v varbinary(9), f float, j json);
         CREATE TABLE seats (id int PRIMARY KEY, place int UNIQUE, e enum('a'), body text,
           seen timestamp NULL DEFAULT NULL ON UPDATE current_timestamp);
         CREATE TABLE notes (name varchar(9) PRIMARY KEY, n int, body longblob,
           seen timestamp NULL DEFAULT NULL ON UPDATE current_timestamp)"
    ));
    fill(source, "odd", 300, ODD);
    fill(source, "seats", 9, "n, n, n % 2, concat('body ', n), '2001-01-01'");
    fill(source, "notes", 9, "concat('k', n), n, concat('body ', n), '2001-01-01'");
    let _worker = fixture.stream(&[]);
    assert_same_rows(source, target);

    change_awkwardly(source, 1);
    fixture.wait();
    assert_same_rows(source, target);
    fixture.switch();
    change_awkwardly(target, 2);
    fixture.wait();
    assert_same_rows(source, target);
    fixture.verify();
}

fn change_awkwardly(database: &Database, round: u32) {
    fill(database, "odd", 300, &ODD.replacen('n', &format!("n + {round}000"), 1));
    let swaps = "BEGIN; UPDATE seats SET place = -1 - place, seen = seen WHERE id < 4;
        UPDATE seats SET place = (-place) % 4, seen = seen WHERE id < 4;
        UPDATE seats SET id = 99, seen = seen WHERE id = 5; UPDATE seats SET id = 5, seen = seen WHERE id = 6;
        UPDATE seats SET id = 6, seen = seen WHERE id = 99; COMMIT";
    let spelling = if round == 1 { "upper" } else { "lower" };
    database.execute(&format!(
        "{LENIENT}, time_zone = '+05:30'; UPDATE odd SET b = b + 1, e = id % 2 WHERE id < 50;
         {swaps}; UPDATE notes SET name = {spelling}(name) WHERE name = 'k1'"
    ));
    if database.server().flavour() == Flavour::MariaDb {
        // Escaped, it is longer than the server's 16 MB packets.
        database.execute(&format!(
            "UPDATE notes SET body = repeat(char(0), 9000000 + {round}) WHERE n = 2"
        ));
    }
    // Only root may choose the row image on MySQL.
    let minimal = format!(
        "SET binlog_row_image = MINIMAL; {swaps}; UPDATE notes SET n = n + 100, seen = seen WHERE n > 5"
    );
    database.execute_as(Account::Root, &minimal);
}

#[test]
fn a_row_without_a_key_is_found_by_its_exact_bytes() {
    for fixture in [Some(mysql()), mariadb()].into_iter().flatten() {
        fixture.source.execute(&format!(
            "{LENIENT}; CREATE TABLE k (s varchar(9), d double, e enum('a'), day date, j json);
             INSERT INTO k VALUES ('a', 0, 0, 0, '[1]'), ('a ', 0, 0, 0, '[1]'), ('A', 0, 0, 0, '[1]'),
               ('z', 0e0, 1, 0, NULL), ('z', -0e0, 1, 0, NULL), ('n', 1, 1, 0, NULL),
               ('n', 1, 1, NULL, NULL), (NULL, NULL, NULL, NULL, NULL), (NULL, NULL, NULL, NULL, NULL)"
        ));
        let _worker = fixture.stream(&[]);
        fixture.source.execute(
            "DELETE FROM k WHERE hex(s) = '41' OR (s = 'z' AND atan2(d, -1) < 0) OR (s = 'n' AND day <=> NULL);
             UPDATE k SET d = 5 WHERE s IS NULL LIMIT 1",
        );
        fixture.wait();
        assert_same_rows(&fixture.source, &fixture.target);
    }
}

#[test]
fn a_row_that_the_target_refuses_or_lacks_is_named() {
    for fixture in [Some(mysql()), mariadb()].into_iter().flatten() {
        let (source, target) = (&fixture.source, &fixture.target);
        source.execute("CREATE TABLE t (id int PRIMARY KEY, n int)");
        target.execute("CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n < 1000))");
        fill(source, "t", 500, "n, if(n = 123, 1000, n)");
        fixture.once("copy", &[]).exits(1).says("id=123");
        fixture.start_move(&[], &[]).wait().exits(1).says("id=123");
        source.execute("UPDATE t SET n = 0 WHERE id = 123");
        let mut worker = fixture.stream(&[]);
        fixture.verify();
        fill(source, "t", 500, "n + 500, if(n = 321, 1000, n)");
        worker.wait().exits(1).says("id=821");
        fixture.run("switch", &[]).exits(1);

        source.execute("UPDATE t SET n = 0 WHERE id = 821");
        let mut worker = fixture.spawn("run", &["--recopy", "t"], &[]);
        worker.wait_for_log("streaming");
        assert_same_rows(source, target);
        target.execute(&format!(
            "SET @_segue_writer = '{}'; DELETE FROM t WHERE id = 77",
            fixture.name
        ));
        source.execute("UPDATE t SET n = 7");
        worker.wait().exits(1).says("id=77").says("no such row").says("--recopy");
    }
}

#[test]
fn labels_that_the_catalog_misprints_are_streamed_as_they_are() {
    let fixture = mysql();
    for database in [&fixture.source, &fixture.target] {
        database
            .execute("CREATE TABLE t (id int PRIMARY KEY, e enum('😀', 'ok?'), s set('a', '🙂'))");
    }
    fixture.source.execute("INSERT INTO t VALUES (1, 1, 3)");
    let _worker = fixture.stream(&[]);
    fixture.source.execute("INSERT INTO t VALUES (2, 1, 2), (3, 2, 0)");
    fixture.wait();
    assert_eq!(fixture.target.lines("SELECT * FROM t"), ["1|😀|a,🙂", "2|😀|🙂", "3|ok?|"]);
}
