//! Kafka as a source, a target and a buffer.

mod publish;
mod security;
mod subscribe;
mod via;
