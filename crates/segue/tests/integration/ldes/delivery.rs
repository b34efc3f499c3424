//! Every member reaches the topic.

use segue_testkit::kafka::{Broker, Message};
use segue_testkit::mongo::bson::doc;
use segue_testkit::{DEADLINE, NEWEST, Server, eventually, eventually_within, ldes};
use serde_json::json;

use super::Migration;

const MEMORY_BYTES: u64 = 256 << 20;

/// `SEGUE_FULL_SIZE=1` makes it a million members, in chunks of half a million.
#[test]
fn members_arrive_in_order_through_kills_and_a_broker_restart_and_once_in_postgres() {
    let is_full_size = std::env::var_os("SEGUE_FULL_SIZE").is_some_and(|it| it == "1");
    let (total, chunks, kill, patience) = match is_full_size {
        true => (1_000_000, "--chunk-size=500000", "ldes.state.before=kill", DEADLINE * 20),
        false => (30_000, "--chunk-size=1000", "ldes.state.before=kill@4", DEADLINE),
    };
    let sizes = [("air", total / 10 * 7), ("rail", total / 5), ("water", total / 10)];
    let late = |size: i64| size / 10 * 9;
    let it = Migration::new(Broker::private());
    it.broker.create_topic(&it.topic, 6, &[]);
    for (collection, size) in sizes {
        ldes::insert(&it.members, collection, (1..=size).filter(|number| *number != late(size)));
    }
    let flags = [chunks, "--gap-grace=1h"];
    let has_sent = |collection: &str, number: i64| {
        let is_saved = || it.state()["collections"][collection]["through"] == number;
        eventually_within(patience, "the state has come so far", is_saved);
    };

    it.start(&flags, &[("SEGUE_FAILPOINT", kill)]).wait_within(patience).exits(137);
    let mut held_back = it.start(&flags, &[]);
    sizes.into_iter().for_each(|(collection, size)| has_sent(collection, late(size) - 1));
    it.start(&flags, &[]).wait().exits(1).says("another process is using ./data/state.json");
    let peak = held_back.peak_rss_bytes();
    assert!((1..MEMORY_BYTES).contains(&peak), "it took {} MB", peak >> 20);
    held_back.kill();

    let mut last = it.start(&flags, &[]);
    let [air, rail, (water, size)] = sizes;
    ldes::insert(&it.members, water, [late(size)]);
    has_sent(water, size);
    it.broker.kill();
    for (collection, size) in [air, rail] {
        ldes::insert(&it.members, collection, [late(size)]);
    }
    it.broker.start();
    last.wait_within(patience).ok();

    let received = it.received(&it.topic);
    for (collection, size) in sizes {
        let highest = received[collection].iter().fold(0, |highest, number| {
            assert!(*number <= highest + 1, "{collection} {number} came after {highest}");
            highest.max(*number)
        });
        assert_eq!(highest, size);
    }
    assert_eq!(it.state()["lastSequenceNr"], total / 10);

    let target = Server::shared(NEWEST).database();
    let from = it.broker.url(&format!("{}?format=plain&table=members", it.topic));
    let mut carrier = it.segue.spawn(&["move", "on", "--from", &from, "--to", &target.url()], &[]);
    let mut wait = it.segue.spawn(&["wait", "on", "--timeout=0"], &[]);
    eventually_within(patience, "`wait` ends", || !wait.is_running() || !carrier.is_running());
    carrier.terminate().ok();
    wait.wait().ok();
    let counts = "SELECT count(*) || ' ' || count(DISTINCT value) FROM members";
    assert_eq!(target.scalar::<String>(counts), format!("{total} {total}"));
}

#[test]
fn taking_over_sends_what_the_migrator_skipped_and_later_what_fills_a_gap() {
    let it = Migration::new(Broker::shared());
    ldes::insert(&it.members, "air", (1..=60).filter(|number| !(30..=32).contains(number)));
    ldes::insert(&it.members, "rail", 1..=20);
    let skipped = [("air", 7), ("air", 44), ("rail", 10), ("rail", 19), ("rail", 20)];
    let before = (1..=50).map(|n| ("air", n)).chain((1..=20).map(|n| ("rail", n)));
    let before = before.filter(|it| !skipped.contains(it) && !(30..=32).contains(&it.1));
    it.broker.create_topic(&it.topic, 3, &[]);
    let keyless = |(collection, n)| Message::new(None, Some(&ldes::model(collection, n)));
    it.broker.produce(&it.topic, before.map(keyless));
    it.write_state("\u{feff}{ \"lastSequenceNr\": 50 }\r\n");

    let flags = ["--chunk-size=10", "--gap-grace=0s"];
    it.start(&flags, &[("SEGUE_FAILPOINT", "ldes.state.after=kill@2")]).wait().exits(137);
    assert_eq!(it.state()["inheritedSequenceNr"], 50);
    let as_in_the_container = ["--silent=", "--schedule=", "--chunk-size=", "--gap-grace=0s"];
    let flags_of_the_container = [&as_in_the_container[..], &["--host=0.0.0.0", "--port=80"]];
    it.start(&flags_of_the_container.concat(), &[]).wait().ok().says("from mongodb://127.0.0.1");
    let air: Vec<_> = [7, 44].into_iter().chain(51..=60).collect();
    assert_eq!(
        it.received(&it.topic),
        [("air".into(), air), ("rail".into(), vec![10, 19, 20])].into()
    );
    let air = json!({"through": 60, "gaps": {"30": 32}});
    let collections = json!({"air": air, "rail": {"through": 20, "gaps": {}}});
    assert_eq!(it.state()["collections"], collections);
    assert_eq!(it.state()["lastSequenceNr"], 20);
    assert_eq!(it.state().get("inheritedSequenceNr"), None);

    let every_second = [("SCHEDULE", "* * * * * *"), ("SILENT", "true")];
    let mut scheduled = it.start(&flags, &every_second);
    eventually("a run has ended", || scheduled.stdout().contains("sent 0 members"));
    ldes::insert(&it.members, "air", [31]);
    ldes::insert(&it.members, "water", [1]);
    eventually("both are saved", || {
        let collections = &it.state()["collections"];
        collections["air"]["gaps"] == json!({"30": 30, "32": 32})
            && collections["water"]["through"] == 1
    });
    assert_eq!(scheduled.terminate().ok().stderr, "");
    let received = it.received(&it.topic);
    assert_eq!((&received["air"][11..], &received["water"][..]), (&[60, 31][..], &[1][..]));
    assert_eq!(it.state()["lastSequenceNr"], 1);
}

#[test]
fn a_signal_saves_all_that_was_sent_of_a_chunk() {
    let it = Migration::new(Broker::shared());
    it.broker.create_topic(&it.topic, 1, &[]);
    ldes::insert(&it.members, "air", 1..=20_000);
    let mut first = it.start(&["--chunk-size=500000"], &[]);
    first.wait_for_log("sending members");
    first.terminate().ok();
    it.start(&[], &[]).wait().ok();
    assert!(it.received(&it.topic)["air"].iter().copied().eq(1..=20_000));
}

#[test]
fn a_schedule_awaits_the_first_member_and_topics_of_their_own_get_all_members() {
    let it = Migration::new(Broker::shared());
    it.members.command(doc! { "drop": ldes::MEMBERS });
    let mut early = it.start(&["--schedule=* * * * * *"], &[]);
    early.wait_for_log("has no collection ingest_ldesmember yet");
    ldes::insert(&it.members, "air", 1..=3);
    ldes::insert(&it.members, "rail", 1..=2);
    let through = |collection: &str| it.state()["collections"][collection]["through"].clone();
    eventually("all are saved", || through("air") == 3 && through("rail") == 2);
    early.terminate().ok();

    let topics = format!("--kafka-topic={}.{{collection}}", it.topic);
    let broker = format!("--kafka-broker={}", it.broker.url(""));
    assert_eq!(it.start(&[&topics, &broker, "--json"], &[]).wait().ok().json(), json!({"sent": 5}));
    for (collection, numbers) in [("air", vec![1, 2, 3]), ("rail", vec![1, 2])] {
        let received = it.received(&format!("{}.{collection}", it.topic));
        assert_eq!(received, [(collection.to_owned(), numbers)].into());
    }
}
