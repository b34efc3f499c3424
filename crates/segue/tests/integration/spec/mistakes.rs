//! A spec that is wrong is refused before anything is written.

use segue_testkit::AnyDatabase;
use segue_testkit::Engine::{MySql, Postgres, Sqlite};

use crate::mapping::{SpecFile, engines};

const TABLE: &str =
    "CREATE TABLE t (id integer PRIMARY KEY, n integer); INSERT INTO t VALUES (1, 2), (2, 3)";

#[test]
fn sql_that_depends_on_more_than_the_row_is_refused() {
    for (engine, unsteady) in [
        (Postgres, &["random()", "now()", "'now'::date", "generate_series(1, n)", "max(n)"][..]),
        (MySql, &["rand()", "now()", "uuid()", "max(n)"]),
        (Sqlite, &["random()", "date('now')", "max(n)"]),
    ] {
        let fixture = engines(engine, engine);
        fixture.source.execute(TABLE);
        for sql in unsteady {
            let spec = SpecFile::new(format!("tables:\n  t:\n    select: id, {sql} AS n"));
            fixture.once("copy", &spec.options()).exits(1).says("in the spec, table");
        }
        let spec = SpecFile::new(format!("tables:\n  t:\n    where: n > {}", unsteady[0]));
        fixture.start_move(&spec.options(), &[]).wait().exits(1).says("in the spec, table");
        assert_eq!([fixture.target.tables(), fixture.source.leftovers()].concat(), [""; 0]);
    }
}

#[test]
fn each_mistake_is_named() {
    let fixture = engines(Sqlite, Sqlite);
    fixture.source.execute(TABLE);
    for (spec, code, says) in [
        ("tables: {t: {filter: n > 1}}", 2, "where"),
        ("zero_dates: null-them", 2, "set-null"),
        ("tables:\n  t: {where: n > 1}\n  t: {rename: u}", 2, "line 3"),
        ("tables: {t: {where: ' '}}", 2, "empty"),
        ("tables:\n  t:\n    where:\n", 2, "empty"),
        ("# nothing\n", 2, "empty"),
        ("tables: {t: {where: n IN (SELECT 1)}}", 2, "a query"),
        ("tables: {t: {where: 1) OR (1}}", 2, "parentheses"),
        ("tables: {t: {select: 'id, n + 1'}}", 2, "AS name"),
        ("tables: {T: {where: n > 1}}", 1, "did you mean t?"),
        ("tables: {t: {select: n}}", 1, "identifies a row"),
        ("tables: {t: {select: 'id, m'}}", 1, "no column m"),
        ("tables: {t: {columns: {m: {rename: k}}}}", 1, "no column m"),
        ("tables: {t: {columns: {id: {unfit: set-null}}}}", 1, "cannot be set to NULL"),
        ("tables: {t: {columns: {n: {rename: id}}}}", 1, "two columns"),
    ] {
        fixture.once("copy", &SpecFile::new(spec).options()).exits(code).says(says);
    }
    fixture.once("copy", &["-f", "missing.yaml"]).exits(2).says("missing.yaml");
    fixture.once("copy", &["-f", "/dev/zero"]).exits(2).says("larger than");
    assert_eq!(fixture.target.tables(), [""; 0]);
}

#[test]
fn a_spec_means_the_same_however_an_editor_saved_it() {
    let text = "\u{feff}# only some\r\ntables:\r\n  t:\r\n    where: |\r\n      n > 2\r\n    rename: é  \r\n\r\n";
    let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [text.as_bytes(), &wide] {
        let fixture = engines(Sqlite, Sqlite);
        fixture.source.execute(TABLE);
        fixture.once("copy", &SpecFile::new(content).options()).ok();
        assert_eq!(fixture.target.lines("SELECT * FROM é"), ["2|3"]);
    }
}
