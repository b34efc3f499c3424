//! An LDES Server's members, from MongoDB to Kafka.

use segue_testkit::kafka::Broker;
use segue_testkit::mongo::{NEWEST, Server};
use segue_testkit::{Process, ldes, temp_folder};

use super::SEGUE;
use crate::arena::{Arena, PATIENCE};
use crate::peers::migrator;
use crate::report::Report;
use crate::samples::{Samples, in_turn};

const COLLECTIONS: [&str; 3] = ["air", "rail", "water"];
const AWAITED_SENDS: &str = "awaited sends";
const ONLY_READING: &str = "only reading";

pub fn measure(arena: &Arena, report: &mut Report) {
    let (members, broker) =
        (Server::builder(NEWEST).standalone().start().database(), Broker::private());
    let each = i64::from(arena.scaled(100_000));
    ldes::create(&members);
    COLLECTIONS.into_iter().for_each(|collection| ldes::insert(&members, collection, 1..=each));

    let mut contenders = vec![AWAITED_SENDS, ONLY_READING];
    contenders.extend(arena.has_segue().then_some(SEGUE));
    let mut samples = Samples::default();
    for &contender in (0..arena.runs).flat_map(|run| in_turn(&contenders, run)) {
        let (topic, folder) = (broker.unused_name(), temp_folder());
        broker.create_topic(&topic, 1, &[]);
        let (seconds, ()) = arena.seconds(|| match contender {
            ONLY_READING => migrator::read(&members, |_| {}),
            AWAITED_SENDS => migrator::send(&members, &broker, &topic),
            _ => {
                let segue = arena.segue();
                let mut command = segue.command();
                command.arg("ldes").current_dir(folder.path());
                command.env("MONGODB_URI", members.url()).env("MONGODB_DATABASE", members.name());
                command.env("KAFKA_BROKER", broker.address()).env("KAFKA_TOPIC", &topic);
                Process::spawn(&mut command).wait_within(PATIENCE).ok();
            }
        });
        let expected = if contender == ONLY_READING { 0 } else { each * COLLECTIONS.len() as i64 };
        assert_eq!(broker.offsets(&topic)[0].end, expected, "the messages of {contender}");
        samples.record(contender, seconds);
    }
    report.ratio("LDES members to Kafka", &samples, [SEGUE, AWAITED_SENDS], Some(10.0));
    report.ratio("LDES members to Kafka", &samples, [SEGUE, ONLY_READING], None);
}
