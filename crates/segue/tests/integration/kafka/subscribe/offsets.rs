//! Which messages are read: through crashes, new topics and partitions, and what the broker drops.

use segue_testkit::kafka::Message;
use segue_testkit::{Engine, eventually};
use serde_json::{Value, json};

use super::{ENGINES, Subscriber, change, keyless, tombstone, within};

fn row(id: i32) -> Message {
    change("c", id as u64, json!({"id": id}))
}

/// Only a table without a key shows a message that is applied twice.
#[test]
fn each_message_takes_effect_once_through_crashes() {
    for engine in ENGINES {
        let feed = Subscriber::new(engine);
        feed.create("log", 1);
        let failpoints = ["table.before", "batch.before", "batch.after"];
        for (failpoint, round) in failpoints.into_iter().zip(0..) {
            let entry = |n| keyless("r", 1, Value::Null, json!({"n": n}));
            feed.send("log", (round * 100..(round + 1) * 100).map(entry));
            let rule = format!("subscribe.{failpoint}=kill");
            feed.start_move(&[], &[("SEGUE_FAILPOINT", &rule)]).wait().exits(137);
        }
        let _worker = feed.stream(&[]);
        assert_eq!(feed.target.lines("SELECT count(*), count(DISTINCT n) FROM log"), ["300|300"]);
    }
}

#[test]
fn new_topics_and_partitions_are_picked_up_and_notes_are_left_out() {
    let feed = Subscriber::new(Engine::Sqlite);
    feed.once("copy", &[]).exits(1).says("no topic has the name or prefix");
    let mut worker = feed.stream(&[]);
    for (suffix, value) in [
        ("", r#"{"source":{},"ddl":"CREATE TABLE t (id int)"}"#),
        (".transaction", r#"{"status":"END","id":"1","event_count":1,"data_collections":[]}"#),
        ("_other.public.t", r#"{"op":"c","after":{"id":1}}"#),
    ] {
        let topic = format!("{}{suffix}", feed.prefix);
        feed.broker.create_topic(&topic, 1, &[]);
        feed.broker.produce(&topic, [Message::new(None, Some(value))]);
    }
    feed.create("items", 1);
    feed.send("items", [row(1)]);
    feed.wait_on(&mut worker);
    feed.broker.add_partitions(&feed.topic("items"), 2);
    feed.send("items", [within(1, row(2))]);
    feed.wait_on(&mut worker);
    assert_eq!(feed.target.tables(), ["items"]);
    assert_eq!(feed.target.lines("SELECT id FROM items ORDER BY id"), ["1", "2"]);
    assert_eq!(feed.show()["lag"], json!({"count": 0, "unit": "message"}));
    feed.complete();
    assert_eq!((feed.target.tables().len(), feed.target.leftovers()), (1, vec![]));
}

#[test]
fn tombstones_of_a_compacted_topic_delete() {
    let feed = Subscriber::new(Engine::Postgres);
    feed.target
        .execute("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1), (2)");
    let topic = feed.topic("items");
    let settings =
        [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    feed.broker.create_topic(&topic, 1, &settings);
    let delete = |id| [change("d", 3, json!({"id": id})), tombstone(id)];
    feed.send("items", [[row(1), row(2)], delete(1), delete(2), [row(20), row(3)]].concat());
    eventually("the topic is compacted", || {
        feed.send("items", [row(3)]);
        feed.broker.messages(&topic)[0].value.is_none()
    });
    feed.once("copy", &[]).ok();
    assert_eq!(feed.target.lines("SELECT id FROM items ORDER BY id"), ["3", "20"]);
}

#[test]
fn messages_that_are_gone_stop_the_workflow() {
    let feed = Subscriber::new(Engine::Sqlite);
    let topic = feed.topic("items");
    feed.create("items", 1);
    feed.send("items", [row(1)]);
    feed.stream(&[]).terminate();
    feed.send("items", [row(2)]);
    feed.broker.discard_messages(&topic);
    feed.refusal().says("has discarded offsets 1 to 1 of partition 0").says("segue abort");
    feed.once("copy", &[]).exits(1).says(&format!("--accept incomplete:{topic}"));

    feed.broker.delete_topic(&topic);
    feed.refusal().says("deleted or recreated");
    feed.create("items", 1);
    feed.send("items", [row(7), row(8)]);
    feed.refusal().says("deleted or recreated");
    assert_eq!(feed.target.lines("SELECT id FROM items"), ["1"]);
}
