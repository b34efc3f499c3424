//! Creating, describing and deleting topics.

use std::ops::Range;
use std::time::{Duration, Instant};

use rdkafka::admin::{NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use segue_core::{Error, Partition, Result, TopicShape};

use crate::Kafka;
use crate::error::code;
use crate::session::TIMEOUT;

const CLUSTER_DEFAULT: i32 = -1;
const DEFAULT_MAX_MESSAGE_BYTES: usize = 1_048_588;
const LONGEST_NAME: usize = 249;
const SPREAD_INTERVAL: Duration = Duration::from_millis(20);

/// The number of partitions. `None` if there is no such topic.
pub async fn partitions(kafka: &Kafka, topic: &str) -> Result<Option<u32>> {
    let doing = format!("describe the topic {topic}");
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if !(1..=LONGEST_NAME).contains(&topic.len()) || !topic.bytes().all(allowed) {
        return Err(kafka.failure(&doing, Code::InvalidTopic, "that is no name for a topic"));
    }
    let name = topic.to_owned();
    let describe = kafka.ask(&doing, move |probe| {
        let metadata = probe.fetch_metadata(Some(&name), TIMEOUT)?;
        let Some(topic) = metadata.topics().first() else { return Ok(None) };
        match topic.error().map(Code::from) {
            None => Ok(Some(topic.partitions().len() as u32)),
            Some(Code::UnknownTopicOrPartition) => Ok(None),
            Some(code) => Err(KafkaError::MetadataFetch(code)),
        }
    });
    describe.await
}

pub async fn offsets(kafka: &Kafka, topic: &str) -> Result<Option<Vec<Range<i64>>>> {
    let Some(count) = partitions(kafka, topic).await? else { return Ok(None) };
    let (name, doing) = (topic.to_owned(), format!("read the offsets of {topic}"));
    let read = kafka.ask(&doing, move |probe| {
        // The time -2 stands for the first offset, and -1 for the one after the last.
        let edge = |time: Offset| {
            let mut list = TopicPartitionList::new();
            list.add_partition_range(&name, 0, count as i32 - 1);
            list.set_all_offsets(time)?;
            let list = probe.offsets_for_times(list, TIMEOUT)?;
            let offset = |number| {
                let found = list.find_partition(&name, number).expect("we have listed it");
                found.error().and(match found.offset() {
                    Offset::Offset(offset) => Ok(offset),
                    _ => Err(KafkaError::MetadataFetch(Code::OffsetNotAvailable)),
                })
            };
            (0..count as i32).map(offset).collect::<Result<Vec<_>, _>>()
        };
        let (starts, ends) = (edge(Offset::Beginning)?, edge(Offset::End)?);
        Ok(starts.into_iter().zip(ends).map(|(start, end)| start..end).collect())
    });
    read.await.map(Some)
}

pub async fn create(kafka: &Kafka, topic: &str, shape: TopicShape<'_>) -> Result<u32> {
    if let Some(count) = partitions(kafka, topic).await? {
        return Ok(count);
    }
    let (settings, doing) = (&kafka.settings, format!("create the topic {topic}"));
    let count = settings.partitions.map(u32::from).or(shape.partitions);
    let copies = settings.replication_factor.map_or(CLUSTER_DEFAULT, i32::from);
    let count = count.map_or(CLUSTER_DEFAULT, |count| count as i32);
    let mut new = NewTopic::new(topic, count, TopicReplication::Fixed(copies));
    new.config = shape.settings.to_vec();
    let created = kafka.administer(&doing, |admin, options| admin.create_topics([&new], options));
    if let Some(Err((_, code))) = created.await?.pop()
        && code != Code::TopicAlreadyExists
    {
        return Err(kafka.failure(&doing, code, ""));
    }
    // The brokers learn of a new topic a moment after the controller.
    let began = Instant::now();
    while began.elapsed() < TIMEOUT {
        match offsets(kafka, topic).await {
            Ok(Some(held)) => return Ok(held.len() as u32),
            Err(error) if !error.is_transient() => return Err(error),
            _ => tokio::time::sleep(SPREAD_INTERVAL).await,
        }
    }
    Err(Error::transient(format!("the new topic {topic} has no leader yet")))
}

pub async fn delete(kafka: &Kafka, topic: &str) -> Result<()> {
    if partitions(kafka, topic).await?.is_none() {
        return Ok(());
    }
    let doing = format!("delete the topic {topic}");
    let deleted = kafka.administer(&doing, |admin, options| admin.delete_topics(&[topic], options));
    match deleted.await?.pop() {
        Some(Err((_, code))) if code != Code::UnknownTopicOrPartition => {
            Err(kafka.failure(&doing, code, ""))
        }
        _ => Ok(()),
    }
}

pub async fn discard(kafka: &Kafka, ends: &[(Partition, i64)]) -> Result<()> {
    let (doing, ends) = ("discard messages", list(ends));
    let result = kafka.administer(doing, |admin, options| admin.delete_records(&ends, options));
    let failed = result.await?.elements().iter().find_map(|partition| partition.error().err());
    failed.map_or(Ok(()), |error| Err(kafka.failure(doing, code(&error), "")))
}

/// The topic's `max.message.bytes`, or Kafka's default if this account may not see it.
pub async fn size_limit(kafka: &Kafka, topic: &str) -> Result<usize> {
    if partitions(kafka, topic).await?.is_none() {
        return Err(Error::transient(format!("the topic {topic} does not exist")));
    }
    let (doing, resource) =
        (format!("read the settings of {topic}"), ResourceSpecifier::Topic(topic));
    let limit = kafka.number_setting(&doing, &resource, "max.message.bytes").await?;
    Ok(limit.unwrap_or(DEFAULT_MAX_MESSAGE_BYTES))
}

pub fn list(offsets: &[(Partition, i64)]) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (Partition { topic, number }, offset) in offsets {
        let added = list.add_partition_offset(topic, *number as i32, Offset::Offset(*offset));
        added.expect("offsets are not negative");
    }
    list
}
