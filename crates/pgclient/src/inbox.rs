//! Splits the bytes from the server into messages, without copying them.

use std::{mem, ops::Range, pin::pin, task::Context, task::Poll, task::ready};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{Error, Result, ServerError};

const HEADER_BYTES: usize = 5;
/// The server's own allocation limit, and room for headers.
const MAX_MESSAGE_BYTES: usize = (1 << 30) + (1 << 20);
/// A buffer that grew past this is shrunk once it is mostly empty.
const RETAINED_BYTES: usize = 4 << 20;

/// A whole message. Its body can be looked up until the inbox next reads or is compacted.
pub(crate) struct Frame {
    pub tag: u8,
    body: Range<usize>,
}

#[derive(Default)]
pub(crate) struct Inbox {
    bytes: Vec<u8>,
    consumed: usize,
}

impl Inbox {
    pub fn unread_bytes(&self) -> usize {
        self.bytes.len() - self.consumed
    }

    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.consumed..]
    }

    pub fn next(&mut self) -> Result<Option<Frame>> {
        let frame = self.frame_at(self.consumed)?;
        if let Some(frame) = &frame {
            self.consumed = frame.body.end;
        }
        Ok(frame)
    }

    /// Makes the frame just returned by [`Inbox::next`] the next one again.
    pub fn put_back(&mut self, frame: Frame) {
        self.consumed = frame.body.start - HEADER_BYTES;
    }

    pub fn body(&self, frame: &Frame) -> &[u8] {
        &self.bytes[frame.body.clone()]
    }

    /// Gives the buffer away with the body, so that a huge row is never held twice.
    pub fn take_body(&mut self, frame: Frame) -> Bytes {
        let unread = self.bytes[mem::take(&mut self.consumed)..].to_vec();
        Bytes::from(mem::replace(&mut self.bytes, unread)).slice(frame.body)
    }

    /// The last unread error, which explains a closed connection better than the socket can.
    pub fn last_error(&self) -> Option<ServerError> {
        let after = |offset| self.frame_at(offset).ok().flatten();
        std::iter::successors(after(self.consumed), |frame| after(frame.body.end))
            .filter(|frame| frame.tag == b'E')
            .last()
            .map(|frame| ServerError::decode(self.body(&frame)))
    }

    pub fn compact(&mut self) {
        self.bytes.drain(..mem::take(&mut self.consumed));
        if self.bytes.capacity() > RETAINED_BYTES && self.bytes.len() < RETAINED_BYTES / 4 {
            self.bytes.shrink_to(RETAINED_BYTES / 2);
        }
    }

    /// Reads once. The buffer grows with what arrives, never with what a header announces.
    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        stream: &mut (impl AsyncRead + Unpin),
        limit_bytes: usize,
    ) -> Poll<Result<usize>> {
        self.compact();
        self.bytes.reserve(limit_bytes);
        let mut limited = stream.take(limit_bytes as u64);
        Poll::Ready(match ready!(pin!(limited.read_buf(&mut self.bytes)).poll(cx))? {
            0 => Err(Error::closed()),
            count => Ok(count),
        })
    }

    fn frame_at(&self, offset: usize) -> Result<Option<Frame>> {
        let Some(&[tag, length @ ..]) = self.bytes[offset..].first_chunk::<HEADER_BYTES>() else {
            return Ok(None);
        };
        let length = u32::from_be_bytes(length) as usize;
        if !(4..=MAX_MESSAGE_BYTES).contains(&length) {
            return Err(Error::malformed("message length; is this a PostgreSQL server?"));
        }
        let body = offset + HEADER_BYTES..offset + 1 + length;
        Ok((body.end <= self.bytes.len()).then_some(Frame { tag, body }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding(bytes: &[u8]) -> Inbox {
        Inbox { bytes: bytes.to_vec(), consumed: 0 }
    }

    #[test]
    fn impossible_lengths_are_errors() {
        assert!(holding(b"d\0\0\0\x03").next().is_err());
        assert!(holding(b"d\xff\xff\xff\xff").next().is_err());
        assert!(holding(b"d\x3f\xff\xff\xff").next().unwrap().is_none());
    }

    #[test]
    fn the_buffer_shrinks_after_a_large_message() {
        let mut inbox = holding(b"d\x01\0\0\0");
        inbox.bytes.resize(1 + (1 << 24), 0);
        inbox.bytes.extend(b"Z\0\0\0\x05I");
        assert_eq!(inbox.next().unwrap().unwrap().tag, b'd');
        inbox.compact();
        assert!(inbox.bytes.capacity() <= RETAINED_BYTES);
        assert_eq!(inbox.next().unwrap().unwrap().tag, b'Z');
    }
}
