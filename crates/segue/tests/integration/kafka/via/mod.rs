//! Moves whose changes pass through a topic.

mod engines;
mod faults;
mod lifecycle;
mod mongo;
mod postcodes;

use segue_testkit::kafka::Broker;
use segue_testkit::{Process, eventually};

use crate::support::{Environment, Fixture};

/// A topic of the test's own on the shared broker.
struct Buffer {
    broker: Broker,
    topic: String,
    url: String,
}

impl Buffer {
    /// The group soon notices an applier that has died.
    fn new() -> Self {
        let broker = Broker::shared();
        let topic = broker.unused_name();
        let url = broker.url(&format!("{topic}?session.timeout.ms=1500&heartbeat.interval.ms=100"));
        Self { broker, topic, url }
    }

    fn options(&self) -> [&str; 2] {
        ["--via", &self.url]
    }

    /// How many messages each partition has been sent.
    fn sent(&self) -> Vec<i64> {
        self.broker.offsets(&self.topic).iter().map(|held| held.end).collect()
    }

    #[track_caller]
    fn wait_for_appliers(&self, count: usize) {
        eventually("the group has its members", || {
            self.broker.group_members(&self.topic) == Some(count)
        });
    }
}

impl<D> Fixture<D> {
    fn start_applier(&self, environment: Environment) -> Process {
        self.spawn("run", &["--role", "apply"], environment)
    }
}
