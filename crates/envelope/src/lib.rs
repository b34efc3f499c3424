//! Debezium's JSON messages, written and read. Nothing here does I/O.

pub mod read;
