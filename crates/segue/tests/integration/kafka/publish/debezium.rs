//! Segue and real Debezium publish the same rows and changes.

use segue_testkit::debezium::Debezium;
use segue_testkit::kafka::Message;
use segue_testkit::mysql::{self, Flavour};
use segue_testkit::{AnyDatabase, NEWEST, Server, eventually};
use serde_json::{Value, json};

use super::Publisher;

const CHANGES: &str = "
    UPDATE kinds SET small = 4 WHERE id = 20; UPDATE kinds SET id = 29 WHERE id = 21;
    DELETE FROM kinds WHERE id = 29; DELETE FROM odd_key;
    UPDATE keyless SET b = 'y' WHERE a = 20; DELETE FROM keyless WHERE a = 20; TRUNCATE keyless;
    CREATE TEMPORARY TABLE unrelated (a int); INSERT INTO last VALUES (1)";

#[test]
fn postgres_messages_are_those_of_debezium() {
    let source = Server::shared(NEWEST).database();
    source.execute(include_str!("postgres.sql"));
    let publisher = Publisher::new(source.url(), "public", "partitions=12");
    let theirs = publisher.broker.unused_name();
    let peer = Debezium::postgres(&source, &publisher.broker, &theirs);
    let changes = "
        INSERT INTO toasted VALUES (1, 1, repeat('x', 3000), repeat('y', 3000)::bytea);
        UPDATE toasted SET n = 2; DELETE FROM toasted;
        UPDATE \"Whole row é\" SET v = 2; DELETE FROM \"Whole row é\"; CALL fill(20)";
    let tables = ["kinds", "odd_key", "keyless", "toasted", "Whole_row__"];
    compare(&publisher, &source, (peer, &theirs), changes, &tables);
    source.execute(&format!("SELECT pg_drop_replication_slot('{theirs}')"));
}

#[test]
fn mysql_messages_are_those_of_debezium() {
    let source = mysql::Server::shared(Flavour::MySql84).database();
    source.execute(include_str!("mysql.sql"));
    let publisher = Publisher::new(source.url(), source.name(), "partitions=12");
    let theirs = publisher.broker.unused_name();
    let peer = Debezium::mysql(&source, &publisher.broker, &theirs);
    compare(
        &publisher,
        &source,
        (peer, &theirs),
        "CALL fill(20)",
        &["kinds", "odd_key", "keyless"],
    );
}

/// Both use the prefix of `publisher` in their messages, so that keys can be the same.
fn compare(
    publisher: &Publisher,
    source: &dyn AnyDatabase,
    (peer, theirs): (Debezium, &str),
    changes: &str,
    tables: &[&str],
) {
    let mut peer = (peer.set("topic.prefix", &publisher.prefix).set("partitions", "12"))
        .set("skipped.operations", "none")
        .set("transforms", "apart")
        .set("transforms.apart.type", "org.apache.kafka.connect.transforms.RegexRouter")
        .set("transforms.apart.regex", "(.*)")
        .set("transforms.apart.replacement", &format!("{theirs}.$1"));
    let read = |table| publisher.broker.messages(&format!("{theirs}.{}", publisher.topic(table)));
    let mut worker = publisher.stream(&[]);
    peer.start();
    source.execute(changes);
    source.execute(CHANGES);
    publisher.wait_on(&mut worker);
    eventually("Debezium has sent the last change", || !read("last").is_empty());
    peer.stop();
    for table in tables {
        let [ours, theirs] = [publisher.messages(table), read(table)].map(comparable);
        assert!(ours.len() > 2);
        for (ours, theirs) in ours.iter().zip(&theirs) {
            assert_same(ours, theirs, table);
        }
        assert_eq!(ours.len(), theirs.len(), "in {table}");
    }
    publisher.run("abort", &["--yes"]).ok();
}

/// Without what tells one run from another. Debezium scatters messages that have no key.
fn comparable(messages: Vec<Message>) -> Vec<Value> {
    let describe = |message: &Message| {
        let (mut value, text) = (message.json_value(), |it: &[u8]| json!(str::from_utf8(it).ok()));
        if let Some(payload) = value.get_mut("payload") {
            let source = payload["source"].as_object_mut().unwrap();
            source["snapshot"] = (source["snapshot"] != "false").into();
            let lasting = ["connector", "name", "db", "schema", "table", "snapshot"];
            source
                .iter_mut()
                .filter(|it| !lasting.contains(&&**it.0))
                .for_each(|it| _ = it.1.take());
            for name in ["ts_ms", "ts_us", "ts_ns"] {
                assert!(payload[name].take().is_i64());
            }
        }
        let headers = message.headers.iter().filter(|(name, _)| name.ends_with("key"));
        json!({
            "partition": message.key.as_ref().and(message.partition),
            "key": message.key.as_deref().map(text),
            "headers": Vec::from_iter(headers.map(|(name, value)| json!([name, text(value)]))),
            "value": value,
        })
    };
    let meaningful = messages.iter().filter(|it| it.key.is_some() || it.value.is_some());
    let mut described: Vec<_> = meaningful.map(describe).collect();
    if messages.iter().all(|message| message.key.is_none()) {
        described.sort_by_key(|it| it["value"]["payload"].to_string());
        described.dedup();
    }
    // Rows that were there already come in no particular order.
    described.sort_by_key(|it| it["key"].to_string());
    described
}

fn assert_same(ours: &Value, theirs: &Value, path: &str) {
    match (ours, theirs) {
        (Value::Object(ours), Value::Object(theirs)) if ours.keys().eq(theirs.keys()) => {
            ours.iter()
                .for_each(|(name, it)| assert_same(it, &theirs[name], &format!("{path}.{name}")));
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            ours.iter().zip(theirs).for_each(|(ours, theirs)| assert_same(ours, theirs, path));
        }
        _ => assert!(ours == theirs, "{path} is {ours}, and Debezium's is {theirs}"),
    }
}
