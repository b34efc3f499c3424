//! Values that the target cannot hold stop the move, until a rule says what becomes of them.

use segue_testkit::AnyDatabase;
use segue_testkit::Engine::{MySql, Postgres, Sqlite};

use super::{SpecFile, engines};

const LEGACY: &str = r#"SET sql_mode = '';
    CREATE TABLE legacy (id int PRIMARY KEY, day date NOT NULL, note text, doc json, size enum('s','m') NOT NULL);
    INSERT INTO legacy VALUES (1, '0005-06-07', 'a', '{}', 's'), (2, '0000-00-00', 'a', '{}', 's'),
        (3, '2020-00-15', concat('a', char(0), 'b'), '{}', 's'), (4, '2020-01-01', 'a', '["a\\u0000b"]', 'bad')"#;
const RULES: &str = "zero_dates: set-null\nnul_characters: strip\ninvalid_enums: set-null\n";

#[test]
fn check_names_each_row_and_rule_and_the_rules_do_what_they_say() {
    let fixture = engines(MySql, Postgres);
    fixture.source.execute(LEGACY);
    (fixture.once("check", &[]).exits(1))
        .says("row id=2, column day")
        .says("zero_dates: set-null")
        .says("row id=3, column note")
        .says("row id=4, column doc")
        .says("nul_characters: strip")
        .says("row id=4, column size")
        .says("invalid_enums: set-null");
    fixture.once("copy", &[]).exits(1).says("legacy, row id=2, column day").says("0000-00-00");
    assert_eq!(fixture.target.tables(), [""; 0]);

    let spec = SpecFile::new(RULES);
    fixture.once("check", &spec.options()).ok();
    let _worker = fixture.stream(&spec.options());
    fixture.source.execute(
        "SET sql_mode = ''; INSERT INTO legacy SELECT id + 10, day, note, doc, size FROM legacy",
    );
    fixture.wait();
    let expected =
        ["0005-06-07|a|{}|s", "NULL|a|{}|s", "NULL|ab|{}|s", r#"2020-01-01|a|["ab"]|NULL"#];
    let rows = fixture.target.lines("SELECT day, note, doc, size FROM legacy ORDER BY id");
    assert_eq!(rows, [expected, expected].concat());

    // On the way back, NULL becomes what the source has for "no value".
    fixture.switch();
    fixture.target.execute("UPDATE legacy SET note = 'back' WHERE id IN (2, 4)");
    fixture.verify();
    let back =
        fixture.source.lines("SELECT id, day, size FROM legacy WHERE note = 'back' ORDER BY id");
    assert_eq!(back, ["2|0000-00-00|s", "4|2020-01-01|"]);
}

#[test]
fn a_streamed_value_stops_the_move_until_a_rule_is_added_or_the_row_is_fixed() {
    let fixture = engines(MySql, Postgres);
    fixture.source.execute("CREATE TABLE notes (id int PRIMARY KEY, note text, day date)");
    let mut worker = fixture.stream(&[]);
    fixture.source.execute("INSERT INTO notes VALUES (7, concat('a', char(0)), NULL)");
    worker.wait().exits(1).says("notes, row id=7, column note").says("nul_characters: strip");
    fixture.run("switch", &["--verify"]).exits(1);

    let spec = SpecFile::new("nul_characters: strip");
    let mut worker = fixture.stream(&spec.options());
    fixture.source.execute("SET sql_mode = ''; INSERT INTO notes VALUES (8, 'b', '0000-00-00')");
    worker.wait().exits(1).says("row id=8, column day").says("--recopy notes");
    fixture.source.execute("UPDATE notes SET day = '2020-01-01' WHERE id = 8");
    let mut worker = fixture.spawn("run", &["--recopy", "notes"], &[]);
    worker.wait_for_log("streaming");
    fixture.verify();
    assert_eq!(
        fixture.target.lines("SELECT * FROM notes ORDER BY id"),
        ["7|a|NULL", "8|b|2020-01-01"]
    );
}

#[test]
fn a_small_integer_is_not_flattened_to_a_boolean() {
    let fixture = engines(MySql, Postgres);
    fixture.source.execute(
        "CREATE TABLE flags (id int PRIMARY KEY, flag tinyint(1));
         INSERT INTO flags VALUES (1, 0), (2, 1), (3, 5), (4, NULL)",
    );
    let spec = SpecFile::new("tables: {flags: {columns: {flag: {type: boolean}}}}");
    fixture
        .once("copy", &spec.options())
        .exits(1)
        .says("row id=3, column flag")
        .says("unfit: set-null");
    let spec =
        SpecFile::new("tables: {flags: {columns: {flag: {type: boolean, unfit: set-null}}}}");
    let _worker = fixture.stream(&spec.options());
    let flags = fixture.target.lines("SELECT flag::text FROM flags ORDER BY id");
    assert_eq!(flags, ["false", "true", "NULL", "NULL"]);
    fixture.verify();
}

#[test]
fn what_only_postgres_can_hold_is_named() {
    let fixture = engines(Postgres, MySql);
    fixture.source.execute(
        "CREATE TABLE wide (id int PRIMARY KEY, a float8, b numeric(5,2), c date, d timestamp, e jsonb);
         INSERT INTO wide VALUES (1, 'Infinity', 'NaN', '0001-01-01 BC', 'infinity', '[1e400]')",
    );
    let report = fixture.once("check", &[]).exits(1);
    ["a", "b", "c", "d", "e"]
        .iter()
        .fold(report, |it, name| it.says(&format!("row id=1, column {name}")));
}

#[test]
fn a_value_of_another_class_than_its_column_is_kept_or_named() {
    let fixture = engines(Sqlite, Postgres);
    fixture.source.execute(
        "CREATE TABLE loose (id INTEGER PRIMARY KEY, i INTEGER, b BLOB, x);
         INSERT INTO loose VALUES (1, 'n/a', 'plain-text', 2.5), (2, 5, NULL, 1.5)",
    );
    fixture.once("check", &[]).exits(1).says("loose.i holds an integer").says("`type:`");
    let spec = SpecFile::new("tables: {loose: {columns: {i: {type: text}}}}");
    let mut worker = fixture.stream(&spec.options());
    assert_eq!(
        fixture.target.lines("SELECT * FROM loose ORDER BY id"),
        ["1|n/a|plain-text|2.5", "2|5|NULL|1.5"]
    );
    fixture.verify();
    fixture.source.execute("INSERT INTO loose VALUES (3, 1, x'6869', 1.5)");
    worker.wait().exits(1).says("row id=3, column b").says("blob");
}

#[test]
fn a_chosen_type_never_converts_a_value_silently() {
    let cases = [
        (Sqlite, "v text", "'00123'", "INTEGER", "another storage class"),
        (Sqlite, "v integer", "9007199254740993", "REAL", "another storage class"),
        (Sqlite, "v real", "0.30000000000000004", "TEXT", "another storage class"),
        (MySql, "v double", "1.2345", "double(10,2)", "2 after it"),
        (Postgres, "v text", "'1.239'", "money", "--accept unchecked-type"),
    ];
    for (engine, column, value, chosen, says) in cases {
        let fixture = engines(engine, engine);
        fixture.source.execute(&format!(
            "CREATE TABLE t (id integer PRIMARY KEY, {column}); INSERT INTO t VALUES (1, {value})"
        ));
        let spec =
            SpecFile::new(format!("tables: {{t: {{columns: {{v: {{type: '{chosen}'}}}}}}}}"));
        fixture.once("copy", &spec.options()).exits(1).says(says);
    }
}

#[test]
fn the_way_back_is_guarded_by_rounded_floats_and_by_prefixes_of_keys() {
    let fixture = engines(MySql, Postgres);
    fixture.source.execute(
        "CREATE TABLE t (id int PRIMARY KEY, f double(7,2), url text, UNIQUE KEY (url(4)));
         INSERT INTO t SELECT 1, 1.23, concat('abcd', to_base64(random_bytes(1000)), hex(random_bytes(1000)), hex(random_bytes(1000)));
         CREATE TABLE loose (day date); INSERT INTO loose VALUES (NULL)",
    );
    let spec = SpecFile::new("zero_dates: set-null");
    let _worker = fixture.stream(&spec.options());
    fixture.run("switch", &["--verify"]).exits(1).says("loose cannot be reversed");
    fixture.run("switch", &["--no-reverse"]).ok();
    for row in ["2, 1.234, 'x'", "2, 123456, 'x'", "2, 1, 'ABCDother'"] {
        assert!(
            fixture.target.try_execute(&format!("INSERT INTO t VALUES ({row})")).is_err(),
            "{row}"
        );
    }
    fixture.target.execute("INSERT INTO t VALUES (2, 12345.67, 'abc')");
}
