use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn sql(text: &str) -> Sql<'_> {
    Sql { text: text.as_bytes(), backslash_escapes: false }
}

fn names(relations: &Relations) -> String {
    let spell = |it: &Reference| it.schema.iter().fold(it.name.clone(), |n, s| format!("{s}.{n}"));
    Vec::from_iter(relations.references.iter().map(spell)).join(" ")
}

#[test]
fn relations_are_found_where_only_they_can_stand() {
    for (text, expected) in [
        (
            "SELECT a, b FROM t, s.U x JOIN \"V\" USING (a, b) WHERE c IN (SELECT 1 FROM w)",
            "t s.u V w",
        ),
        ("SELECT extract(day FROM d), a IS DISTINCT FROM b FROM t ORDER BY a, b", "t"),
        ("SELECT 'FROM a', $x$ FROM b $x$, E'\\' FROM c' /* FROM /* d */ e */ -- FROM f", ""),
        ("SELECT * FROM (t JOIN u ON true), LATERAL unnest(x), ONLY v FOR UPDATE OF t", "t u v"),
        ("SELECT * FROM t JOIN u ON t.a = u.a, v", "t u v"),
        ("WITH t AS (SELECT FROM t), u AS (TABLE t) SELECT FROM t, u, v", "t v"),
        ("WITH RECURSIVE t AS (SELECT FROM u UNION SELECT FROM t) TABLE t", "u"),
        ("WITH t AS (DELETE FROM u RETURNING *) INSERT INTO t SELECT FROM t", "u t"),
        (
            "INSERT INTO t (a, b) VALUES (1, 2), (3, 4) ON CONFLICT (a) DO UPDATE SET b = 1, c = 2",
            "t",
        ),
        ("UPDATE t SET a = 1, b = 2 FROM u, v WHERE true RETURNING a, b", "t u v"),
        ("INSERT INTO t VALUES (1), (2), (nextval('q')), ('r'::regclass), ((TABLE u))", "t q r u"),
        ("SELECT FROM (TABLE t), (u JOIN v ON true); DROP INDEX IF EXISTS i, j", "t u v i j"),
        ("DELETE FROM ONLY t USING u, v WHERE true", "t u v"),
        ("MERGE INTO t USING u ON true WHEN MATCHED THEN UPDATE SET a = 1, b = 2", "t u"),
        ("TRUNCATE TABLE t, u; LOCK v IN SHARE MODE; COPY w (a, b) FROM STDIN", "t u v w"),
        ("EXPLAIN (ANALYZE) UPDATE t SET a = nextval('s.\"Q\"')", "t s.Q"),
        (
            "CREATE INDEX i ON t (a); ALTER TABLE IF EXISTS u ADD FOREIGN KEY (a) REFERENCES v",
            "t u v",
        ),
        ("DO $$ DECLARE n int; BEGIN SELECT 1 INTO n FROM t; UPDATE u SET a = n; END $$", "t u"),
    ] {
        assert_eq!(names(&Relations::of(sql(text))), expected, "{text}");
    }
}

#[test]
fn a_long_statement_is_read_unless_its_length_lies_outside_its_rows() {
    let rows =
        Relations::of(sql(&format!("INSERT INTO t VALUES {} (1)", "(1, 'a'),".repeat(300_000))));
    assert_eq!((names(&rows).as_str(), rows.is_opaque), ("t", false));
    assert!(Relations::of(sql(&format!("SELECT {} 1", "1 +".repeat(600_000)))).is_opaque);
}

#[test]
fn a_sequence_is_named_by_a_literal_or_a_parameter_or_else_unknown() {
    let relations = Relations::of(sql("SELECT setval(pg_get_serial_sequence($2, $1), 1)"));
    let bound = relations.bound(|index| Some(["id", "s.t"][index].as_bytes()));
    assert_eq!((names(&bound).as_str(), bound.is_opaque), ("s.t s.t", false));
    assert!(relations.bound(|_| Some(b"16384")).is_opaque);
    for call in ["nextval(name)", "nextval('q_' || 1)", "currval(format('%I', $1))"] {
        assert!(Relations::of(sql(&format!("SELECT {call}"))).is_opaque, "{call}");
    }
}

#[test]
fn a_routine_names_its_tables_in_either_form() {
    let mut relations = Relations::default();
    relations.add_routine(&Routine::of(sql(
        "CREATE FUNCTION f(a int) SET search_path TO 's', 'public'\nAS $f$ TABLE t $f$",
    )));
    relations.add_routine(&Routine::of(sql(
        "CREATE FUNCTION f(int) BEGIN ATOMIC DELETE FROM u WHERE a = $1; END",
    )));
    assert_eq!(names(&relations), "t u");
    assert_eq!(relations.references[0].path, Path::Given(["s".into(), "public".into()].into()));
}

#[test]
fn settings_are_named_however_they_are_set() {
    for (text, name, is_kept) in [
        ("SET SESSION App.Tenant TO 1", "app.tenant", true),
        ("set local work_mem = '1MB'", "work_mem", false),
        ("SELECT pg_catalog.set_config('a.b'::text, f(1, 2), false)", "a.b", true),
        ("SELECT set_config('a.b', '', true)", "a.b", false),
        ("DO $$ BEGIN EXECUTE format('SET ROLE %I', r); END $$", "role", true),
        ("DO $$ BEGIN EXECUTE 'SET a.b = 1'; END $$", "a.b", true),
    ] {
        let effects = Effects::of(sql(text));
        assert_eq!(
            (effects.settings.last().map(String::as_str), effects.keeps_settings),
            (Some(name), is_kept),
            "{text}"
        );
    }
    assert_eq!(Effects::of(sql("UPDATE t SET a = 'SET b = 1'")), Effects::default());
}

#[test]
fn a_masked_statement_has_no_literal() {
    let text = "SELECT 'secret', $$x$$ /* y */ FROM t WHERE a IN (1, 2.5, 3) AND b = $1";
    assert_eq!(mask(sql(text)), "SELECT ? FROM t WHERE a IN (?) AND b = $1");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(3000) })]

    #[test]
    fn any_text_is_read_within_its_bounds(
        pieces in prop::collection::vec(prop::sample::select(vec![
            "(", ")", ",", ";", ".", "'", "\"", "$$", "$1", "$", "\\", "/*", "*/", "--", "\n", "::", "é",
            "E'", "with ", "recursive ", "t ", "as ", "select ", "from ", "set ", "do ", "prepare ",
            "set_config", "search_path ", "execute ", "pg_type ", "oid ", "regtype", "vacuum ", "1",
        ]), 0..24),
        backslash_escapes: bool,
    ) {
        let text = pieces.concat();
        let sql = Sql { text: text.as_bytes(), backslash_escapes };
        Relations::of(sql).add_routine(&Routine::of(sql));
        prop_assert!(mask(sql).len() <= 2 * text.len());
        let prepared = Effects::of(sql).changes.into_iter().filter_map(|change| match change {
            Change::Prepare { text, .. } => Some(text),
            _ => None,
        });
        for range in prepared.chain(TypeArguments::of(sql).literals) {
            prop_assert!(sql.text.get(range).is_some());
        }
    }
}
