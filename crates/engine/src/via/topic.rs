//! Checking, creating and deleting the topic.

use std::time::{Duration, Instant};

use segue_core::{Error, Finding, Result, Severity, TopicShape};

use super::Via;
use super::appliers::pace;
use super::records::Topic;
use crate::failpoint;
use crate::side::Side;
use crate::state::{self, Record};

/// Messages stay until they are applied, however long that takes; the worker trims them then.
const SHAPE: TopicShape<'static> = TopicShape {
    partitions: Some(6),
    settings: &[
        ("cleanup.policy", "delete"),
        ("retention.ms", "-1"),
        ("retention.bytes", "-1"),
        ("segment.bytes", "134217728"),
        ("unclean.leader.election.enable", "false"),
    ],
};
const LEAVE_PATIENCE: Duration = Duration::from_secs(5);

impl Via {
    /// What keeps a new workflow from using the topic.
    pub async fn check(&self) -> Option<Finding> {
        let usable = async {
            self.exists_unused().await?;
            // It fails on a cluster where appliers could form no group.
            self.broker.members(&self.topic).await
        };
        let Error { message, hint, .. } = usable.await.err()?;
        let remedy = hint.unwrap_or_else(|| "check the broker, and the URL of --via".to_owned());
        Some(Finding::new(Severity::Blocker, "via", message, remedy))
    }

    /// Whether the topic exists. Fails if someone else seems to be using it.
    async fn exists_unused(&self) -> Result<bool> {
        let held = self.broker.offsets(&self.topic).await?;
        if held.iter().flatten().any(|held| !held.is_empty()) {
            return Err(Error::failed(format!("the topic {} holds messages", self.topic))
                .hint("delete it, or name another one: --via kafka://host:9092/TOPIC"));
        }
        Ok(held.is_some())
    }

    pub(crate) async fn create(&self, target: &Side) -> Result<()> {
        if state::one::<Topic>(&*target.database).await?.is_none() {
            let created = !self.exists_unused().await?;
            store(target, Topic { created, ended: false }).await?;
        }
        failpoint::around("via.create", self.broker.create_topic(&self.topic, SHAPE))
            .await
            .map(drop)
    }

    /// Sends the appliers away, and deletes what Segue created. A lost broker does not keep the
    /// workflow from ending.
    pub(crate) async fn end(&self, target: &Side) -> Result<()> {
        let Some(topic) = state::one::<Topic>(&*target.database).await? else { return Ok(()) };
        store(target, Topic { ended: true, ..topic }).await?;
        let delete = async {
            let began = Instant::now();
            let has_members = async || self.broker.members(&self.topic).await.is_ok_and(|n| n > 0);
            while has_members().await && began.elapsed() < LEAVE_PATIENCE {
                pace(began).await;
            }
            if topic.created {
                self.broker.delete_topic(&self.topic).await?;
            }
            // It keeps no offsets, so the broker drops it anyway once its last member has left.
            let _ = self.broker.delete_group(&self.topic).await;
            Ok::<_, Error>(())
        };
        if let Err(error) = delete.await
            && topic.created
        {
            tracing::warn!("the topic {} is left for you to delete: {error}", self.topic);
        }
        Ok(())
    }
}

async fn store(target: &Side, topic: Topic) -> Result<()> {
    let mut writer = target.writer().await?;
    topic.put(&mut *writer);
    failpoint::commit(&mut *writer, "via.topic").await
}
