//! Membership of a consumer group, which only shares out partitions: the member reads nothing.

use std::time::Duration;

use async_trait::async_trait;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};
use segue_core::{Error, Member, Result};
use tokio::sync::{mpsc, oneshot};

use crate::Kafka;
use crate::error::code;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const LEAVE_PATIENCE: Duration = Duration::from_secs(2);

const SETTINGS: &[(&str, &str)] = &[
    ("enable.auto.commit", "false"),
    ("partition.assignment.strategy", "roundrobin"),
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "500"),
    // A stalled member holds up a rebalance for at most this long.
    ("max.poll.interval.ms", "60000"),
];

pub struct GroupMember {
    shares: mpsc::UnboundedReceiver<Result<Vec<u32>>>,
    left: oneshot::Receiver<()>,
}

struct Reports {
    kafka: Kafka,
    doing: String,
    shares: mpsc::UnboundedSender<Result<Vec<u32>>>,
}

impl ClientContext for Reports {
    fn error(&self, error: KafkaError, reason: &str) {
        let failure = self.kafka.failure(&self.doing, code(&error), reason);
        if !failure.is_transient() || code(&error) == Code::Fatal {
            let _ = self.shares.send(Err(failure));
        }
    }
}

impl ConsumerContext for Reports {
    fn rebalance(
        &self,
        client: &BaseConsumer<Self>,
        event: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        let mut share = Vec::new();
        let _ = if Code::from(event) == Code::AssignPartitions {
            share.extend(partitions.elements().iter().map(|it| it.partition() as u32));
            client.assign(&TopicPartitionList::new())
        } else {
            client.unassign()
        };
        let _ = self.shares.send(Ok(share));
    }
}

impl GroupMember {
    pub fn join(kafka: &Kafka, group: &str, topic: &str) -> Result<Self> {
        let ((sender, shares), (has_left, left)) = (mpsc::unbounded_channel(), oneshot::channel());
        let doing = format!("join the consumer group {group}");
        let reports = Reports { kafka: kafka.clone(), doing: doing.clone(), shares: sender };
        let mut config = kafka.settings.config(SETTINGS);
        let client = config.set("group.id", group).create_with_context(reports);
        let client: BaseConsumer<_> = client.map_err(|error| kafka.unusable(error))?;
        client.subscribe(&[topic]).map_err(|error| kafka.failure(&doing, code(&error), ""))?;
        std::thread::spawn(move || {
            while !client.context().shares.is_closed() {
                client.poll(POLL_INTERVAL);
            }
            drop(client);
            has_left.send(())
        });
        Ok(Self { shares, left })
    }
}

#[async_trait]
impl Member for GroupMember {
    async fn next_share(&mut self) -> Result<Vec<u32>> {
        self.shares.recv().await.unwrap_or_else(|| Err(Error::transient("the group was left")))
    }

    async fn leave(self: Box<Self>) {
        drop(self.shares);
        let _ = tokio::time::timeout(LEAVE_PATIENCE, self.left).await;
    }
}
