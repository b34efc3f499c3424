//! What `check` says of a move between engines.

use segue_testkit::Engine::{MySql, Postgres, Sqlite};
use segue_testkit::{AnyDatabase, NEWEST, Server, table_difference};
use serde_json::json;

use super::{ACCEPT, message, report, stopping};
use crate::mapping::{AnyFixture, SpecFile, engines};

#[test]
fn prints_the_mapping_and_all_that_is_lost() {
    let fixture = engines(MySql, Postgres);
    fixture.source.execute(
        "CREATE TABLE codes (code varchar(5) PRIMARY KEY);
         CREATE TABLE t (id int unsigned AUTO_INCREMENT PRIMARY KEY, flag tinyint(1), span time,
           code varchar(5), body text, id2 int DEFAULT (rand()), half int AS (id2 DIV 2),
           CONSTRAINT coded FOREIGN KEY (code) REFERENCES codes (code), FULLTEXT words (body),
           CONSTRAINT odd CHECK (body REGEXP 'a'));
         INSERT INTO codes VALUES ('ab'); INSERT INTO t (flag, code, id2) VALUES (5, 'AB', 9);
         CREATE VIEW halves AS SELECT id / 2 AS half FROM t;
         CREATE TRIGGER tidy BEFORE INSERT ON t FOR EACH ROW SET NEW.body = trim(NEW.body);
         CREATE PROCEDURE nothing() DO 1",
    );
    let report = report(&fixture, &[]);
    let lost = [
        "CHECK t.odd",
        "DEFAULT t.id2",
        "FOREIGN KEY t.coded",
        "GENERATION OF t.half",
        "INDEX t.words",
        "PROCEDURE nothing",
        "TRIGGER tidy",
        "VIEW halves",
    ];
    assert_eq!(stopping(&report), lost.map(|object| format!("untranslated:{object}")));
    assert!(message(&report, "untranslated:FOREIGN KEY t.coded").contains("code = AB"));
    assert!(message(&report, "collation").contains("codes.code"));
    let flag = json!({"from": "flag", "from_type": "tinyint(1)", "to": "flag", "to_type": "smallint", "note": ""});
    assert_eq!(report["mappings"][1]["columns"][1], flag);
    assert_eq!(fixture.target.tables(), [""; 0]);

    fixture.once("copy", &[]).exits(1).says("--accept untranslated");
    fixture
        .once("check", &ACCEPT)
        .ok()
        .says("t -> public.t")
        .says("interval(0)")
        .says("no longer generated");
    fixture.once("copy", &ACCEPT).ok();
    assert_eq!(fixture.target.lines("SELECT flag, code, half FROM t"), ["5|AB|4"]);
}

#[test]
fn a_row_that_matches_its_parent_only_by_collation_holds_up_the_switch() {
    let fixture = engines(MySql, Postgres);
    fixture.source.execute(
        "CREATE TABLE codes (code varchar(5) PRIMARY KEY); INSERT INTO codes VALUES ('ab');
         CREATE TABLE t (id int PRIMARY KEY, code varchar(5), FOREIGN KEY (code) REFERENCES codes (code))",
    );
    let _worker = fixture.stream(&[]);
    fixture.source.execute("INSERT INTO t VALUES (1, 'AB')");
    fixture.wait();
    fixture.run("switch", &["--verify"]).exits(1).says("code = AB has no exact match");
    fixture.source.execute("UPDATE t SET code = 'ab'");
    fixture.wait();
    fixture.switch();
    fixture.run("complete", &["--drop-source", "--yes"]).ok();
    assert_eq!(fixture.source.tables(), [""; 0]);
}

#[test]
fn finds_what_a_lenient_mysql_has_let_in() {
    let schema = "SET sql_mode = '', foreign_key_checks = 0;
        CREATE TABLE a (id int PRIMARY KEY, n int, KEY (n), size enum('s'),
          day date NOT NULL DEFAULT '0000-00-00', flags bit(3) DEFAULT b'101', raw varbinary(4) DEFAULT 0x00ff);
        CREATE TABLE b (id int, n int, CONSTRAINT orphaned FOREIGN KEY (id) REFERENCES a (id));
        INSERT INTO a (id, size) VALUES (1, 'xl'); INSERT INTO b VALUES (2, 1)";
    let orphaned = "untranslated:FOREIGN KEY b.orphaned";
    let on_postgres = ["untranslated:DEFAULT a.day", orphaned, "value:a.day", "value:a.size"];
    for (engine, expected) in [(Postgres, &on_postgres[..]), (Sqlite, &[orphaned, "value:a.size"])]
    {
        let fixture = engines(MySql, engine);
        fixture.source.execute(schema);
        assert_eq!(stopping(&report(&fixture, &[])), expected);

        let spec = SpecFile::new("{zero_dates: set-null, invalid_enums: set-null}");
        fixture.once("copy", &[spec.options(), ["--accept", orphaned]].concat()).ok();
        fixture.target.execute("INSERT INTO a (id) VALUES (2)");
        let rows = fixture.target.lines("SELECT size, day, CAST(flags AS int), raw FROM a");
        assert_eq!(rows, [r"NULL|NULL|5|\x00ff"; 2]);
    }
}

#[test]
fn reports_names_and_objects_that_only_postgres_can_have() {
    let fixture = engines(Postgres, MySql);
    let wide: String =
        (0..40).map(|number| format!(", c{number} varchar(1000), d{number} varchar(60)")).collect();
    fixture.source.execute(&format!(
        r#"CREATE TABLE "T" (id int PRIMARY KEY); CREATE TABLE t (a int, "A" int);
           CREATE TABLE wide (name text PRIMARY KEY, tags text[], until interval{wide});
           INSERT INTO wide VALUES ('a', '{{x,y}}', '1 day');
           CREATE INDEX some_names ON wide (c1) WHERE c2 IS NULL;
           CREATE TABLE days (day date) PARTITION BY RANGE (day);
           CREATE TABLE all_days PARTITION OF days DEFAULT;
           CREATE SEQUENCE tickets; CREATE MATERIALIZED VIEW kept AS SELECT 1"#
    ));
    let found = report(&fixture, &ACCEPT);
    assert_eq!(stopping(&found), ["name:public.t", "name:public.t.A"]);
    assert!(message(&found, "narrowed:wide.name").contains("varchar(768)"));
    for object in [
        "INDEX public.wide.some_names",
        "PARTITIONED TABLE public.days",
        "SEQUENCE public.tickets",
        "MATERIALIZED VIEW public.kept",
    ] {
        message(&found, &format!("untranslated:{object}"));
    }

    let spec = SpecFile::new("tables: {t: {rename: small_t, columns: {A: {rename: big_a}}}}");
    fixture.once("copy", &[spec.options(), ACCEPT].concat()).ok();
    assert_eq!(fixture.target.columns("small_t"), ["a", "big_a"]);
    assert_eq!(fixture.target.lines("SELECT name, tags, until FROM wide"), ["a|{x,y}|1 day"]);
}

#[test]
fn pagila_is_copied_into_both_other_engines() {
    let source = Server::shared(NEWEST).database();
    let Some(()) = source.load_pagila() else { return };
    let mut fixture = AnyFixture::of(Box::new(source), engines(Sqlite, MySql).target);
    for target in [None, Some(engines(Sqlite, Sqlite).target)] {
        if let Some(target) = target {
            (fixture.to, fixture.target) = (target.url(), target);
        }
        fixture.once("copy", &ACCEPT).ok();
        for table in ["actor", "address", "customer", "rental"] {
            assert_eq!(table_difference(&fixture.source, &fixture.target, table), None);
        }
        let names = "SELECT count(*), count(DISTINCT name) FROM customer_list";
        assert_eq!(fixture.target.lines(names), fixture.source.lines(names));
    }
}

#[test]
fn types_of_sqlite_go_by_what_the_columns_hold() {
    let fixture = engines(Sqlite, Postgres);
    fixture.source.execute(
        "CREATE TABLE t (i INTEGER, b BLOB, x, short VARCHAR(2), price NUMERIC(4,2), exact NUMERIC(4,2),
                         day DATE, stamp DATETIME, mixed INTEGER);
         INSERT INTO t VALUES ('n/a', 'plain-text', 2.5, 'longer', 123.456, 1.5, '2020-02-29', 'soon', 1);
         INSERT INTO t (mixed) VALUES ('two');
         CREATE TABLE parents (id INTEGER PRIMARY KEY);
         CREATE TABLE children (parent INT REFERENCES parents);
         PRAGMA foreign_keys = OFF; INSERT INTO children VALUES (7)",
    );
    let found = report(&fixture, &[]);
    let orphan = "untranslated:FOREIGN KEY children.children_parent_fkey";
    assert_eq!(stopping(&found), ["mixed:t.mixed", orphan]);
    assert!(message(&found, "mixed:t.mixed").contains("an integer (rowid 1) and text (rowid 2)"));
    assert!(message(&found, orphan).contains("parent = 7"));

    let spec = SpecFile::new("tables: {t: {columns: {mixed: {type: text}}}}");
    fixture.once("copy", &[spec.options(), ACCEPT].concat()).ok();
    let types = "SELECT string_agg(format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
                 FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0";
    let expected = "text, text, double precision, text, numeric, numeric(4,2), date, text, text";
    assert_eq!(fixture.target.lines(types), [expected]);
    let first = "n/a|plain-text|2.5|longer|123.456|1.5|2020-02-29|soon|1";
    assert_eq!(fixture.target.lines("SELECT * FROM t WHERE i IS NOT NULL"), [first]);
}

#[test]
fn the_users_own_tables_must_take_the_rows() {
    let fixture = engines(MySql, Postgres);
    fixture.source.execute(
        "CREATE TABLE a (id int PRIMARY KEY, n int); CREATE TABLE b (id int PRIMARY KEY);
         CREATE TABLE c (id int PRIMARY KEY, n int); INSERT INTO c VALUES (1, 40000)",
    );
    fixture.target.execute(
        "CREATE TABLE a (id int PRIMARY KEY, extra int NOT NULL); INSERT INTO a VALUES (1, 1)",
    );
    let spec = SpecFile::new(
        "tables: {b: {create: 'CREATE TABLE b (id int)'}, c: {columns: {n: {type: smallint}}}}",
    );
    let found = report(&fixture, &spec.options());
    assert_eq!(stopping(&found), ["columns:a", "key:b", "rows:public.a", "value:c.n"]);
    assert!(message(&found, "columns:a").contains("lacks column n and has a column extra"));

    fixture
        .target
        .execute("DROP TABLE a; CREATE TABLE a (id int PRIMARY KEY, n bigint, extra int)");
    let spec = SpecFile::new("tables: {c: {columns: {n: {type: smallint}}}}");
    assert_eq!(stopping(&report(&fixture, &spec.options())), ["value:c.n"]);
    for (table, refused) in [
        ("{columns: {n: {type: no_such_type}}}", "no_such_type"),
        ("{create: 'CREATE TABLE other (id int)'}", "does not create public.c"),
        (
            "{create: 'CREATE TABLE c (id int PRIMARY KEY, n int); DROP TABLE a'}",
            "does more than define",
        ),
    ] {
        let spec = SpecFile::new(format!("tables: {{c: {table}}}"));
        fixture.once("check", &spec.options()).exits(1).says(refused);
    }
    assert_eq!(fixture.target.tables(), ["a"]);
}
