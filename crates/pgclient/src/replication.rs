//! The two directions of a replication stream.

use std::future::poll_fn;
use std::task::Poll;
use std::{io, mem};

use bytes::BytesMut;
use postgres_protocol::message::frontend::CopyData;
use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf};

use crate::inbox::Inbox;
use crate::wire::{Transport, Wire};
use crate::{Error, Result, ServerError};

const FILL_BYTES: usize = 1 << 20;

pub(crate) fn split(wire: Wire) -> (ReplicationReader, ReplicationWriter) {
    let (read_half, write_half) = tokio::io::split(wire.stream);
    let early_bytes = wire.inbox.unread_bytes();
    (
        ReplicationReader { stream: read_half, inbox: wire.inbox, early_bytes },
        ReplicationWriter { stream: write_half, unsent: BytesMut::new() },
    )
}

/// Call [`fill`](Self::fill), then [`next`](Self::next) until it returns `None`, and repeat.
pub struct ReplicationReader {
    stream: ReadHalf<Box<dyn Transport>>,
    inbox: Inbox,
    /// What came with the server's first reply; the first `fill` must not wait for more.
    early_bytes: usize,
}

impl ReplicationReader {
    /// Waits for data, takes what the socket has up to 1 MB, and returns the count. Cancel-safe.
    pub async fn fill(&mut self) -> Result<usize> {
        poll_fn(|cx| {
            let mut total = mem::take(&mut self.early_bytes);
            while total < FILL_BYTES {
                match self.inbox.poll_read(cx, &mut self.stream, FILL_BYTES - total) {
                    Poll::Ready(Ok(count)) => total += count,
                    // A broken socket stays broken, so the next call reports it.
                    _ if total > 0 => break,
                    Poll::Ready(Err(error)) => {
                        return Poll::Ready(Err(self
                            .inbox
                            .last_error()
                            .map_or(error, Error::from)));
                    }
                    Poll::Pending => return Poll::Pending,
                }
            }
            Poll::Ready(Ok(total))
        })
        .await
    }

    /// The next whole CopyData payload that is already buffered.
    #[expect(clippy::should_implement_trait, reason = "an Iterator cannot lend its items")]
    pub fn next(&mut self) -> Result<Option<&[u8]>> {
        while let Some(frame) = self.inbox.next()? {
            match frame.tag {
                b'd' => return Ok(Some(self.inbox.body(&frame))),
                b'N' | b'S' => {}
                b'E' => return Err(ServerError::decode(self.inbox.body(&frame)).into()),
                // A server that shuts down sends CommandComplete with no CopyDone.
                b'c' | b'C' => {
                    let reason = "the server ended the replication stream";
                    return Err(io::Error::new(io::ErrorKind::ConnectionAborted, reason).into());
                }
                tag => return Err(Error::unexpected(tag)),
            }
        }
        Ok(None)
    }
}

pub struct ReplicationWriter {
    stream: WriteHalf<Box<dyn Transport>>,
    unsent: BytesMut,
}

impl ReplicationWriter {
    /// Sends one CopyData message. If the future is dropped, the next call sends the rest first.
    pub async fn send(&mut self, payload: &[u8]) -> Result<()> {
        CopyData::new(payload).map_err(Error::unsendable)?.write(&mut self.unsent);
        self.stream.write_all_buf(&mut self.unsent).await?;
        Ok(self.stream.flush().await?)
    }
}
