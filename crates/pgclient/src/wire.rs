//! A socket and its inbox: sends bytes and receives messages, whatever they mean.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use segue_net::tls::TlsStream;
use socket2::SockRef;
use tokio::io::AsyncWrite;
use tokio::net::{TcpStream, UnixStream};

use crate::inbox::{Frame, Inbox};
use crate::{Error, Result, Stream};

const READ_BYTES: usize = 256 << 10;

pub(crate) trait Transport: Stream {
    fn socket(&self) -> SockRef<'_>;
}

impl Transport for TcpStream {
    fn socket(&self) -> SockRef<'_> {
        self.into()
    }
}

impl Transport for UnixStream {
    fn socket(&self) -> SockRef<'_> {
        self.into()
    }
}

impl Transport for TlsStream<Box<dyn Transport>> {
    fn socket(&self) -> SockRef<'_> {
        self.get_ref().0.socket()
    }
}

pub(crate) struct Wire {
    pub stream: Box<dyn Transport>,
    pub inbox: Inbox,
}

impl Wire {
    pub fn new(stream: Box<dyn Transport>) -> Self {
        Self { stream, inbox: Inbox::default() }
    }

    /// Reads whenever it cannot write, because the server stops reading when its output is full.
    pub async fn send(&mut self, mut data: impl Buf) -> Result<()> {
        let sent = poll_fn(|cx| {
            if let Poll::Ready(written) = self.poll_write_all(cx, &mut data) {
                return Poll::Ready(written.map_err(Error::from));
            }
            loop {
                ready!(self.poll_read(cx))?;
            }
        });
        let Err(error) = sent.await else { return Ok(()) };
        // Lets the runtime notice the server's last words before they are looked for.
        tokio::task::yield_now().await;
        while let Ok(true) = self.read_if_ready().await {}
        Err(self.inbox.last_error().map_or(error, Error::from))
    }

    pub async fn receive(&mut self) -> Result<Frame> {
        loop {
            match self.inbox.next()? {
                Some(frame) => return Ok(frame),
                None => self.read().await?,
            }
        }
    }

    pub async fn read(&mut self) -> Result<()> {
        poll_fn(|cx| self.poll_read(cx)).await.map(drop)
    }

    /// Never waits; tells whether anything had arrived.
    pub async fn read_if_ready(&mut self) -> Result<bool> {
        poll_fn(|cx| Poll::Ready(Ok(self.poll_read(cx)?.is_ready()))).await
    }

    /// Whether the peer is still there and has said nothing more, such as a parting FATAL.
    pub fn is_quiet(&self) -> bool {
        let peeked = self.stream.socket().peek(&mut [MaybeUninit::uninit()]);
        self.inbox.unread_bytes() == 0
            && peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<Result<usize>> {
        self.inbox.poll_read(cx, &mut self.stream, READ_BYTES)
    }

    fn poll_write_all(&mut self, cx: &mut Context, data: &mut impl Buf) -> Poll<io::Result<()>> {
        while data.has_remaining() {
            let mut slices = [IoSlice::new(&[]); 2];
            let count = data.chunks_vectored(&mut slices);
            match ready!(Pin::new(&mut self.stream).poll_write_vectored(cx, &slices[..count]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => data.advance(written),
            }
        }
        Pin::new(&mut self.stream).poll_flush(cx)
    }
}
