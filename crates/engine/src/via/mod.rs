//! `--via`: the forward stream passes through a topic, which any number of appliers share.
//!
//! The worker sends batches, and once the broker has acknowledged them, confirms them in the
//! target. A partition's applier takes only confirmed batches, and commits its place with the
//! data. A new term resumes at the last confirmed batch, so whatever else an earlier one sent,
//! whole, in part or late, is dropped.

mod admit;
mod appliers;
mod attend;
mod message;
mod partition;
mod records;
mod relay;
mod route;
mod send;
mod shift;
mod status;
mod topic;

use std::sync::Arc;

pub(crate) use admit::admit;
pub(crate) use appliers::Appliers;
pub use attend::{Outcome, attend};
use segue_core::{Broker, Direction, Partition, WorkflowName};
pub use status::ViaStatus;

use crate::term::Term;

/// The topic of a workflow. The appliers' consumer group has the same name.
#[derive(Clone)]
pub struct Via {
    broker: Arc<dyn Broker>,
    topic: Arc<str>,
}

impl Via {
    pub fn new(broker: Arc<dyn Broker>, workflow: &WorkflowName) -> Self {
        let topic = broker.path().map_or_else(|| format!("_segue.{workflow}"), str::to_owned);
        Self { broker, topic: topic.into() }
    }

    pub fn topic(&self) -> &str {
        &self.topic
    }

    fn partition(&self, number: usize) -> Partition {
        Partition { topic: self.topic.clone(), number: number as u32 }
    }
}

impl Term {
    /// `None` on the way back too, which is direct.
    pub fn via(&self) -> Option<&Via> {
        self.workflow.via.as_ref().filter(|_| self.direction() == Direction::Forward)
    }
}

fn start_an_applier(workflow: &WorkflowName) -> String {
    format!("start one: segue run {workflow} --role apply")
}
