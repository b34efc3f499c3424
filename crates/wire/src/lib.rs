//! Database wire formats. Nothing here knows a socket.

pub mod binlog;
pub mod copy_binary;
pub mod copy_text;
pub mod mysql;
pub mod pgoutput;
pub mod protocol;
pub mod replication;
pub mod text_array;

/// Bytes that are not the message they should be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Malformed;

impl From<bytes::TryGetError> for Malformed {
    fn from(_: bytes::TryGetError) -> Self {
        Self
    }
}
