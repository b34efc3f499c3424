//! What each kind of message does to a table.

use segue_testkit::Engine;
use segue_testkit::kafka::Message;
use serde_json::{Value, json};

use super::{ENGINES, Subscriber, change, keyless, tombstone, within};

const UNAVAILABLE: &str = "__debezium_unavailable_value";

fn item(operation: &str, lsn: u64, id: i32, n: i32, body: &str) -> Message {
    change(operation, lsn, json!({"id": id, "n": n, "body": body}))
}

#[test]
fn rows_follow_their_messages_however_often_those_come() {
    for engine in ENGINES {
        let feed = Subscriber::new(engine);
        feed.create("items", 1);
        feed.create("log", 1);
        feed.send("items", (1..=5).map(|id| item("r", 1, id, 0, &format!("body {id}"))));
        let entry = |operation, lsn, before: Option<i32>, after: Option<i32>| {
            let row = |n: Option<i32>| n.map_or(Value::Null, |n| json!({"n": n}));
            keyless(operation, lsn, row(before), row(after))
        };
        feed.send("log", [entry("r", 1, None, Some(1)), entry("r", 1, None, Some(1))]);
        let mut worker = feed.stream(&[]);

        let old_key = ("__debezium.oldkey".to_owned(), tombstone(3).key.unwrap());
        let items = [
            item("u", 2, 1, 1, UNAVAILABLE),
            item("u", 3, 2, 1, UNAVAILABLE),
            item("d", 4, 2, 0, ""),
            tombstone(2),
            item("d", 5, 3, 0, ""),
            tombstone(3),
            Message { headers: vec![old_key], ..item("c", 5, 30, 3, UNAVAILABLE) },
            tombstone(4),
            item("c", 6, 5, 5, "anew"),
            item("u", 7, 6, 6, "never seen"),
        ];
        let log = [
            entry("c", 2, None, Some(2)),
            entry("u", 3, Some(1), Some(3)),
            entry("c", 4, None, Some(4)),
            entry("c", 4, None, Some(4)),
            entry("d", 5, Some(2), None),
        ];
        worker.terminate();
        for _ in 0..2 {
            feed.send("items", items.clone());
            feed.send("log", log.clone());
            worker = feed.stream(&[]);
            let rows = feed.target.lines("SELECT id, n, body FROM items ORDER BY id");
            assert_eq!(rows, ["1|1|body 1", "5|5|anew", "6|6|never seen", "30|3|body 3"]);
            assert_eq!(feed.target.lines("SELECT n FROM log ORDER BY n"), ["1", "3", "4", "4"]);
            worker.terminate();
        }
        feed.run("abort", &["--yes"]).ok();
        assert_eq!((feed.target.tables(), feed.target.leftovers()), (vec![], vec![]));
    }
}

#[test]
fn partitions_may_be_read_in_any_order() {
    let feed = Subscriber::new(Engine::Postgres);
    feed.target.execute(
        "CREATE TABLE items (id int PRIMARY KEY, n int UNIQUE, body text, own text DEFAULT 'new');
         INSERT INTO items VALUES (1, 1, '', 'kept'), (2, 2, '', 'kept')",
    );
    feed.create("items", 3);
    let rows = || feed.target.lines("SELECT id, n, own FROM items ORDER BY id");
    feed.send("items", [within(0, item("u", 2, 1, 2, ""))]);
    let folder = segue_testkit::temp_folder();
    let release = folder.path().join("release");
    let hold = format!("subscribe.rest.before=hold:{}", release.display());
    let mut worker = feed.start_move(&[], &[("SEGUE_FAILPOINT", &hold)]);
    worker.wait_for_log("subscribe.rest.before reached");
    feed.send("items", [within(1, item("u", 1, 2, 3, ""))]);
    std::fs::write(release, "").unwrap();
    feed.wait_on(&mut worker);
    assert_eq!(rows(), ["1|2|kept", "2|3|kept"]);

    // One partition is past the truncation before it is seen, and another reaches it only later.
    feed.send("items", [within(1, item("c", 11, 4, 4, ""))]);
    feed.wait_on(&mut worker);
    feed.send("items", [within(0, keyless("t", 10, Value::Null, Value::Null))]);
    feed.wait_on(&mut worker);
    feed.send("items", [item("c", 9, 5, 5, ""), item("c", 12, 6, 6, "")].map(|it| within(2, it)));
    feed.wait_on(&mut worker);
    assert_eq!(rows(), ["4|4|new", "6|6|new"]);
}

#[test]
fn what_cannot_be_applied_stops_the_workflow_where_it_is() {
    let feed = Subscriber::new(Engine::Postgres);
    feed.target.execute("CREATE TABLE items (id int PRIMARY KEY, n smallint)");
    feed.create("items", 1);
    let messages = [
        change("c", 1, json!({"id": 1, "n": 1})),
        change("c", 2, json!({"id": 2, "n": 70_000})),
        item("c", 3, 3, 3, "later"),
        Message::new(Some(r#"{"id":4}"#), Some(r#"{"op":"c","aft"#)),
        item("c", 5, 5, 5, "last"),
    ];
    feed.send("items", messages);
    let topic = feed.topic("items");
    let stops_at = |offset: u64| {
        let output = feed.refusal().says(&format!("topic {topic}, partition 0, offset {offset}"));
        assert_eq!(feed.show()["lag"]["count"], 5 - offset);
        output
    };
    stops_at(1).says("key id=2").says("column n=70000 is not a whole number");
    feed.target.execute("ALTER TABLE items ALTER n TYPE int");
    stops_at(2).says("has no column body").says("add it as text");
    feed.target.execute("ALTER TABLE items ADD body text");
    let choice = format!("message:{topic}:0:3");
    stops_at(3).says(&choice);
    let _worker = feed.stream(&["--accept", &choice]);
    let rows = feed.target.lines("SELECT id, n, body FROM items ORDER BY id");
    assert_eq!(rows, ["1|1|NULL", "2|70000|NULL", "3|3|later", "5|5|last"]);
    feed.run("verify", &[]).exits(1).says("cannot compare");
}

#[test]
fn without_a_schema_the_table_says_how_values_are_read() {
    let feed = Subscriber::new(Engine::Postgres);
    feed.create("items", 1);
    let message = |id: i32, at: i64| {
        let row = json!({"id": id, "price": "/0Oesg==", "day": 19782, "at": at, "bytes": "AP8=", "tags": ["a b"]});
        let value = json!({"op": "c", "after": row}).to_string();
        Message::new(Some(&json!({"id": id}).to_string()), Some(&value))
    };
    feed.send("items", [message(1, 1_709_210_096_789_012), message(2, 1_709_210_096_789)]);
    feed.refusal().says("there is no table public.items");
    feed.target.execute(
        "CREATE TABLE items (id int PRIMARY KEY, price numeric(12,3), day date, at timestamp,
                             bytes bytea, tags text[])",
    );
    feed.refusal().says("offset 1").says("column at=1709210096789 could mean more than one value");
    let expected = r#"1|-12345.678|2024-02-29|2024-02-29 12:34:56.789012|\x00ff|{"a b"}"#;
    assert_eq!(feed.target.lines("SELECT * FROM items"), [expected]);
}

#[test]
fn documents_of_the_mongodb_connector_become_rows() {
    let feed = Subscriber::new(Engine::Postgres);
    feed.create("people", 1);
    let message = |operation: &str, id: &str, document: Option<&str>| {
        let source = json!({"connector": "mongodb", "collection": "people"});
        let value = json!({"op": operation, "after": document, "source": source}).to_string();
        Message::new(Some(&json!({"id": id}).to_string()), Some(&value))
    };
    let object_id = r#"{"$oid": "65f1a2b3c4d5e6f708091a2b"}"#;
    let messages = [
        message("r", object_id, Some(r#"{"n": {"$numberLong": "9007199254740993"}}"#)),
        message("c", r#""ada""#, Some(r#"{"n": 1}"#)),
        message("u", r#""ada""#, Some(r#"{"n": 2}"#)),
        message("c", "5", Some("{}")),
        message("u", "5", None),
        Message { value: None, ..message("d", "5", None) },
    ];
    feed.send("people", messages);
    feed.once("copy", &[]).ok();
    let first = r#"65f1a2b3c4d5e6f708091a2b|{"n":{"$numberLong":"9007199254740993"}}"#;
    assert_eq!(feed.target.lines("SELECT * FROM people ORDER BY 1"), [first, r#"ada|{"n":2}"#]);
}
