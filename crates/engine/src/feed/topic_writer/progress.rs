//! A feed's progress: values by name, in a compacted topic of its own.

use std::collections::BTreeMap;

use segue_core::{Broker, Error, Partition, Result, WorkflowName};
use serde::de::DeserializeOwned;

/// Starts the names of the values that stand for topics that the feed created.
pub(super) const CREATED: &str = "created/";

#[derive(Debug, Default)]
pub struct Progress(pub(super) BTreeMap<String, Vec<u8>>);

impl Progress {
    pub fn topic(name: &WorkflowName) -> String {
        format!("_segue.{name}.progress")
    }

    /// What has been committed. Only reads.
    pub async fn read(broker: &dyn Broker, name: &WorkflowName) -> Result<Self> {
        let (topic, mut values) = (Self::topic(name), BTreeMap::new());
        let held = broker.offsets(&topic).await?.and_then(|held| held.into_iter().next());
        let Some(held) = held.filter(|held| !held.is_empty()) else { return Ok(Self(values)) };
        let partition = Partition { topic: topic.into(), number: 0 };
        let mut consumer = broker.read(&[(partition, held.start)]).await?;
        loop {
            let fetched = consumer.next().await?;
            for message in fetched.messages {
                let key = String::from_utf8_lossy(&message.key.unwrap_or_default()).into_owned();
                match message.value {
                    Some(value) => values.insert(key, value.to_vec()),
                    None => values.remove(&key),
                };
            }
            if !fetched.ends.is_empty() {
                return Ok(Self(values));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let parse = |value: &Vec<u8>| {
            serde_json::from_slice(value).map_err(|error| {
                Error::failed(format!("the progress '{key}' in Kafka is damaged: {error}"))
                    .hint("abort the workflow, and start again")
            })
        };
        self.0.get(key).map(parse).transpose()
    }

    /// The keys that start with `prefix`.
    pub fn keys<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        let keys = self.0.range(prefix.to_owned()..).map(|(key, _)| key.as_str());
        keys.take_while(move |key| key.starts_with(prefix))
    }

    /// The topics that the feed created.
    pub fn created(&self) -> Vec<String> {
        self.keys(CREATED).map(|key| key[CREATED.len()..].to_owned()).collect()
    }
}
