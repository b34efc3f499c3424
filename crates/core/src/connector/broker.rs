use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use crate::Result;

/// A Kafka cluster. It has no tables and no fence, so it is no [`Database`](crate::Database).
#[async_trait]
pub trait Broker: Send + Sync {
    /// Where it is, without any secret.
    fn address(&self) -> String;

    /// The path of its URL: topics, or the start of their names.
    fn path(&self) -> Option<&str>;

    /// A parameter of its URL that is about the messages, such as `schemas`.
    fn option(&self, name: &str) -> Option<&str>;

    async fn topics(&self) -> Result<Vec<String>>;

    /// The offsets that each partition holds. `None` if there is no such topic.
    async fn offsets(&self, topic: &str) -> Result<Option<Vec<Range<i64>>>>;

    /// Creates the topic unless it exists, and returns the number of its partitions.
    async fn create_topic(&self, topic: &str, shape: TopicShape<'_>) -> Result<u32>;

    /// Does nothing if there is no such topic.
    async fn delete_topic(&self, topic: &str) -> Result<()>;

    async fn producer(&self) -> Result<Box<dyn Producer>>;

    /// A producer whose messages count only once it commits them. From now on the broker refuses
    /// all that an earlier one with this `name` sends, if it can.
    async fn sole_producer(&self, _name: &str) -> Result<Box<dyn Producer>> {
        self.producer().await
    }

    /// Reads each partition from its offset on. Fails if the broker has discarded that offset.
    async fn read(&self, starts: &[(Partition, i64)]) -> Result<Box<dyn Consumer>>;

    /// Lets the broker forget each partition's messages before its offset.
    async fn discard(&self, ends: &[(Partition, i64)]) -> Result<()>;

    /// Joins the consumer group that shares out `topic`'s partitions. It keeps no offsets.
    async fn join(&self, group: &str, topic: &str) -> Result<Box<dyn Member>>;

    async fn members(&self, group: &str) -> Result<usize>;

    /// Does nothing if there is no such group.
    async fn delete_group(&self, group: &str) -> Result<()>;
}

/// A stalled member learns late that it has lost its share, so two may work on one partition.
#[async_trait]
pub trait Member: Send {
    /// Cancel-safe. Waits until this member's share changes, and returns its partitions.
    async fn next_share(&mut self) -> Result<Vec<u32>>;

    /// Hands the share to the others, who would else wait for the session to time out.
    async fn leave(self: Box<Self>);
}

/// What the URL says wins over this, and the cluster's defaults fill in the rest.
#[derive(Debug, Clone, Copy, Default)]
pub struct TopicShape<'a> {
    pub partitions: Option<u32>,
    pub settings: &'a [(&'a str, &'a str)],
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    pub topic: Arc<str>,
    pub number: u32,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Outgoing<'a> {
    pub topic: &'a str,
    /// `None` picks the one that Java's producer would pick for the key.
    pub partition: Option<u32>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [(&'a str, &'a [u8])],
}

/// Resolves once all replicas in sync hold a call's messages, and those of all earlier calls.
pub type Receipt = Pin<Box<dyn Future<Output = Result<()>> + Send>>;

/// Keeps the order within each partition, through retries too. After an error it is of no use.
#[async_trait]
pub trait Producer: Send + Sync {
    /// Waits only for room in a bounded queue. A message that is too large for its topic fails the
    /// call before any of them is sent, and `describe` names it by its place in `messages`.
    async fn send(
        &mut self,
        messages: &[Outgoing<'_>],
        describe: &(dyn Fn(usize) -> String + Sync),
    ) -> Result<Receipt>;

    /// Ends the transaction of a [`Broker::sole_producer`]. It must come within half a minute of
    /// the transaction's first message.
    async fn commit(&mut self) -> Result<()> {
        Ok(())
    }

    /// How large a message's key, value and headers may be together.
    async fn most_bytes(&mut self, topic: &str) -> Result<usize>;
}

#[derive(Debug, Clone)]
pub struct Message {
    pub partition: Partition,
    pub offset: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<(String, Bytes)>,
}

/// Gives committed messages only, in order within each partition.
#[async_trait]
pub trait Consumer: Send {
    /// Cancel-safe. Waits until there is something to tell, and returns a few megabytes at most.
    async fn next(&mut self) -> Result<Fetched>;
}

#[derive(Debug, Default)]
pub struct Fetched {
    pub messages: Vec<Message>,
    /// Partitions that have been read to their end, each with that offset. Transactions and
    /// compaction leave offsets without a message, so the last message does not tell.
    pub ends: Vec<(Partition, i64)>,
}

/// The partition that Java's producer picks for `key`: its MurmurHash2, without the sign.
pub fn partition_of(key: &[u8], partitions: u32) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const FACTOR: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks();
    let mut hash = SEED ^ key.len() as u32;
    for word in words {
        let word = u32::from_le_bytes(*word).wrapping_mul(FACTOR);
        hash = hash.wrapping_mul(FACTOR) ^ (word ^ word >> 24).wrapping_mul(FACTOR);
    }
    if !tail.is_empty() {
        let word = tail.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte));
        hash = (hash ^ word).wrapping_mul(FACTOR);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(FACTOR);
    ((hash ^ hash >> 15) & 0x7fff_ffff) % partitions
}
