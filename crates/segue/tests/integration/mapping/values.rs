//! Every column type goes to each other engine, by copy and by stream, and comes back.

use fastrand::Rng;
use segue_testkit::Engine::{self, MySql, Postgres, Sqlite};
use segue_testkit::{AnyDatabase, assert_equal_tables};

use super::column_types::{ColumnType, column_types};
use super::engines;

const ROWS: usize = 40;

fn insert(database: &dyn AnyDatabase, types: &[ColumnType], first_id: usize, rng: &mut Rng) {
    let mut row = |number: usize| {
        let value = |column: &ColumnType| match column.extremes.get(number) {
            Some(extreme) => (*extreme).to_owned(),
            None if rng.u8(..8) == 0 => "NULL".to_owned(),
            None => (column.random)(rng),
        };
        format!(
            "({}, {})",
            first_id + number,
            types.iter().map(value).collect::<Vec<_>>().join(", ")
        )
    };
    let rows: Vec<_> = (0..ROWS).map(&mut row).collect();
    database.execute(&format!("INSERT INTO keyed VALUES {}", rows.join(", ")));
    database.execute(&format!("INSERT INTO keyless SELECT * FROM keyed WHERE id >= {first_id}"));
}

fn round_trip(source: Engine, target: Engine) {
    let (fixture, types, mut rng) =
        (engines(source, target), column_types(source), Rng::with_seed(4));
    if source == Postgres {
        fixture.source.execute("CREATE TYPE mood AS ENUM ('sad', 'It''s fine')");
    }
    let columns: Vec<_> =
        types.iter().zip(0..).map(|(it, n)| format!("c{n} {}", it.name)).collect();
    for (table, key) in [("keyed", "PRIMARY KEY"), ("keyless", "")] {
        fixture
            .source
            .execute(&format!("CREATE TABLE {table} (id integer {key}, {})", columns.join(", ")));
    }
    insert(&fixture.source, types, 1, &mut rng);
    let _worker = fixture.stream(&[]);
    insert(&fixture.source, types, 100, &mut rng);
    // Rows without a key are found by all their values.
    fixture.wait();
    fixture.source.execute("UPDATE keyless SET id = id + 1000");
    fixture.wait();
    assert_equal_tables(&fixture.source, &fixture.target);

    let everything = "SELECT * FROM keyed ORDER BY id";
    let before = fixture.source.rows(everything);
    fixture.switch();
    let mut session = fixture.target.session();
    session.run("CREATE TEMPORARY TABLE kept AS SELECT * FROM keyed; DELETE FROM keyed").unwrap();
    fixture.wait();
    assert_eq!(fixture.source.lines(everything), [""; 0]);
    session.run("UPDATE keyless SET id = id - 1000; INSERT INTO keyed SELECT * FROM kept").unwrap();
    fixture.verify();
    fixture.reverse();
    assert!(fixture.source.rows(everything) == before, "values changed on their way back");
    assert_equal_tables(&fixture.source, &fixture.target);
}

#[test]
fn from_mysql_to_postgres_and_back() {
    round_trip(MySql, Postgres);
}

#[test]
fn from_mysql_to_sqlite_and_back() {
    round_trip(MySql, Sqlite);
}

#[test]
fn from_postgres_to_mysql_and_back() {
    round_trip(Postgres, MySql);
}

#[test]
fn from_postgres_to_sqlite_and_back() {
    round_trip(Postgres, Sqlite);
}

#[test]
fn from_sqlite_to_mysql_and_back() {
    round_trip(Sqlite, MySql);
}

#[test]
fn from_sqlite_to_postgres_and_back() {
    round_trip(Sqlite, Postgres);
}

#[test]
fn each_character_set_is_read_as_its_server_reads_it() {
    let fixture = engines(MySql, Postgres);
    let sets = [
        "latin1", "latin2", "latin7", "cp1250", "cp1251", "cp1257", "koi8r", "gbk", "cp932",
        "euckr", "utf8mb3", "ucs2", "utf16", "utf16le", "utf32",
    ];
    let columns = sets.map(|set| format!("{set} mediumtext CHARACTER SET {set}")).join(", ");
    // The server keeps those characters that each set has, and puts a question mark for the others.
    let characters: String = ('\u{1}'..'\u{d7ff}').chain('\u{f900}'..'\u{fffd}').collect();
    let hex: String = characters.bytes().map(|byte| format!("{byte:02x}")).collect();
    let values = sets.map(|set| format!("replace(convert(@all USING {set}), '?', '')")).join(", ");
    fixture.source.execute(&format!(
        "CREATE TABLE texts (id int PRIMARY KEY, {columns});
         SET sql_mode = '', @all = _utf8mb4 x'{hex}'; INSERT INTO texts VALUES (1, {values})"
    ));
    fixture.once("copy", &[]).ok();
    for set in sets {
        let [ours, theirs] = [&fixture.source, &fixture.target]
            .map(|it| it.lines(&format!("SELECT {set} FROM texts")).remove(0));
        let difference = ours.chars().zip(theirs.chars()).find(|(ours, theirs)| ours != theirs);
        assert!(ours == theirs && ours.len() > 200, "{set}: {difference:?}");
    }
}

#[test]
fn collations_make_no_difference_but_a_letters_case_does() {
    let fixture = engines(MySql, Postgres);
    fixture.source.execute(
        "CREATE TABLE words (word varchar(20) PRIMARY KEY, note varchar(20));
         INSERT INTO words VALUES ('a-b', 'x'), ('ab', 'x'), ('B', 'x'), ('é', 'x'), ('Z', 'x');
         INSERT INTO words WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 999)
         SELECT concat(char(65 + i % 26 + 32 * (i % 2)), i), 'x' FROM n; ANALYZE TABLE words",
    );
    let _worker = fixture.stream(&["--chunk-bytes", "8KiB"]);
    fixture.verify();
    fixture.target.tamper(&fixture.name, "UPDATE words SET note = 'X' WHERE word = 'é'");
    fixture.run("verify", &[]).exits(3).says("word=é").says("note");
    fixture.target.tamper(&fixture.name, "UPDATE words SET word = 'b' WHERE word = 'B'");
    fixture.run("verify", &[]).exits(3).says("word=B").says("word=b");
    // The source finds its row Z by this key too, and must not hand it over a second time.
    fixture.target.tamper(
        &fixture.name,
        "UPDATE words SET word = 'B!' WHERE word = 'b'; INSERT INTO words VALUES ('Z ', 'x')",
    );
    fixture.run("verify", &["--repair"]).ok();
    assert_equal_tables(&fixture.source, &fixture.target);
}

#[test]
fn times_in_sqlite_may_have_the_six_digits_that_frameworks_write() {
    let fixture = engines(Sqlite, Postgres);
    fixture.source.execute(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, at datetime, n INTEGER);
         INSERT INTO t VALUES (1, '2024-01-01 10:00:00.123450', 0)",
    );
    let _worker = fixture.stream(&[]);
    fixture.source.execute(
        "INSERT INTO t VALUES (2, '2024-01-01 10:00:00.100000', 0), (3, '2024-01-01 10:00:10', 0)",
    );
    let before = fixture.source.lines("SELECT at FROM t ORDER BY id");
    fixture.switch();
    let seconds = fixture.target.lines("SELECT extract(second FROM at) FROM t ORDER BY id");
    assert_eq!(seconds, ["0.12345", "0.1", "10"]);
    fixture.target.execute("UPDATE t SET n = 1");
    fixture.verify();
    assert_eq!(fixture.source.lines("SELECT at FROM t WHERE n = 1 ORDER BY id"), before);
}

#[test]
fn an_application_on_sqlite_may_spell_documents_and_times_in_its_own_way() {
    let fixture = engines(Postgres, Sqlite);
    fixture.source.execute("CREATE TABLE t (id int PRIMARY KEY, doc jsonb, at timestamp)");
    let _worker = fixture.stream(&[]);
    fixture.switch();
    fixture
        .target
        .execute(r#"INSERT INTO t VALUES (1, '{"b": 1, "a": 2}', '2024-01-01 10:00:00.120')"#);
    fixture.verify();
    assert_eq!(
        fixture.source.lines("SELECT * FROM t"),
        [r#"1|{"a":2,"b":1}|2024-01-01 10:00:00.12"#]
    );
}
