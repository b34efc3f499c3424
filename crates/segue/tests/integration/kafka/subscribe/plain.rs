//! Topics without an envelope.

use segue_testkit::Engine;
use segue_testkit::kafka::Message;

use super::{ENGINES, Subscriber, within};

const MEMBER: &str = "<urn:a> <urn:b> \"é\\n\t😀\" .\n";
const DIGEST_OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

#[test]
fn each_key_has_one_row_with_its_value_as_it_is() {
    for engine in ENGINES {
        let feed = Subscriber::new(engine);
        let (topic, key) = (&feed.prefix, feed.target.quote("key"));
        feed.broker.create_topic(topic, 2, &[]);
        let messages = [
            (Some("a"), Some("earlier")),
            (None, Some("abc")),
            (Some("A"), Some(MEMBER)),
            (None, Some("abc")),
            (Some("gone"), Some("soon")),
            (Some("gone"), None),
            (Some("a"), Some("")),
        ];
        feed.broker
            .produce(topic, messages.map(|(key, value)| within(1, Message::new(key, value))));
        feed.once("copy", &[]).ok();
        let sql =
            format!("SELECT {key}, value, kafka_partition, kafka_offset FROM {topic} ORDER BY 4");
        let expected =
            [format!("A|{MEMBER}|1|2"), format!("{DIGEST_OF_ABC}|abc|1|3"), "a||1|6".into()];
        assert_eq!(feed.target.lines(&sql), expected);
        assert_eq!(feed.target.leftovers(), [""; 0]);
    }
}

#[test]
fn many_values_arrive_once_in_bounded_memory() {
    const COUNT: usize = 30_000;
    let mut feed = Subscriber::new(Engine::Postgres);
    feed.broker.create_topic(&feed.prefix, 3, &[]);
    let value = format!("{{\"text\": \"{}\"}}", "x".repeat(1000));
    let member = |n: usize| Message::new(Some(&format!("member/{}", n % COUNT)), Some(&value));
    feed.broker.produce(&feed.prefix, (0..COUNT + 2000).map(member));
    feed.once("copy", &[]).exits(1).says("?format=plain");
    feed.fixture.from += "?format=plain&table=members";
    let mut worker = feed.stream(&[]);
    let summary = feed.target.lines("SELECT count(*), min(value), max(value) FROM members");
    assert_eq!(summary, [format!("{COUNT}|{value}|{value}")]);
    assert!(worker.peak_rss_bytes() < 256 << 20);
}
