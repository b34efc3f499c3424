//! Sends in order, once, and to all replicas in sync.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use rdkafka::error::KafkaResult;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, ThreadedProducer};
use segue_core::{Error, Outgoing, Producer, Receipt, Result};

use crate::error::code;
use crate::ledger::{Ledger, Reports};
use crate::session::Detached;
use crate::transaction::Transactions;
use crate::{Kafka, topics};

const BATCH_BYTES: usize = 512 << 10;
/// The framing of a batch, its first record and its compression.
const FRAMING_BYTES: usize = 160;
const HEADER_FRAMING_BYTES: usize = 10;

const SETTINGS: &[(&str, &str)] = &[
    ("enable.idempotence", "true"),
    ("acks", "all"),
    ("enable.gapless.guarantee", "true"),
    ("message.timeout.ms", "0"),
    ("partitioner", "murmur2_random"),
    ("compression.type", "lz4"),
    ("linger.ms", "2"),
    // The topic's limit and the ledger bound these.
    ("message.max.bytes", "1000000000"),
    ("queue.buffering.max.kbytes", "2097151"),
    ("queue.buffering.max.messages", "0"),
];

pub type Client = Detached<ThreadedProducer<Reports>>;

pub struct KafkaProducer {
    kafka: Kafka,
    ledger: Arc<Ledger>,
    topics: HashMap<String, Topic>,
    /// By the size of their batches: a topic's limit holds for a whole batch.
    clients: HashMap<usize, Arc<Client>>,
    /// With its name. A transaction needs one client for all topics.
    sole: Option<(String, Transactions)>,
}

struct Topic {
    limit: usize,
    client: Arc<Client>,
}

/// Compression can lengthen what it cannot shorten.
fn room(limit: usize) -> usize {
    limit.saturating_sub(FRAMING_BYTES + limit / 256)
}

fn body_bytes(message: &Outgoing<'_>) -> usize {
    message.key.map_or(0, <[u8]>::len) + message.value.map_or(0, <[u8]>::len)
}

fn size(message: &Outgoing<'_>) -> usize {
    let header = |(name, value): &(&str, &[u8])| name.len() + value.len() + HEADER_FRAMING_BYTES;
    body_bytes(message) + message.headers.iter().map(header).sum::<usize>()
}

fn record<'a>(message: &Outgoing<'a>, call: usize) -> BaseRecord<'a, [u8], [u8], usize> {
    let mut record = BaseRecord::with_opaque_to(message.topic, call);
    (record.key, record.payload) = (message.key, message.value);
    record.partition = message.partition.map(|number| number as i32);
    record.headers = (!message.headers.is_empty()).then(|| {
        message.headers.iter().fold(OwnedHeaders::new(), |headers, &(key, value)| {
            headers.insert(Header { key, value: Some(value) })
        })
    });
    record
}

impl KafkaProducer {
    pub fn new(kafka: Kafka) -> Self {
        let ledger = Arc::new(Ledger::new(kafka.clone()));
        Self { kafka, ledger, topics: HashMap::new(), clients: HashMap::new(), sole: None }
    }

    pub async fn sole(kafka: Kafka, name: &str) -> Result<Self> {
        let mut this = Self::new(kafka);
        this.start_transactions(name, BATCH_BYTES).await.map(|()| this)
    }

    /// Replaces any client that it has.
    async fn start_transactions(&mut self, name: &str, batch_bytes: usize) -> Result<()> {
        self.commit().await?;
        self.clients.clear();
        let client = self.client(batch_bytes, Some(name))?;
        self.topics.values_mut().for_each(|topic| topic.client = client.clone());
        self.sole = Some((name.to_owned(), Transactions::start(&self.kafka, client).await?));
        Ok(())
    }

    async fn limit(&mut self, topic: &str) -> Result<usize> {
        if let Some(known) = self.topics.get(topic) {
            return Ok(known.limit);
        }
        let limit = topics::size_limit(&self.kafka, topic).await?;
        let batch_bytes = room(limit).clamp(1, BATCH_BYTES);
        if let Some((name, _)) = &self.sole
            && self.clients.keys().any(|own| *own > batch_bytes)
        {
            self.start_transactions(&name.clone(), batch_bytes).await?;
        }
        let client = match &self.sole {
            Some((_, sole)) => sole.look_up(topic).await.map(|()| sole.client.clone())?,
            None => self.client(batch_bytes, None)?,
        };
        self.topics.insert(topic.to_owned(), Topic { limit, client });
        Ok(limit)
    }

    fn client(&mut self, batch_bytes: usize, sole_name: Option<&str>) -> Result<Arc<Client>> {
        if let Some(client) = self.clients.get(&batch_bytes) {
            return Ok(client.clone());
        }
        let mut config = self.kafka.settings.config(SETTINGS);
        config.set("batch.size", batch_bytes.to_string());
        if let Some(name) = sole_name {
            config.set("transactional.id", name);
        }
        let client: KafkaResult<ThreadedProducer<_>> =
            config.create_with_context(Reports(self.ledger.clone()));
        let client = client.map_err(|error| self.kafka.unusable(error))?;
        let client = Arc::new(Detached::new(client));
        self.clients.insert(batch_bytes, client.clone());
        Ok(client)
    }
}

#[async_trait]
impl Producer for KafkaProducer {
    async fn send(
        &mut self,
        messages: &[Outgoing<'_>],
        describe: &(dyn Fn(usize) -> String + Sync),
    ) -> Result<Receipt> {
        let mut first = 0;
        let runs: Vec<_> = messages.chunk_by(|a, b| a.topic == b.topic).collect();
        for run in &runs {
            let (topic, limit) = (run[0].topic, self.limit(run[0].topic).await?);
            if let Some(index) = run.iter().position(|message| size(message) > room(limit)) {
                let (what, bytes) = (describe(first + index), size(&run[index]));
                let needed = bytes + bytes / 128 + 2 * FRAMING_BYTES;
                return Err(Error::failed(format!(
                    "cannot send {what}: its message is too large, with {bytes} bytes where the \
                     topic {topic} takes {}",
                    room(limit)
                ))
                .hint(format!(
                    "raise the topic's max.message.bytes to at least {needed}, then run again"
                )));
            }
            first += run.len();
        }
        self.sole.iter_mut().try_for_each(|(_, sole)| sole.begin())?;
        let call = self.ledger.open(messages.len())?;
        for run in runs {
            let client = &self.topics[run[0].topic].client;
            for message in run {
                self.ledger.reserve(body_bytes(message)).await?;
                if let Err((error, _)) = client.send(record(message, call)) {
                    let doing = format!("send to the topic {}", message.topic);
                    return Err(self.ledger.fail(self.kafka.failure(&doing, code(&error), "")));
                }
            }
        }
        let ledger = self.ledger.clone();
        Ok(Box::pin(async move { ledger.acknowledged(call).await }))
    }

    async fn commit(&mut self) -> Result<()> {
        match &mut self.sole {
            Some((_, sole)) => sole.commit().await,
            None => Ok(()),
        }
    }

    async fn most_bytes(&mut self, topic: &str) -> Result<usize> {
        self.limit(topic).await.map(room)
    }
}
