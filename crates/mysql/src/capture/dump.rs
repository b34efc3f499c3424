//! The connection on which the server sends its log.

use std::time::Duration;

use bytes::{BufMut, Bytes};
use segue_mysqlclient::{Error, Result};
use segue_wire::binlog::GtidSet;

use crate::session::Session;

const COM_BINLOG_DUMP: u8 = 0x12;
const COM_BINLOG_DUMP_GTID: u8 = 0x1e;
const FIRST_OFFSET: u32 = 4;
/// Heartbeats let both ends notice that the other is gone.
const HEARTBEAT: Duration = Duration::from_secs(1);
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
/// The error of a server that cannot send what was asked for.
pub const CANNOT_SEND: u16 = 1236;

pub struct Dump(Session);

impl Dump {
    /// Asks for all that is not in `passed`. Fails unless the server begins to send it.
    pub async fn start(mut session: Session, passed: &GtidSet) -> Result<(Self, Bytes)> {
        session.discard();
        // Naming any checksum says that we know them. This one spares the events before the first
        // format description from having one.
        let period = HEARTBEAT.as_nanos();
        let mut settings = format!(
            "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE',
               @master_heartbeat_period = {period}, @source_heartbeat_period = {period}"
        );
        // The server drops a reader when another one comes with the same id.
        let reader_id = fastrand::u32(1 << 31..);
        let mut command = Vec::new();
        if session.is_mariadb() {
            settings +=
                &format!(", @mariadb_slave_capability = 4, @slave_connect_state = '{passed}'");
            command.put_u8(COM_BINLOG_DUMP);
            command.put_u32_le(FIRST_OFFSET);
            command.put_u16_le(0);
            command.put_u32_le(reader_id);
        } else {
            let set = passed.encode();
            command.put_u8(COM_BINLOG_DUMP_GTID);
            command.put_u16_le(0);
            command.put_u32_le(reader_id);
            command.put_u32_le(0);
            command.put_u64_le(FIRST_OFFSET.into());
            command.put_u32_le(set.len() as u32);
            command.put_slice(&set);
        }
        session.batch(settings).await?;
        session.send_command(&command).await?;
        let mut dump = Self(session);
        let first = dump.next().await?;
        Ok((dump, first))
    }

    pub async fn next(&mut self) -> Result<Bytes> {
        let packet = tokio::time::timeout(LONGEST_SILENCE, self.0.read_packet()).await;
        event(packet.map_err(|_| ended("the server has stopped sending its binary log"))??)
    }

    /// The next event, if it has arrived.
    pub fn buffered(&mut self) -> Result<Option<Bytes>> {
        self.0.buffered_packet()?.map(event).transpose()
    }
}

fn event(mut packet: Bytes) -> Result<Bytes> {
    match bytes::Buf::try_get_u8(&mut packet) {
        Ok(0) => Ok(packet),
        _ => Err(ended("the server has ended the stream of its binary log")),
    }
}

fn ended(reason: &str) -> Error {
    Error::Io(std::io::Error::other(reason))
}
