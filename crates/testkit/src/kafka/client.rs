//! Topics and messages, as an outside client sees them.

use std::ops::Range;
use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Poll, Waker};

use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier,
    TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Header, Headers};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};

use super::Broker;
use crate::wait::{DEADLINE, eventually};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Message {
    /// When producing, `None` picks the one that Java's producer would.
    pub partition: Option<i32>,
    pub offset: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Vec<u8>)>,
}

impl Message {
    pub fn new(key: Option<&str>, value: Option<&str>) -> Self {
        Self { key: key.map(Vec::from), value: value.map(Vec::from), ..Self::default() }
    }

    /// `Null` if there is no key.
    #[track_caller]
    pub fn json_key(&self) -> serde_json::Value {
        json(self.key.as_deref())
    }

    /// `Null` for a tombstone.
    #[track_caller]
    pub fn json_value(&self) -> serde_json::Value {
        json(self.value.as_deref())
    }

    fn of(message: &BorrowedMessage<'_>) -> Self {
        let headers = message.headers().into_iter().flat_map(|headers| headers.iter());
        Self {
            partition: Some(message.partition()),
            offset: message.offset(),
            key: message.key().map(Vec::from),
            value: message.payload().map(Vec::from),
            headers: headers.map(|h| (h.key.into(), h.value.unwrap_or_default().into())).collect(),
        }
    }
}

#[track_caller]
fn json(bytes: Option<&[u8]>) -> serde_json::Value {
    serde_json::from_slice(bytes.unwrap_or(b"null")).expect("a message in JSON")
}

/// The client's own threads do the work, so its futures need no runtime.
fn finish<T>(future: impl Future<Output = T>) -> T {
    let (mut future, mut output) = (pin!(future), None);
    eventually("the broker answers", || {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            output = Some(value);
        }
        output.is_some()
    });
    output.expect("it is ready")
}

impl Broker {
    /// For a client of the test's own.
    pub fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.address()).set("log_level", "0");
        config.set("allow.auto.create.topics", "false").set("message.max.bytes", "100000000");
        config
    }

    /// A name for a topic, or the start of several, that no other test uses.
    pub fn unused_name(&self) -> String {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        format!("topic{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
    }

    #[track_caller]
    pub fn create_topic(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        let mut new = NewTopic::new(topic, partitions, TopicReplication::Fixed(1));
        new.config = settings.to_vec();
        let created = finish(self.admin().create_topics([&new], &AdminOptions::new()));
        created.expect("ask the broker").remove(0).expect("create a topic");
        eventually("the topic is served", || !self.offsets(topic).is_empty());
    }

    #[track_caller]
    pub fn add_partitions(&self, topic: &str, total: usize) {
        let new = NewPartitions::new(topic, total);
        let added = finish(self.admin().create_partitions([&new], &AdminOptions::new()));
        added.expect("ask the broker").remove(0).expect("add partitions");
        eventually("the partitions are served", || self.offsets(topic).len() == total);
    }

    #[track_caller]
    pub fn delete_topic(&self, topic: &str) {
        let deleted = finish(self.admin().delete_topics(&[topic], &AdminOptions::new()));
        deleted.expect("ask the broker").remove(0).expect("delete a topic");
        eventually("the topic is gone", || self.topics().iter().all(|name| name != topic));
    }

    /// Replaces all of the topic's own settings, and waits until the broker shows them.
    #[track_caller]
    pub fn alter_topic(&self, topic: &str, settings: &[(&str, &str)]) {
        let mut change = AlterConfig::new(ResourceSpecifier::Topic(topic));
        change.entries.extend(settings.iter().copied());
        let altered = finish(self.admin().alter_configs([&change], &AdminOptions::new()));
        altered.expect("ask the broker").remove(0).expect("alter a topic");
        eventually("the settings hold", || {
            settings.iter().all(|(name, value)| self.setting(topic, name).as_deref() == Some(value))
        });
    }

    pub fn setting(&self, topic: &str, name: &str) -> Option<String> {
        let topic = ResourceSpecifier::Topic(topic);
        let described = finish(self.admin().describe_configs([&topic], &AdminOptions::new()));
        described.expect("ask the broker").remove(0).ok()?.get(name)?.value.clone()
    }

    /// Discards all messages, as retention would.
    #[track_caller]
    pub fn discard_messages(&self, topic: &str) {
        let ends = list(topic, self.offsets(topic).iter().map(|held| held.end));
        finish(self.admin().delete_records(&ends, &AdminOptions::new())).expect("delete records");
    }

    /// Sorted, and without Kafka's own.
    pub fn topics(&self) -> Vec<String> {
        let metadata = self.probe().fetch_metadata(None, DEADLINE).expect("list the topics");
        let names = metadata.topics().iter().map(|topic| topic.name().to_owned());
        let mut names: Vec<_> = names.filter(|name| !name.starts_with("__")).collect();
        names.sort();
        names
    }

    /// The offsets that each partition holds. Empty if there is no such topic.
    pub fn offsets(&self, topic: &str) -> Vec<Range<i64>> {
        let (probe, mut offsets) = (self.probe(), None);
        eventually("every partition has a leader", || {
            let metadata = probe.fetch_metadata(Some(topic), DEADLINE).expect("describe a topic");
            let held = |partition| {
                let (start, end) = probe.fetch_watermarks(topic, partition, DEADLINE).ok()?;
                Some(start..end)
            };
            offsets = (0..metadata.topics()[0].partitions().len() as i32).map(held).collect();
            offsets.is_some()
        });
        offsets.unwrap_or_default()
    }

    /// `None` if there is no such consumer group.
    pub fn group_members(&self, group: &str) -> Option<usize> {
        let list = self.probe().fetch_group_list(Some(group), DEADLINE).expect("list the groups");
        list.groups().first().map(|group| group.members().len())
    }

    /// Returns once the broker holds them all.
    #[track_caller]
    pub fn produce(&self, topic: &str, messages: impl IntoIterator<Item = Message>) {
        let mut config = self.config();
        config.set("partitioner", "murmur2_random").set("max.in.flight", "1");
        config.set("queue.buffering.max.messages", "0");
        let producer: FutureProducer = config.create().expect("create a producer");
        let send = |message: Message| {
            let mut record = FutureRecord::<[u8], [u8]>::to(topic);
            (record.key, record.payload) = (message.key.as_deref(), message.value.as_deref());
            record.partition = message.partition;
            for (key, value) in &message.headers {
                let headers = record.headers.take().unwrap_or_default();
                record.headers = Some(headers.insert(Header { key, value: Some(value) }));
            }
            producer.send_result(record).map_err(|(error, _)| error).expect("queue a message")
        };
        for delivery in messages.into_iter().map(send).collect::<Vec<_>>() {
            finish(delivery).expect("a report").map_err(|(error, _)| error).expect("a delivery");
        }
    }

    /// All committed messages, by partition and offset. None if there is no such topic.
    #[track_caller]
    pub fn messages(&self, topic: &str) -> Vec<Message> {
        let mut messages = Vec::new();
        self.for_each_message(topic, |message| messages.push(message));
        messages.sort_by_key(|message| (message.partition, message.offset));
        messages
    }

    /// Like `messages`, in bounded memory, and in order only within each partition.
    #[track_caller]
    pub fn for_each_message(&self, topic: &str, mut visit: impl FnMut(Message)) {
        let held = self.offsets(topic);
        let mut config = self.config();
        config.set("group.id", "judge").set("enable.auto.commit", "false");
        config.set("enable.partition.eof", "true").set("auto.offset.reset", "earliest");
        config.set("fetch.wait.max.ms", "10").set("fetch.queue.backoff.ms", "10");
        let consumer: BaseConsumer = config.create().expect("create a consumer");
        consumer.assign(&list(topic, held.iter().map(|held| held.start))).expect("assign");
        let mut ended = vec![false; held.len()];
        while ended.contains(&false) {
            match consumer.poll(DEADLINE).expect("a message, or the end of a partition") {
                Ok(message) => visit(Message::of(&message)),
                Err(KafkaError::PartitionEOF(partition)) => ended[partition as usize] = true,
                Err(error) => panic!("cannot read {topic}: {error}"),
            }
        }
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.config().create().expect("create a client")
    }

    fn probe(&self) -> BaseConsumer {
        self.config().create().expect("create a client")
    }
}

fn list(topic: &str, offsets: impl Iterator<Item = i64>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (offset, partition) in offsets.zip(0..) {
        list.add_partition_offset(topic, partition, Offset::Offset(offset)).expect("an offset");
    }
    list
}
