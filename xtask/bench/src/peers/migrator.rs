//! How the LDES Data Migrator sends: a member at a time, each awaited. It is spared the migrator's
//! query, which no index serves, and Node.js.

use std::time::Duration;

use segue_testkit::kafka::Broker;
use segue_testkit::kafka::rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use segue_testkit::ldes::MEMBERS;
use segue_testkit::mongo::Database;
use segue_testkit::mongo::bson::{RawDocumentBuf, doc};

pub fn send(members: &Database, broker: &Broker, topic: &str) {
    let mut config = broker.config();
    config.set("acks", "all").set("linger.ms", "0").set("socket.nagle.disable", "true");
    let producer: BaseProducer = config.create().expect("a producer");
    read(members, |model| {
        producer.send(BaseRecord::<(), _>::to(topic).payload(model)).expect("an empty queue");
        // `flush` would sleep between its looks.
        while producer.in_flight_count() > 0 {
            producer.poll(Duration::ZERO);
            std::thread::yield_now();
        }
    });
}

pub fn read(members: &Database, mut visit: impl FnMut(&str)) {
    let members = members.client().collection::<RawDocumentBuf>(MEMBERS);
    for member in members.find(doc! {}).run().expect("read the members") {
        visit(member.expect("read a member").get_str("model").expect("a model"));
    }
}
