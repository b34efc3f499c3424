//! Reads partitions from given offsets, on a thread of its own.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{Message as _, Offset};
use segue_core::{Consumer, Error, Fetched, Message, Partition, Result};
use tokio::sync::mpsc;

use crate::error::{code, discarded};
use crate::session::{Complaints, TIMEOUT};
use crate::{Kafka, topics};

const FETCHED_BYTES: usize = 1 << 20;
const MESSAGE_OVERHEAD_BYTES: usize = 128;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

const SETTINGS: &[(&str, &str)] = &[
    // The client insists on a group, which it never joins.
    ("group.id", "segue"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "true"),
    ("auto.offset.reset", "error"),
    ("isolation.level", "read_committed"),
    ("check.crcs", "true"),
    ("fetch.wait.max.ms", "100"),
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.error.backoff.ms", "100"),
    // These count compressed bytes. The client unpacks a whole response at once, up to 255-fold.
    ("max.partition.fetch.bytes", "65536"),
    ("fetch.max.bytes", "1048576"),
    ("queued.max.messages.kbytes", "2048"),
    ("receive.message.max.bytes", "1000000512"),
];

pub struct KafkaConsumer(mpsc::Receiver<Result<Fetched>>);

impl KafkaConsumer {
    pub async fn open(kafka: &Kafka, starts: &[(Partition, i64)]) -> Result<Self> {
        let mut held = BTreeMap::new();
        for (Partition { topic, number }, start) in starts {
            if !held.contains_key(topic) {
                held.insert(topic, topics::offsets(kafka, topic).await?.unwrap_or_default());
            }
            // Beyond the end is left to the fetch, since open transactions hide the true end.
            if held[topic].get(*number as usize).is_none_or(|held| *start < held.start) {
                return Err(discarded(&format!("offset {start} of {topic}, partition {number}")));
            }
        }
        let client = kafka.settings.config(SETTINGS).create_with_context(Complaints::default());
        let client: BaseConsumer<_> = client.map_err(|error| kafka.unusable(error))?;
        let assigned = client.assign(&topics::list(starts));
        assigned.map_err(|error| kafka.failure("read", code(&error), ""))?;
        let (sender, receiver) = mpsc::channel(1);
        let names = held.into_keys().map(|topic| (topic.to_string(), topic.clone())).collect();
        let reader = Reader { kafka: kafka.clone(), client, starts: starts.to_vec(), names };
        std::thread::spawn(move || reader.run(&sender));
        Ok(Self(receiver))
    }
}

#[async_trait]
impl Consumer for KafkaConsumer {
    async fn next(&mut self) -> Result<Fetched> {
        self.0.recv().await.unwrap_or_else(|| Err(Error::transient("reading from Kafka has ended")))
    }
}

struct Reader {
    kafka: Kafka,
    client: BaseConsumer<Complaints>,
    starts: Vec<(Partition, i64)>,
    names: HashMap<String, Arc<str>>,
}

impl Reader {
    fn run(&self, sender: &mpsc::Sender<Result<Fetched>>) {
        while !sender.is_closed() {
            let fetched = self.fetch();
            let failed = fetched.is_err();
            let empty = fetched.as_ref().is_ok_and(|f| f.messages.is_empty() && f.ends.is_empty());
            if !empty && (sender.blocking_send(fetched).is_err() || failed) {
                return;
            }
        }
    }

    fn fetch(&self) -> Result<Fetched> {
        let (mut fetched, mut bytes, mut patience) = (Fetched::default(), 0, POLL_INTERVAL);
        while bytes < FETCHED_BYTES
            && let Some(polled) = self.client.poll(std::mem::take(&mut patience))
        {
            match polled {
                Ok(message) => {
                    bytes += message.key_len() + message.payload_len() + MESSAGE_OVERHEAD_BYTES;
                    fetched.messages.push(self.own(&message));
                }
                Err(KafkaError::PartitionEOF(number)) => {
                    fetched.ends.extend(self.ended(number as u32));
                }
                Err(error) => self.bear(&error)?,
            }
        }
        Ok(fetched)
    }

    fn own(&self, message: &BorrowedMessage<'_>) -> Message {
        let topic = self.names[message.topic()].clone();
        let headers = message.headers().into_iter().flat_map(|headers| headers.iter());
        let copy = Bytes::copy_from_slice;
        Message {
            partition: Partition { topic, number: message.partition() as u32 },
            offset: message.offset(),
            key: message.key().map(copy),
            value: message.payload().map(copy),
            headers: headers.map(|h| (h.key.to_owned(), copy(h.value.unwrap_or(&[])))).collect(),
        }
    }

    /// The client names the partition's number and, in its complaint, the offset, but no topic.
    /// Among several topics, it is the one that has been read to that offset.
    fn ended(&self, number: u32) -> Vec<(Partition, i64)> {
        let complaint = self.client.context().last();
        let end = complaint.split_once("at offset ").and_then(|(_, rest)| rest.split(' ').next());
        let Some(end) = end.and_then(|end| end.parse().ok()) else { return Vec::new() };
        let mut ended: Vec<_> = self.starts.iter().filter(|it| it.0.number == number).collect();
        if ended.len() > 1 {
            let positions = self.client.position().unwrap_or_default();
            ended.retain(|(partition, start)| {
                match positions.find_partition(&partition.topic, number as i32).map(|p| p.offset())
                {
                    Some(Offset::Offset(position)) => position == end,
                    _ => *start == end,
                }
            });
        }
        ended.into_iter().map(|(partition, _)| (partition.clone(), end)).collect()
    }

    /// Returns if the client will get over the error by itself.
    fn bear(&self, error: &KafkaError) -> Result<()> {
        let (code, reason) = (code(error), self.client.context().last());
        let failure = || self.kafka.failure("read", code, &reason);
        match code {
            Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation => {
                Err(discarded(&format!("the messages that come next ({reason})")))
            }
            Code::AllBrokersDown => {
                let topic = self.starts.first().map(|(partition, _)| &*partition.topic);
                self.client.fetch_metadata(topic, TIMEOUT).map(drop).map_err(|_| failure())
            }
            Code::BrokerTransportFailure
            | Code::Resolve
            | Code::OperationTimedOut
            | Code::GroupAuthorizationFailed => Ok(()),
            // The client would go on behind a message that it cannot decode.
            _ => Err(failure()),
        }
    }
}
