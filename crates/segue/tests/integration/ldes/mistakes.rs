//! Each failure names its cause, and moves no position.

use std::fs;
use std::net::TcpListener;

use segue_testkit::kafka::Broker;
use segue_testkit::ldes::{self, MEMBERS};
use segue_testkit::mongo::bson::doc;

use super::Migration;

#[test]
fn failures_name_their_cause_and_move_no_position() {
    let it = Migration::new(Broker::shared());
    it.broker.create_topic(&it.topic, 1, &[("max.message.bytes", "20000")]);
    ldes::insert(&it.members, "air", 1..=2);
    it.start(&[], &[]).wait().ok();
    ldes::insert(&it.members, "air", 3..=4);
    let password = it.members.login().password();
    let fails = |flag: &str, code, cause: &str| {
        let before = fs::read(it.state_file()).unwrap();
        let output = it.start(&[flag], &[]).wait().exits(code).says(cause);
        assert!(
            !output.stdout.contains(&password) && !output.stderr.contains(&password),
            "{output}"
        );
        assert_eq!(fs::read(it.state_file()).unwrap(), before, "{flag}");
    };
    let plain = "--silent=false";

    fails("--kafka-topic=", 2, "--kafka-topic is missing");
    let bare = it.start(&["--mongodb-uri=", "--kafka-broker="], &[]).wait().exits(2);
    bare.says("--mongodb-uri is missing, --kafka-broker is missing");
    fails("--schedule=every day", 2, "the schedule 'every day' is no cron expression");
    fails("--chunk-size=many", 2, "--chunk-size is 'many'");
    fails("--mongodb-database=other", 1, "has no collection ingest_ldesmember");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let hangs_up = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let uri = format!("mongodb://ann:{password}@{hangs_up}/?serverSelectionTimeoutMS=200");
    fails(&format!("--mongodb-uri={uri}"), 1, &format!("cannot reach the source: {hangs_up}"));
    fails(&format!("--kafka-broker={hangs_up}"), 1, &format!("at kafka://{hangs_up}: "));

    let (third, set) = (ldes::id("air", 3), |fields| doc! { "$set": fields });
    let change = |fields| {
        it.members
            .collection(MEMBERS)
            .update_one(doc! { "_id": &third }, set(fields))
            .run()
            .unwrap()
    };
    change(doc! { "model": "x".repeat(30_000) });
    fails(plain, 1, &format!("member {third}"));
    change(doc! { "model": null });
    fails(plain, 1, "its model is no text");
    change(doc! { "model": ldes::model("air", 3), "sequenceNr": "3" });
    fails(plain, 1, "its sequenceNr is no whole number");
    change(doc! { "sequenceNr": 3 });

    let sound = fs::read_to_string(it.state_file()).unwrap();
    it.write_state(&sound[..sound.len() / 2]);
    fails(plain, 1, "the state file ./data/state.json is damaged");
    it.write_state(&sound);
    it.start(&[], &[]).wait().ok();
    assert_eq!(it.received(&it.topic)["air"], [1, 2, 3, 4]);
}
