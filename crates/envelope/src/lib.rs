//! Debezium's JSON messages, written and read. Nothing here does I/O.

pub mod read;
mod write;

pub use write::{Change, Envelope, Messages, Old, Origin, Rules, Stamp};
