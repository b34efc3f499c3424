//! A socket with a buffer each way. An empty buffer goes back to its thread, so that a quiet
//! connection owns none and a busy one allocates none.

use std::cell::RefCell;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{io, mem};

use segue_pgclient::Stream;
use segue_wire::protocol::Header;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// How much is read at once, and how much may wait to be written before reading stops.
const CHUNK_BYTES: usize = 32 << 10;
const POOLED_BUFFERS: usize = 32;
const FAREWELL: Duration = Duration::from_secs(1);

thread_local! {
    static POOL: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    consumed: usize,
}

impl Buffer {
    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.consumed..]
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= CHUNK_BYTES
    }

    /// For appending.
    pub fn end(&mut self) -> &mut Vec<u8> {
        if self.bytes.capacity() == 0 {
            let pooled = POOL.with_borrow_mut(Vec::pop);
            self.bytes = pooled.unwrap_or_else(|| Vec::with_capacity(CHUNK_BYTES));
        }
        &mut self.bytes
    }

    pub fn consume(&mut self, count: usize) {
        self.consumed += count;
        if self.consumed < self.bytes.len() {
            return;
        }
        let mut bytes = mem::take(self).bytes;
        bytes.clear();
        POOL.with_borrow_mut(|pool| {
            if pool.len() < POOLED_BUFFERS && (1..=4 * CHUNK_BYTES).contains(&bytes.capacity()) {
                pool.push(bytes);
            }
        });
    }

    /// Moves up to `*remaining` bytes to `to`, or drops them, and counts them off.
    pub fn pass(&mut self, remaining: &mut usize, to: Option<&mut Buffer>) {
        let count = self.unread().len().min(*remaining).min(CHUNK_BYTES);
        if let Some(to) = to {
            to.end().extend_from_slice(&self.unread()[..count]);
        }
        *remaining -= count;
        self.consume(count);
    }
}

pub struct Pipe {
    stream: Box<dyn Stream>,
    pub inbox: Buffer,
    pub outbox: Buffer,
    /// TLS may hold back what it has accepted.
    unflushed: bool,
}

impl Pipe {
    pub fn new(stream: Box<dyn Stream>, unread: Vec<u8>) -> Self {
        let inbox = Buffer { bytes: unread, consumed: 0 };
        Self { stream, inbox, outbox: Buffer::default(), unflushed: false }
    }

    /// Reads once. The buffer grows with what arrives, never with what a header announces.
    pub fn poll_fill(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        let consumed = mem::take(&mut self.inbox.consumed);
        let bytes = self.inbox.end();
        bytes.drain(..consumed);
        bytes.reserve(CHUNK_BYTES / 2);
        let read = pin!(self.stream.read_buf(bytes)).poll(cx);
        self.inbox.consume(0);
        Poll::Ready(match ready!(read)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        })
    }

    /// Reads until the inbox starts with a whole message.
    pub fn poll_message(&mut self, cx: &mut Context) -> Poll<io::Result<Header>> {
        loop {
            let unread = self.inbox.unread();
            match Header::peek(unread).map_err(|_| io::ErrorKind::InvalidData)? {
                Some(header) if header.body(unread).is_some() => return Poll::Ready(Ok(header)),
                _ => ready!(self.poll_fill(cx))?,
            }
        }
    }

    pub fn poll_flush(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        while !self.outbox.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(cx, self.outbox.unread()))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.outbox.consume(written),
            }
            self.unflushed = true;
        }
        if self.unflushed {
            ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
            self.unflushed = false;
        }
        Poll::Ready(Ok(()))
    }

    /// Writes what is left, if the peer takes it soon.
    pub async fn finish(&mut self) {
        let finish = async {
            std::future::poll_fn(|cx| self.poll_flush(cx)).await?;
            self.stream.shutdown().await
        };
        let _ = tokio::time::timeout(FAREWELL, finish).await;
    }

    /// Closing with input unread would reset the connection, and the peer could lose our last words.
    pub async fn linger(mut self) {
        let mut sink = tokio::io::sink();
        let _ = tokio::time::timeout(FAREWELL, tokio::io::copy(&mut self.stream, &mut sink)).await;
    }
}
