//! To Kafka, where a row that is sent twice shows.

use segue_testkit::kafka::{Broker, Message};
use segue_testkit::{NEWEST, Server};

use super::run_once;
use crate::support::Fixture;

#[test]
fn a_topic_gets_each_new_and_late_row_and_no_other_again() {
    let (broker, source) = (Broker::shared(), Server::shared(NEWEST).database());
    source.execute(
        "CREATE TABLE events (id int PRIMARY KEY, version int);
         CREATE INDEX ON events (version);
         INSERT INTO events SELECT n, n / 3 FROM generate_series(1, 30) n",
    );
    let prefix = broker.unused_name();
    let to = broker.url(&format!("{prefix}?schemas=false&partitions=1"));
    let fixture = Fixture::with_urls((), (), source.url(), to);
    let topic = format!("{prefix}.public.events");
    let ids = || {
        let id = |message: &Message| message.json_value()["after"]["id"].as_i64().unwrap();
        broker.messages(&topic).iter().map(id).collect::<Vec<_>>()
    };

    run_once(&fixture, "version");
    source.execute(
        "INSERT INTO events VALUES (31, 2), (32, 11);
         UPDATE events SET version = 12 WHERE id = 5;
         DELETE FROM events WHERE id = 6",
    );
    run_once(&fixture, "version");
    let mut ids = ids();
    ids[..30].sort_unstable();
    assert_eq!(ids, (1..=32).chain([5]).collect::<Vec<_>>());

    fixture.run("verify", &[]).exits(1).says("cannot be compared");
    fixture.run("abort", &["--yes"]).ok();
    assert!(!broker.topics().contains(&topic));
}
