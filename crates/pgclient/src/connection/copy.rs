//! COPY in each direction, shaped for relaying one server's output to another.

use bytes::{Buf, Bytes, BytesMut};
use postgres_protocol::message::frontend;

use super::{Connection, State};
use crate::{Error, ReplicationReader, ReplicationWriter, Result, replication};

const CHUNK_BYTES: usize = 256 << 10;
/// The server buffers a whole CopyData message, so large data is sent as several.
pub(super) const COPY_MESSAGE_BYTES: usize = 1 << 20;

/// Whole rows of COPY output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CopyChunk {
    pub data: Bytes,
    /// The number of CopyData messages. In binary format the trailer counts as one.
    pub rows: u64,
}

impl Connection {
    /// Starts a `COPY … TO STDOUT`.
    pub async fn copy_out(&mut self, sql: &str) -> Result<()> {
        self.start_copy(sql, b'H').await?;
        self.state = State::CopyOut;
        Ok(())
    }

    /// Up to 256 kB of rows, or one larger row. `None` once the COPY has succeeded.
    pub async fn copy_read(&mut self) -> Result<Option<CopyChunk>> {
        self.enter(State::CopyOut)?;
        let (mut data, mut rows) = (Vec::with_capacity(CHUNK_BYTES), 0);
        loop {
            let Some(frame) = self.wire.inbox.next()? else {
                self.wire.read().await?;
                continue;
            };
            let body = self.wire.inbox.body(&frame);
            match frame.tag {
                b'd' if data.len() + body.len() <= CHUNK_BYTES => {
                    data.extend_from_slice(body);
                    rows += 1;
                }
                b'd' | b'c' if rows > 0 => {
                    self.wire.inbox.put_back(frame);
                    self.state = State::CopyOut;
                    return Ok(Some(CopyChunk { data: data.into(), rows }));
                }
                b'd' => {
                    self.state = State::CopyOut;
                    return Ok(Some(CopyChunk { data: self.wire.inbox.take_body(frame), rows: 1 }));
                }
                b'c' => return self.outcomes().await.map(|_| None),
                b'E' => return Err(self.recover(frame).await),
                _ if self.absorb(&frame) => {}
                tag => return Err(Error::unexpected(tag)),
            }
        }
    }

    /// Starts a `COPY … FROM STDIN`.
    pub async fn copy_in(&mut self, sql: &str) -> Result<()> {
        self.start_copy(sql, b'G').await?;
        self.state = State::CopyIn;
        Ok(())
    }

    /// Sends data, cut anywhere. A server error ends the COPY and leaves the connection usable.
    pub async fn copy_write(&mut self, data: &[u8]) -> Result<()> {
        self.enter(State::CopyIn)?;
        for piece in data.chunks(COPY_MESSAGE_BYTES) {
            let mut header = [b'd'; 5];
            header[1..].copy_from_slice(&(piece.len() as u32 + 4).to_be_bytes());
            self.wire.send(Buf::chain(&header[..], piece)).await?;
            self.check_for_early_error().await?;
        }
        self.state = State::CopyIn;
        Ok(())
    }

    /// Ends the data and returns the number of rows written.
    pub async fn copy_finish(&mut self) -> Result<u64> {
        self.enter(State::CopyIn)?;
        let mut request = BytesMut::new();
        frontend::copy_done(&mut request);
        self.wire.send(request).await?;
        let outcomes = self.outcomes().await?;
        outcomes.first().map(|copy| copy.affected).ok_or_else(|| Error::malformed("end of COPY"))
    }

    /// Runs `START_REPLICATION`, which takes over the connection.
    pub async fn copy_both(mut self, sql: &str) -> Result<(ReplicationReader, ReplicationWriter)> {
        self.start_copy(sql, b'W').await?;
        Ok(replication::split(self.wire))
    }

    async fn start_copy(&mut self, sql: &str, response_tag: u8) -> Result<()> {
        self.send_simple(sql).await?;
        while let Some(frame) = self.reply().await? {
            match frame.tag {
                tag if tag == response_tag => return Ok(()),
                // The results of statements before the COPY.
                b'T' | b'D' | b'C' | b'I' => {}
                tag => return Err(Error::unexpected(tag)),
            }
        }
        Err(Error::Protocol("the statement did not start a COPY".into()))
    }

    /// After an error the server leaves COPY by itself and discards the data still on its way.
    async fn check_for_early_error(&mut self) -> Result<()> {
        loop {
            match self.wire.inbox.next()? {
                Some(frame) if frame.tag == b'E' => return Err(self.recover(frame).await),
                Some(frame) if self.absorb(&frame) => {}
                Some(frame) => return Err(Error::unexpected(frame.tag)),
                None if self.wire.read_if_ready().await? => {}
                None => return Ok(()),
            }
        }
    }
}
