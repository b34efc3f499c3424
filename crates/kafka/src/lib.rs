//! Apache Kafka as a [`Broker`](segue_core::Broker).
