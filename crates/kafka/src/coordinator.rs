//! Transactions and consumer groups each need an internal topic, which the cluster creates at
//! their first use. If it has too few brokers for that, it lets clients wait forever.

use rdkafka::admin::ResourceSpecifier;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use segue_core::Result;

use crate::Kafka;
use crate::session::TIMEOUT;

pub struct Coordinator {
    topic: &'static str,
    /// The brokers' setting for the number of its replicas.
    pub setting: &'static str,
}

pub const TRANSACTIONS: Coordinator = Coordinator {
    topic: "__transaction_state",
    setting: "transaction.state.log.replication.factor",
};
pub const GROUPS: Coordinator =
    Coordinator { topic: "__consumer_offsets", setting: "offsets.topic.replication.factor" };

impl Coordinator {
    /// Why the cluster cannot have it. `None` also if this account may not see the reason.
    pub async fn obstacle(&self, kafka: &Kafka) -> Result<Option<String>> {
        let (topic, doing) = (self.topic, "describe the cluster");
        let describe = kafka.ask(doing, move |probe| {
            let metadata = probe.fetch_metadata(Some(topic), TIMEOUT)?;
            let error = metadata.topics().first().and_then(|it| it.error()).map(Code::from);
            let brokers = Vec::from_iter(metadata.brokers().iter().map(|it| it.id()));
            Ok((error == Some(Code::UnknownTopicOrPartition)).then_some(brokers))
        });
        let brokers = describe.await?.unwrap_or_default();
        let Some(broker) = brokers.first().map(|id| ResourceSpecifier::Broker(*id)) else {
            return Ok(None);
        };
        let (setting, count) = (self.setting, brokers.len());
        let needed = kafka.number_setting(doing, &broker, setting).await?;
        Ok(needed
            .filter(|needed| *needed > count)
            .map(|needed| format!("its {setting} asks for {needed} brokers, and it has {count}")))
    }
}
