//! What `show` says about the topic.

use segue_core::{Database, Error, Position, Result};
use serde::Serialize;

use super::Via;
use super::records::{Consumed, Relay};
use crate::state;

#[derive(Debug, Serialize)]
pub struct ViaStatus {
    pub topic: String,
    pub appliers: usize,
    /// For each partition, the messages that are not applied yet.
    pub waiting: Vec<u64>,
    /// Why the broker does not tell.
    pub error: Option<Error>,
}

impl Via {
    /// Also returns the position that all partitions have applied, if the topic is in use under
    /// this `version` of the writable side's fence.
    pub(crate) async fn status(
        &self,
        target: &dyn Database,
        version: u64,
    ) -> Result<(ViaStatus, Option<Position>)> {
        let relay = state::one::<Relay>(target).await?.filter(|relay| relay.version == version);
        let consumed = Consumed::all(target).await?;
        let topic = self.topic.to_string();
        let mut status = ViaStatus { topic, appliers: 0, waiting: Vec::new(), error: None };
        let held = async {
            let held = self.broker.offsets(&self.topic).await?;
            status.appliers = self.broker.members(&self.topic).await?;
            Ok(held.unwrap_or_default())
        };
        let held: Result<Vec<_>> = held.await;
        status.error = held.as_ref().err().cloned();
        let Some(relay) = relay else { return Ok((status, None)) };
        for ((held, consumed), end) in held.iter().flatten().zip(&consumed).zip(&relay.ends) {
            let waiting = if consumed.position < *end { held.end - consumed.offset } else { 0 };
            status.waiting.push(waiting.max(0) as u64);
        }
        let applied = Consumed::behind(&consumed, &relay.ends);
        Ok((status, applied.or(Some(relay.confirmed.position))))
    }
}
