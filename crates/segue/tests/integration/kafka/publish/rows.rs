//! Every engine's rows, through changes of the schema to the end of the workflow.

use segue_testkit::kafka::Message;
use segue_testkit::mongo::bson::{doc, oid::ObjectId};
use segue_testkit::mysql::{self, Flavour};
use segue_testkit::{AnyDatabase, NEWEST, Server, VERSIONS, mongo, sqlite, temp_folder};
use serde_json::{Value, json};

use super::{Publisher, payload};
use crate::support::Fixture;

#[test]
fn postgres_is_followed() {
    follow(&Server::shared(VERSIONS[0]).database(), "public");
}

#[test]
fn mariadb_is_followed() {
    let Some(flavour) = Flavour::MariaDb.installed() else { return };
    let source = mysql::Server::shared(flavour).database();
    follow(&source, source.name());
}

#[test]
fn sqlite_is_followed() {
    follow(&sqlite::Database::create(), "main");
}

fn follow(source: &dyn AnyDatabase, schema: &str) {
    source.execute(
        "CREATE TABLE t (id int PRIMARY KEY, note varchar(9)); CREATE TABLE bag (a int, b text);
         CREATE TABLE private (id int PRIMARY KEY);
         INSERT INTO t VALUES (1, 'a'), (2, 'b'); INSERT INTO bag VALUES (1, 'x'), (1, 'x'), (2, 'y')",
    );
    let publisher = Publisher::new(source.url(), schema, "");
    publisher.broker.create_topic(&publisher.topic("t"), 1, &[("cleanup.policy", "compact")]);
    let mut worker = publisher.stream(&["--exclude-tables=private"]);
    source.execute(
        "INSERT INTO t VALUES (3, NULL); UPDATE t SET note = 'c' WHERE id = 3;
         DELETE FROM t WHERE id = 1; UPDATE t SET id = 4 WHERE id = 2;
         UPDATE bag SET b = 'z' WHERE a = 2",
    );
    publisher.wait_on(&mut worker);
    assert_eq!(publisher.operations("t"), "rrcud-d-c");
    publisher.assert_holds(source, "t", &["id", "note"]);
    publisher.assert_holds(source, "bag", &["a", "b"]);

    source.execute(
        "DELETE FROM t WHERE id = 3; ALTER TABLE t ADD COLUMN added int DEFAULT 7;
         INSERT INTO t VALUES (5, 'e', 8); CREATE TABLE late (id int PRIMARY KEY);
         INSERT INTO late VALUES (1)",
    );
    publisher.wait_on(&mut worker);
    publisher.assert_holds(source, "t", &["id", "note", "added"]);
    publisher.assert_holds(source, "late", &["id"]);
    assert_eq!(publisher.operations("bag").matches('r').count(), 3);

    let key = publisher.messages("t").pop().unwrap().key;
    publisher.broker.produce(&publisher.topic("t"), [Message { key, ..Message::default() }]);
    publisher.run("verify", &[]).exits(3).says(r#"{"id":"#);
    publisher.run("verify", &["--repair"]).ok();
    publisher.assert_holds(source, "t", &["id", "note", "added"]);

    assert_eq!(publisher.operations("t").matches('t').count(), 2);

    publisher.run("complete", &[]).ok();
    worker.wait().ok();
    assert_eq!(source.leftovers(), [""; 0]);
    let mut topics = publisher.broker.topics();
    let progress = format!("_segue.{}.", publisher.name);
    topics.retain(|it| it.starts_with(&publisher.prefix) || it.starts_with(&progress));
    assert_eq!(topics, ["bag", "late", "t"].map(|table| publisher.topic(table)));
}

#[test]
fn topics_carry_a_table_to_another_database() {
    let (source, target) = (Server::shared(NEWEST).database(), Server::shared(NEWEST).database());
    source.execute(
        "CREATE TABLE t (id int PRIMARY KEY, total numeric(9, 2), at timestamptz, raw bytea);
         INSERT INTO t SELECT n, n / 3.0, now(), 'ab' FROM generate_series(1, 20) n",
    );
    let publisher = Publisher::new(source.url(), "public", "partitions=3");
    let mut worker = publisher.stream(&[]);
    source.execute(
        "TRUNCATE t; INSERT INTO t SELECT n, -n / 7.0, now(), 'cd' FROM generate_series(15, 30) n;
         UPDATE t SET id = 99 WHERE id = 15; DELETE FROM t WHERE id = 16",
    );
    publisher.wait_on(&mut worker);
    let from = publisher.broker.url(&publisher.prefix);
    Fixture::with_urls((), (), from, target.url()).once("copy", &[]).ok();
    let rows = "SELECT * FROM t ORDER BY id";
    assert_eq!(target.lines(rows), source.lines(rows));
    publisher.run("abort", &["--yes"]).ok();
}

#[test]
fn rows_without_a_key_are_not_doubled_by_a_later_workflow() {
    let (source, target) = (Server::shared(NEWEST).database(), Server::shared(NEWEST).database());
    source.execute(
        "CREATE TABLE bag (n int); INSERT INTO bag VALUES (1), (1), (2);
         CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)",
    );
    let publisher = Publisher::new(source.url(), "public", "partitions=2");
    let from = publisher.broker.url(&publisher.prefix);
    let subscriber = Fixture::with_urls((), (), from, target.url());
    let assert_once = || {
        publisher.assert_holds(&source, "bag", &["n"]);
        subscriber.once("copy", &[]).ok();
        assert_eq!(target.lines("SELECT n FROM bag ORDER BY n"), ["1", "1", "2"]);
    };
    publisher.once("copy", &[]).ok();
    assert_once();
    subscriber.once("copy", &[]).exits(1).says("public.bag has rows and no key");
    target.execute("DELETE FROM bag");
    publisher.once("copy", &[]).ok();
    assert_once();
    target.execute("DELETE FROM bag");
    let mut worker = publisher.stream(&[]);
    worker.wait_for_log(&format!("{} has messages", publisher.topic("t")));
    assert_once();
    publisher.run("abort", &["--yes"]).ok();
}

#[test]
fn documents_are_strings_of_extended_json() {
    let source = mongo::Server::shared(mongo::NEWEST).database();
    let id = ObjectId::from_bytes([171; 12]);
    source.insert("c", [doc! { "_id": id, "n": 1 }]);
    let publisher = Publisher::new(source.url(), source.name(), "");
    let mut worker = publisher.stream(&[]);
    source.collection("c").update_one(doc! {}, doc! { "$inc": { "n": 1 } }).run().unwrap();
    publisher.wait_on(&mut worker);
    source.collection("c").delete_one(doc! {}).run().unwrap();
    source.insert("c", [doc! { "_id": "a" }, doc! { "_id": 5 }]);
    publisher.wait_on(&mut worker);

    assert_eq!(publisher.operations("c"), "rud-cc");
    let messages = publisher.messages("c");
    let keys: Vec<_> =
        messages[3..].iter().map(|it| it.json_key()["payload"]["id"].take()).collect();
    assert_eq!(keys, [&format!(r#"{{"$oid": "{id}"}}"#), r#""a""#, "5"]);
    let after = |place: usize| {
        serde_json::from_str::<Value>(payload(&messages[place])["after"].as_str().unwrap()).unwrap()
    };
    assert_eq!(after(1), json!({ "_id": { "$oid": id.to_hex() }, "n": 2 }));
    assert_eq!(after(4), json!({ "_id": "a" }));
    publisher.verify();
    publisher.run("abort", &["--yes"]).ok();
    assert_eq!(source.leftovers(), [""; 0]);
}

#[test]
fn copy_sends_one_snapshot_once_the_check_passes() {
    let (source, folder) = (Server::shared(NEWEST).database(), temp_folder());
    source.execute(
        r#"CREATE TABLE a_b (id int PRIMARY KEY, total numeric); CREATE TABLE "a b" (id int);
           INSERT INTO a_b VALUES (1, 'NaN'), (2, 1.50)"#,
    );
    let publisher = Publisher::new(source.url(), "public", "");
    publisher.once("check", &[]).exits(1).says("would share topic");
    let with_spec = |text: &str| {
        let spec = folder.path().join("spec.yaml");
        std::fs::write(&spec, text).unwrap();
        publisher.once("copy", &["--tables=a_b", "-f", spec.to_str().unwrap()])
    };
    with_spec("tables: {a_b: {rename: c}}").exits(2).says("cannot rename, filter or reshape");
    with_spec("tables: {a_b: {columns: {total: {type: string}}}}").ok();
    assert_eq!(publisher.folded("a_b", &["id", "total"]), ["1|NaN", "2|1.50"]);
    assert_eq!(source.leftovers(), [""; 0]);
}
