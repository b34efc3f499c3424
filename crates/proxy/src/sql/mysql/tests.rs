use super::*;

fn sql(text: &str) -> Sql<'_> {
    Sql { text: text.as_bytes(), backslash_escapes: true }
}

#[test]
fn tables_are_found_where_they_stand() {
    for (text, expected) in [
        (
            "SELECT a, EXTRACT(DAY FROM b) FROM t x, `u` JOIN db.v USING (id), w WHERE c IN (1, 2)",
            "t u v w",
        ),
        ("SELECT 'FROM a \\' FROM b' /* FROM c */ FROM t FOR UPDATE NOWAIT # FROM d", "t"),
        (
            "SELECT * FROM (t, u) JOIN (SELECT a, b FROM v) s ON s.order = 1, w ORDER BY a, b",
            "t u v w",
        ),
        ("SELECT * FROM t USE INDEX FOR JOIN (i), u", "t u"),
        ("WITH c AS (SELECT 1 FROM t), d (a) AS (TABLE u) SELECT * FROM c, d", "t u"),
        (
            "INSERT IGNORE INTO t (a, b) VALUES (1, 2), (3, 4) ON DUPLICATE KEY UPDATE a = 1, b = 2",
            "t",
        ),
        ("UPDATE LOW_PRIORITY t, u SET a = 1, b = (SELECT 1 FROM v); DELETE FROM w", "t u v w"),
        ("LOAD DATA LOCAL INFILE 'f' INTO TABLE t; LOCK TABLES u READ, v WRITE", "t u v"),
        ("CREATE INDEX i ON t (a, b); ALTER TABLE u ADD a int, ADD b int", "t u"),
        ("SELECT 1 INTO @a FROM DUAL", ""),
    ] {
        let names: Vec<_> = sql(text).tables().into_iter().map(|it| it.name).collect();
        assert_eq!(names.join(" "), expected, "{text}");
    }
}

#[test]
fn only_session_variables_are_noted() {
    let text = "/*!40101 SET @a = IF(1, x, y), sql_mode = '', @@global.b = 1, @@LOCAL.c = 2, \
                GLOBAL d = 1, e = 2, SESSION f = 3 */";
    let names = Effects::of(sql(text)).changes.into_iter().map(|(_, change)| match change {
        Change::Variable(name) => String::from_utf8(name).unwrap(),
        other => panic!("{other:?}"),
    });
    assert_eq!(Vec::from_iter(names), ["@@session.sql_mode", "@@session.c", "@@session.f", "@a"]);
}

#[test]
fn a_database_is_renamed_but_not_a_table_of_its_name() {
    for (text, expected) in [
        ("SELECT old.f(a), 'old.t' FROM t, `old`.u", "SELECT `new`.f(a), 'old.t' FROM t, `new`.u"),
        ("SELECT old.a, old.old.b FROM old.old", "SELECT old.a, `new`.old.b FROM `new`.old"),
        ("SHOW COLUMNS FROM old FROM old", "SHOW COLUMNS FROM old FROM `new`"),
        ("DO 1; USE old; SHOW TABLES IN old", "DO 1; USE `new`; SHOW TABLES IN `new`"),
    ] {
        assert_eq!(*sql(text).with_database("new", |name| name == b"old"), *expected.as_bytes());
    }
}

proptest::proptest! {
    #[test]
    fn no_text_panics(text in r#"([ '"`@.,;()\\#é]|/\*!?|\*/|-- |SET |PREPARE |FROM |old|get_lock|row_count)*"#) {
        let sql = sql(&text);
        Effects::of(sql);
        sql.tables();
        sql.with_recalled(Recalled { found_rows: 1, row_count: 1 });
        assert_eq!(*sql.with_database("new", |_| false), *text.as_bytes());
    }
}
