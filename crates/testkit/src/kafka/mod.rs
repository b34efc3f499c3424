//! A real Apache Kafka broker, and a client that shares no code with Segue's.

mod broker;
mod client;
pub(crate) mod settings;

pub use broker::Broker;
pub use client::Message;
pub use rdkafka;
pub use settings::{PASSWORD, USER};
