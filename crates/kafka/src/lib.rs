//! Apache Kafka as a [`Broker`].

mod consumer;
mod coordinator;
mod error;
mod ledger;
mod member;
mod producer;
mod session;
mod topics;
mod transaction;
mod url;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use segue_core::{Broker, Consumer, Error, Member, Partition, Producer, Result, TopicShape};

use crate::coordinator::GROUPS;
use crate::session::{Session, TIMEOUT};
use crate::url::Settings;

#[derive(Clone)]
pub struct Kafka {
    settings: Arc<Settings>,
    session: Arc<Mutex<Option<Arc<Session>>>>,
}

impl Kafka {
    /// Opens no connection yet.
    pub fn new(url: &str) -> Result<Self> {
        // By default OpenSSL frees its state at exit, which crashes the clients' threads.
        openssl_sys::init();
        Ok(Self { settings: Arc::new(Settings::parse(url)?), session: Arc::default() })
    }

    async fn require_groups(&self) -> Result<()> {
        let Some(cause) = GROUPS.obstacle(self).await? else { return Ok(()) };
        let message =
            format!("kafka://{} cannot run consumer groups: {cause}", self.settings.servers);
        Err(Error::failed(message).hint(format!(
            "start more brokers, or lower {} in their settings and restart them",
            GROUPS.setting
        )))
    }
}

#[async_trait]
impl Broker for Kafka {
    fn address(&self) -> String {
        let path = self.path().map(|path| format!("/{path}")).unwrap_or_default();
        format!("kafka://{}{path}", self.settings.servers)
    }

    fn path(&self) -> Option<&str> {
        self.settings.path.as_deref()
    }

    fn option(&self, name: &str) -> Option<&str> {
        self.settings.options.get(name).map(String::as_str)
    }

    async fn topics(&self) -> Result<Vec<String>> {
        self.ask("list the topics", |probe| {
            let metadata = probe.fetch_metadata(None, TIMEOUT)?;
            Ok(metadata.topics().iter().map(|topic| topic.name().to_owned()).collect())
        })
        .await
    }

    async fn offsets(&self, topic: &str) -> Result<Option<Vec<Range<i64>>>> {
        topics::offsets(self, topic).await
    }

    async fn create_topic(&self, topic: &str, shape: TopicShape<'_>) -> Result<u32> {
        topics::create(self, topic, shape).await
    }

    async fn delete_topic(&self, topic: &str) -> Result<()> {
        topics::delete(self, topic).await
    }

    async fn producer(&self) -> Result<Box<dyn Producer>> {
        Ok(Box::new(producer::KafkaProducer::new(self.clone())))
    }

    async fn sole_producer(&self, name: &str) -> Result<Box<dyn Producer>> {
        if !transaction::are_in_use(self).await? {
            return self.producer().await;
        }
        Ok(Box::new(producer::KafkaProducer::sole(self.clone(), name).await?))
    }

    async fn read(&self, starts: &[(Partition, i64)]) -> Result<Box<dyn Consumer>> {
        Ok(Box::new(consumer::KafkaConsumer::open(self, starts).await?))
    }

    async fn discard(&self, ends: &[(Partition, i64)]) -> Result<()> {
        topics::discard(self, ends).await
    }

    async fn join(&self, group: &str, topic: &str) -> Result<Box<dyn Member>> {
        self.require_groups().await?;
        Ok(Box::new(member::GroupMember::join(self, group, topic)?))
    }

    async fn members(&self, group: &str) -> Result<usize> {
        let name = group.to_owned();
        let doing = format!("describe the consumer group {group}");
        let count = self.ask(&doing, move |probe| {
            let list = probe.fetch_group_list(Some(&name), TIMEOUT)?;
            Ok(list.groups().iter().map(|group| group.members().len()).sum())
        });
        match count.await? {
            0 => self.require_groups().await.map(|()| 0),
            count => Ok(count),
        }
    }

    async fn delete_group(&self, group: &str) -> Result<()> {
        let doing = format!("delete the consumer group {group}");
        let deleted =
            self.administer(&doing, |admin, options| admin.delete_groups(&[group], options));
        match deleted.await?.pop() {
            Some(Err((_, code))) if code != Code::GroupIdNotFound => {
                Err(self.failure(&doing, code, ""))
            }
            _ => Ok(()),
        }
    }
}
