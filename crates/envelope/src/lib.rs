//! Debezium's JSON messages, written and read. Nothing here does I/O.

pub mod read;
mod write;

pub use write::{Change, Envelope, Messages, Old, Origin, Rules, Stamp, is_placeholder};

/// Stands for a value that the log left out.
const UNAVAILABLE: &str = "__debezium_unavailable_value";
