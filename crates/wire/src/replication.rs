//! The envelope of PostgreSQL's streaming replication protocol.

use bytes::{Buf, BufMut};
use segue_core::Position;

use crate::Malformed;
use crate::pgoutput::EPOCH_OFFSET_MICROS;

/// Start of the data, end of the log, and the server's clock.
const DATA_HEADER_BYTES: usize = 24;

#[derive(Debug, PartialEq, Eq)]
pub enum ServerMessage<'a> {
    Data(&'a [u8]),
    /// The server has decoded its log up to `sent`.
    Keepalive {
        sent: Position,
    },
}

#[inline]
pub fn parse(mut payload: &[u8]) -> Result<ServerMessage<'_>, Malformed> {
    match payload.try_get_u8()? {
        b'w' => payload.get(DATA_HEADER_BYTES..).map(ServerMessage::Data).ok_or(Malformed),
        b'k' => Ok(ServerMessage::Keepalive { sent: Position(payload.try_get_u64()?) }),
        _ => Err(Malformed),
    }
}

/// Reports `durable` as written, flushed and applied, and asks for a keepalive in return.
pub fn status_update(durable: Position, unix_micros: i64) -> Vec<u8> {
    let mut message = vec![b'r'];
    (0..3).for_each(|_| message.put_u64(durable.0));
    message.put_i64(unix_micros - EPOCH_OFFSET_MICROS);
    message.put_u8(1);
    message
}
