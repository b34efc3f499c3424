//! Within one engine, a spec changes some tables and all else still arrives.

use segue_testkit::Engine::{MySql, Postgres, Sqlite};
use segue_testkit::mysql::Flavour;
use segue_testkit::{AnyDatabase, Engine, NEWEST, Server};

use super::{ACCEPT, message, refusal, report, stopping};
use crate::mapping::{SpecFile, engines};
use crate::mysql::between;
use crate::support::Fixture;

const SPEC: &str = "
tables:
  people:
    rename: members
    columns: {age: {rename: years, type: bigint}}
  towns:
    where: id < 9
";

#[test]
fn in_postgres() {
    reshape(
        Postgres,
        "serial",
        "CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.body := upper(NEW.body); RETURN NEW; END';
         CREATE TRIGGER shout BEFORE INSERT ON posts FOR EACH ROW EXECUTE FUNCTION shout()",
    );
}

#[test]
fn pagila_keeps_its_partitions_owners_and_triggers() {
    let fixture = Fixture::on(&Server::shared(NEWEST), &Server::shared(NEWEST));
    let Some(()) = fixture.source.load_pagila() else { return };
    fixture.source.execute("GRANT SELECT ON customer TO PUBLIC");
    let spec =
        SpecFile::new("tables: {customer: {rename: clients, columns: {email: {rename: mail}}}}");
    let found = fixture.once("check", &[&spec.options()[..], &["--json"]].concat()).json();
    let lost = ["FUNCTION public.rewards_report(integer, numeric)", "VIEW public.customer_list"];
    assert_eq!(stopping(&found), lost.map(|object| format!("untranslated:{object}")));

    fixture.once("copy", &[spec.options(), ACCEPT].concat()).ok();
    let facts = "SELECT (SELECT count(*) FROM payment), has_table_privilege('public', c, 'SELECT'),
                        (SELECT count(*) FROM pg_constraint WHERE confrelid = c),
                        (SELECT string_agg(tgname, ',') FROM pg_trigger WHERE tgrelid = c AND NOT tgisinternal)
                 FROM coalesce(to_regclass('clients'), to_regclass('customer')) c";
    assert_eq!(fixture.target.lines(facts), fixture.source.lines(facts));
}

#[test]
fn in_mysql() {
    let trigger =
        "CREATE TRIGGER shout BEFORE INSERT ON posts FOR EACH ROW SET NEW.body = upper(NEW.body)";
    reshape(MySql, "int AUTO_INCREMENT", trigger);
}

#[test]
fn a_changed_table_gets_a_collation_that_mariadb_has() {
    let Some(mariadb) = Flavour::MariaDb.installed() else { return };
    let fixture = between(Flavour::MySql84, mariadb);
    fixture.source.execute(
        "CREATE TABLE t (name varchar(9) COLLATE utf8mb4_0900_as_cs PRIMARY KEY,
           seen timestamp(3) DEFAULT now(3) ON UPDATE now(3), FULLTEXT words (name));
         INSERT INTO t (name) VALUES ('a'), ('A')",
    );
    let spec = SpecFile::new("tables: {t: {columns: {seen: {rename: last_seen}}}}");
    fixture.once("copy", &[&spec.options()[..], &["--accept", "collation"]].concat()).ok();
    fixture.target.execute("INSERT INTO t (name) VALUES ('word')");
    let found =
        "SELECT name FROM t WHERE MATCH (name) AGAINST ('word') AND last_seen > '2026-01-01'";
    assert_eq!(fixture.target.lines(found), ["word"]);
}

#[test]
fn in_sqlite() {
    let body = "BEGIN UPDATE posts SET body = upper(body) WHERE id = NEW.id; END";
    reshape(Sqlite, "integer", &format!("CREATE TRIGGER shout AFTER INSERT ON posts {body}"));
}

fn reshape(engine: Engine, numbered: &str, trigger: &str) {
    let fixture = engines(engine, engine);
    let (source, target) = (&fixture.source, &fixture.target);
    source.execute(&format!(
        "CREATE TABLE towns (id int PRIMARY KEY);
         CREATE TABLE people (id {numbered} PRIMARY KEY, name varchar(9) NOT NULL DEFAULT 'nobody' UNIQUE,
           age smallint CHECK (age % 2 = 0), town int,
           CONSTRAINT people_town_fkey FOREIGN KEY (town) REFERENCES towns (id));
         CREATE TABLE posts (id {numbered} PRIMARY KEY, author int, body varchar(9),
           FOREIGN KEY (author) REFERENCES people (id));
         CREATE INDEX by_age ON people (age);
         CREATE VIEW ages AS SELECT age FROM people;
         CREATE VIEW bodies AS SELECT body FROM posts;
         INSERT INTO towns VALUES (1), (9); INSERT INTO people (name, age, town) VALUES ('Ann', 30, 9);
         INSERT INTO posts (author, body) VALUES (1, 'first'); {trigger}"
    ));
    let spec = SpecFile::new(SPEC);
    let schema = if engine == Postgres { "public." } else { "" };
    let found = report(&fixture, &spec.options());
    let key = format!("untranslated:FOREIGN KEY {schema}people.people_town_fkey");
    assert_eq!(stopping(&found), [key.clone(), format!("untranslated:VIEW {schema}ages")]);
    assert!(message(&found, &key).contains("leaves out rows"));

    fixture.once("copy", &[spec.options(), ACCEPT].concat()).ok();
    target.execute("INSERT INTO members (years) VALUES (100000); INSERT INTO posts (author, body) VALUES (2, 'second')");
    assert_eq!(
        target.lines("SELECT id, name, years FROM members ORDER BY id"),
        ["1|Ann|30", "2|nobody|100000"]
    );
    assert_eq!(
        target.lines("SELECT lower(body), body FROM bodies ORDER BY 1"),
        ["first|first", "second|SECOND"]
    );
    let enforce = if engine == Sqlite { "PRAGMA foreign_keys = ON;" } else { "" };
    for change in [
        "UPDATE members SET years = 1",
        "UPDATE members SET name = 'Ann'",
        "UPDATE posts SET author = 5",
    ] {
        refusal(target, &format!("{enforce} {change}"));
    }
}
