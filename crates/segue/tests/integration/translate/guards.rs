//! Until `complete`, the target takes only what could go back to the source.

use segue_testkit::Engine::{MySql, Postgres, Sqlite};
use segue_testkit::{AnyDatabase, Engine};

use super::refusal;
use crate::mapping::engines;

/// A column's type on the source, the last value that fits it, and some that do not.
type Case<'a> = (&'a str, &'a str, &'a [&'a str]);

const FROM_MYSQL: [Case; 13] = [
    ("tinyint unsigned", "255", &["256", "-1"]),
    ("bigint unsigned", "'18446744073709551615'", &["'18446744073709551616'"]),
    ("year", "1901", &["1900", "2156"]),
    ("decimal(30,2)", "'1234567890123456789012345678.25'", &["'NaN'"]),
    ("tinytext", "'é'", &[LONG]),
    ("char(3)", "'a b'", &["'a '"]),
    ("varchar(5) character set latin1", "'é€'", &["'Ж'"]),
    ("varchar(5) character set utf8mb3", "'Ж'", &["'🙂'"]),
    ("set('a','b')", "'a,b'", &["'b,a'", "'c'"]),
    ("time(1)", "'-838:59:58.5'", &["'839:00:00'"]),
    (
        "timestamp NULL",
        "'2038-01-19 03:14:07'",
        &["'2038-01-19 03:14:08'", "'1969-12-31 00:00:00'"],
    ),
    ("date", "'9999-12-31'", &["'10000-01-01'", "'infinity'"]),
    ("double", "1.5", &["'NaN'"]),
];
const LONG: &str = "replace(replace(replace('xxxxxx', 'x', 'yyyyyy'), 'y', 'zz'), 'z', 'éé')";

#[test]
fn postgres_refuses_what_mysql_could_not_hold() {
    guarded(MySql, Postgres, &FROM_MYSQL);
}

#[test]
fn sqlite_refuses_what_mysql_could_not_hold() {
    guarded(MySql, Sqlite, &FROM_MYSQL);
}

#[test]
fn sqlite_refuses_what_postgres_could_not_hold() {
    let cases: [Case; 9] = [
        ("smallint", "32767", &["32768", "1.5", "'many'"]),
        ("boolean", "1", &["2"]),
        ("numeric(5,2)", "999.99", &["1000", "0.001"]),
        ("numeric(30,2)", "'-0.5'", &["'0.125'", "'1e3'"]),
        ("varchar(3)", "'äöü'", &["'four'", "'a' || char(0)", "x'00'"]),
        ("uuid", "'00000000-0000-4000-8000-00000000000a'", &["'a'"]),
        (
            "timestamp(3)",
            "'2024-02-29 10:00:00.125'",
            &["'2023-02-29 10:00:00'", "'2024-01-01 10:00:00.1234'"],
        ),
        ("time", "'24:00:00'", &["'25:00:00'"]),
        ("jsonb", "'[1]'", &["'[1'", r#"'["\u0000"]'"#]),
    ];
    guarded(Postgres, Sqlite, &cases);
}

#[test]
fn mysql_refuses_what_postgres_could_not_hold() {
    let cases: [Case; 7] = [
        ("boolean", "1", &["2"]),
        ("text", "'a'", &[r"'a\0'"]),
        ("char(3)", "'a'", &["'a '"]),
        (
            "uuid",
            "'00000000-0000-4000-8000-00000000000a'",
            &["'00000000-0000-4000-8000-00000000000A'"],
        ),
        ("date", "'0001-01-01'", &["'0000-01-01'"]),
        ("time", "'24:00:00'", &["'-01:00:00'"]),
        ("jsonb", r#"'["\\\\u0000"]'"#, &[r#"'["\\u0000"]'"#]),
    ];
    guarded(Postgres, MySql, &cases);
}

#[test]
fn postgres_refuses_what_sqlite_could_not_hold() {
    let cases: [Case; 3] = [
        ("numeric", "0.123456789012345", &["0.12345678901234567890123", "'NaN'"]),
        ("real", "1.5", &["'NaN'"]),
        ("datetime", "'9999-12-31 23:59:59.999999'", &["'infinity'"]),
    ];
    guarded(Sqlite, Postgres, &cases);
}

fn guarded(from: Engine, to: Engine, cases: &[Case]) {
    let fixture = engines(from, to);
    let (source, target) = (&fixture.source, &fixture.target);
    let columns = cases.iter().enumerate().map(|(number, case)| format!(", c{number} {}", case.0));
    let collation = if from == Sqlite { "COLLATE NOCASE" } else { "" };
    source.execute(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, name varchar(9) {collation} UNIQUE{});
         INSERT INTO t (id, name) VALUES (1, 'Ann')",
        columns.collect::<String>()
    ));
    let mut worker = fixture.stream(&[]);
    fixture.switch();
    let mut refused = Vec::new();
    for (number, (_, fitting, unfit)) in cases.iter().enumerate() {
        target.execute(&format!("UPDATE t SET c{number} = {fitting}"));
        for value in *unfit {
            refused.push(format!("UPDATE t SET c{number} = {value}"));
            refused.push(format!(
                "INSERT INTO t (id, c{number}) VALUES ({}, {value})",
                refused.len() + 1
            ));
        }
    }
    refused.extend(
        (from != Postgres).then(|| "INSERT INTO t (id, name) VALUES (0, 'ANN')".to_owned()),
    );
    for statement in &refused {
        let why = refusal(target, statement);
        assert!(why.contains("segue"), "{statement}: {why}");
    }
    fixture.wait();
    fixture.verify();
    assert_eq!(source.lines("SELECT count(*), count(c0) FROM t"), ["1|1"]);

    fixture.complete();
    worker.wait().ok();
    assert_eq!(target.leftovers(), [""; 0]);
    refused.iter().for_each(|statement| target.execute(statement));
}
