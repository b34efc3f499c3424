//! Sends a feed's messages, and its progress once the broker has acknowledged them.

mod progress;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures_util::{TryStreamExt, stream};
use segue_core::{
    Broker, Database, Error, Outgoing, Producer, Receipt, Result, Row, Rows, TopicShape,
    WorkflowName,
};
use segue_envelope::{Change, Envelope, Messages, Origin, Stamp};
use serde::Serialize;

use self::progress::CREATED;
pub use self::progress::Progress;
use crate::{Activity, failpoint};

const BYTES_PER_SEND: usize = 1 << 20;
const TOPICS_AT_ONCE: usize = 8;
/// The broker undoes a transaction that stays open for long.
const LONGEST_TRANSACTION: Duration = Duration::from_secs(5);
const PROGRESS_SHAPE: TopicShape<'_> = TopicShape {
    partitions: Some(1),
    settings: &[("cleanup.policy", "compact"), ("segment.bytes", "4194304")],
};

/// What the broker's URL says about the messages of `source`.
pub fn origin(source: &dyn Database, broker: &dyn Broker, name: &WorkflowName) -> Result<Origin> {
    let prefix = broker.path().unwrap_or(name.as_str());
    if !prefix.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) {
        return Err(Error::usage(format!("'{prefix}' cannot start the name of a topic"))
            .hint("use letters, digits, '.', '_' and '-' in the path of the target's URL"));
    }
    let has_schemas = broker.option("schemas").map_or(Ok(true), str::parse).map_err(|_| {
        Error::usage("the option schemas in the target's URL is neither true nor false")
    })?;
    Ok(Origin::new(source, prefix, has_schemas))
}

/// Removes a feed's progress, and the topics that it created unless `keep_data`.
pub async fn remove(broker: &dyn Broker, name: &WorkflowName, keep_data: bool) -> Result<()> {
    if !keep_data {
        for topic in Progress::read(broker, name).await?.created() {
            broker.delete_topic(&topic).await?;
        }
    }
    broker.delete_topic(&Progress::topic(name)).await
}

/// After an error it is of no use.
pub struct TopicWriter {
    /// With the changes that the next commit stores.
    pub progress: Progress,
    broker: Arc<dyn Broker>,
    producer: Box<dyn Producer>,
    /// `None` if no progress is kept.
    progress_topic: Option<String>,
    changed: Vec<String>,
    messages: Messages,
    most_bytes: HashMap<Arc<str>, usize>,
    /// Of the last messages, and when the first since the last commit was sent.
    unconfirmed: Option<(Receipt, Instant)>,
}

impl TopicWriter {
    /// Shuts out the workflow's earlier writers, and reads what they have committed.
    pub async fn open(broker: Arc<dyn Broker>, name: &WorkflowName) -> Result<Self> {
        let topic = Progress::topic(name);
        let (_, producer) = tokio::try_join!(
            broker.create_topic(&topic, PROGRESS_SHAPE),
            broker.sole_producer(&topic)
        )?;
        let progress = Progress::read(&*broker, name).await?;
        Ok(Self { progress, progress_topic: Some(topic), ..Self::new(broker, producer) })
    }

    /// For a single run that cannot resume.
    pub async fn without_progress(broker: Arc<dyn Broker>) -> Result<Self> {
        let producer = broker.producer().await?;
        Ok(Self::new(broker, producer))
    }

    fn new(broker: Arc<dyn Broker>, producer: Box<dyn Producer>) -> Self {
        Self {
            progress: Progress::default(),
            broker,
            producer,
            progress_topic: None,
            changed: Vec::new(),
            messages: Messages::default(),
            most_bytes: HashMap::default(),
            unconfirmed: None,
        }
    }

    /// Without transactions, a crash can store the first of a commit's changes and not the rest.
    pub fn put(&mut self, key: &str, value: &impl Serialize) {
        let value = serde_json::to_vec(value).expect("progress is plain data");
        if self.progress.0.get(key) != Some(&value) {
            self.progress.0.insert(key.to_owned(), value);
            self.changed.push(key.to_owned());
        }
    }

    pub fn remove(&mut self, key: &str) {
        self.changed.extend(self.progress.0.remove_entry(key).map(|(key, _)| key));
    }

    /// Creates those that are missing, after a commit that records them.
    pub async fn create_topics(&mut self, topics: &[&str]) -> Result<()> {
        let present = BTreeSet::from_iter(self.broker.topics().await?);
        let missing = topics.iter().filter(|topic| !present.contains(**topic));
        let missing: Vec<_> = missing.map(|topic| (*topic).to_owned()).collect();
        missing.iter().for_each(|topic| self.put(&format!("{CREATED}{topic}"), &()));
        self.commit().await?;
        let broker = &self.broker;
        let create = |topic: String| async move {
            broker.create_topic(&topic, TopicShape::default()).await.map(drop)
        };
        stream::iter(missing.into_iter().map(Ok))
            .try_for_each_concurrent(TOPICS_AT_ONCE, create)
            .await
    }

    pub async fn write(&mut self, to: &Envelope, change: Change<'_>, stamp: &Stamp) -> Result<()> {
        let (topic, first) = (to.topic(), self.messages.count());
        let most_bytes = match self.most_bytes.get(topic) {
            Some(known) => *known,
            None => {
                let most_bytes = self.producer.most_bytes(topic).await?;
                *self.most_bytes.entry(topic.clone()).or_insert(most_bytes)
            }
        };
        to.write(change, stamp, &mut self.messages)?;
        let bytes = self.messages.largest_from(first);
        if bytes > most_bytes {
            let row = to.describe(change);
            return Err(Error::failed(format!(
                "cannot publish {row}: its message has {bytes} bytes, and topic {topic} takes {most_bytes}"
            ))
            .hint(format!("raise max.message.bytes of {topic}, then repeat the command")));
        }
        if self.messages.bytes() >= BYTES_PER_SEND {
            self.send_written().await?;
        }
        Ok(())
    }

    /// Writes the packed `rows` as read if `stamp` is a snapshot's, else as created. Counts them.
    pub async fn write_rows(
        &mut self,
        to: &Envelope,
        rows: &mut dyn Rows,
        stamp: &Stamp,
        activity: &Activity,
    ) -> Result<u64> {
        let (width, mut total) = (to.table().written_columns().count(), 0);
        while let Some(chunk) = rows.next().await? {
            let before = total;
            for row in Row(&chunk.bytes).split(width) {
                let change =
                    if stamp.is_snapshot { Change::Read(row) } else { Change::Create(row) };
                self.write(to, change, stamp).await?;
                total += 1;
            }
            activity.moved(total - before, chunk.bytes.len() as u64);
        }
        Ok(total)
    }

    pub async fn truncate(&mut self, to: &Envelope, stamp: &Stamp) -> Result<()> {
        let partitions = self.broker.create_topic(to.topic(), TopicShape::default()).await?;
        self.write(to, Change::Truncate { partitions }, stamp).await
    }

    /// Sends messages of any form. `describe` names one by its place, if it is too large.
    pub async fn send(
        &mut self,
        messages: &[Outgoing<'_>],
        describe: &(dyn Fn(usize) -> String + Sync),
    ) -> Result<()> {
        self.send_written().await?;
        self.hand_over(messages, describe).await?;
        self.limit_transaction().await
    }

    /// Returns once the broker holds all that was sent, and then the changes to the progress.
    pub async fn commit(&mut self) -> Result<()> {
        self.send_written().await?;
        let changed = std::mem::take(&mut self.changed);
        if let Some(topic) = self.progress_topic.clone().filter(|_| !changed.is_empty()) {
            self.confirm().await?;
            let messages: Vec<_> = (changed.iter())
                .map(|key| Outgoing {
                    topic: &topic,
                    partition: Some(0),
                    key: Some(key.as_bytes()),
                    value: self.progress.0.get(key).map(Vec::as_slice),
                    headers: &[],
                })
                .collect();
            let describe = |place: usize| format!("the progress '{}'", changed[place]);
            let receipt = self.producer.send(&messages, &describe).await?;
            self.unconfirmed = Some((receipt, Instant::now()));
        }
        self.end_transaction().await
    }

    /// Consumers can read a transaction only a moment after its commit. The broker begins no
    /// other before then.
    pub async fn make_visible(&mut self) -> Result<()> {
        let Some(topic) = self.progress_topic.clone() else { return Ok(()) };
        let key = Some(&b"nothing"[..]);
        let message = Outgoing { topic: &topic, partition: Some(0), key, ..Outgoing::default() };
        self.hand_over(&[message], &|_| "the progress".to_owned()).await?;
        self.end_transaction().await
    }

    async fn send_written(&mut self) -> Result<()> {
        if self.messages.count() == 0 {
            return Ok(());
        }
        let mut messages = std::mem::take(&mut self.messages);
        let headers = messages.headers();
        let outgoing = messages.outgoing(&headers);
        self.hand_over(&outgoing, &|place| format!("a row for {}", outgoing[place].topic)).await?;
        messages.clear(2 * BYTES_PER_SEND);
        self.messages = messages;
        self.limit_transaction().await
    }

    async fn hand_over(
        &mut self,
        messages: &[Outgoing<'_>],
        describe: &(dyn Fn(usize) -> String + Sync),
    ) -> Result<()> {
        let began = self.unconfirmed.take().map_or_else(Instant::now, |(_, began)| began);
        let receipt = failpoint::around("topic.send", self.producer.send(messages, describe));
        self.unconfirmed = Some((receipt.await?, began));
        Ok(())
    }

    async fn limit_transaction(&mut self) -> Result<()> {
        if self.unconfirmed.as_ref().is_some_and(|(_, began)| began.elapsed() > LONGEST_TRANSACTION)
        {
            self.end_transaction().await?;
        }
        Ok(())
    }

    /// Says whether there was anything to wait for.
    async fn confirm(&mut self) -> Result<bool> {
        let Some((receipt, _)) = self.unconfirmed.take() else { return Ok(false) };
        receipt.await.map(|()| true)
    }

    async fn end_transaction(&mut self) -> Result<()> {
        if self.confirm().await? {
            failpoint::around("topic.commit", self.producer.commit()).await?;
        }
        Ok(())
    }
}
