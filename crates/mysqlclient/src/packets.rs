//! A socket that carries packets, for either side of the protocol.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use segue_net::Stream;
use segue_wire::mysql::{HEADER_BYTES, MAX_FRAME_BYTES, first_frame, put_packet};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const SMALLEST_READ_BYTES: usize = 8 << 10;
const LARGEST_READ_BYTES: usize = 256 << 10;
/// A send buffer that grew beyond this is given back.
const KEPT_BYTES: usize = 2 << 20;

pub struct Packets {
    stream: Box<dyn Stream>,
    inbox: BytesMut,
    /// The full frames so far of a packet that has several.
    joined: Vec<u8>,
    outbox: Vec<u8>,
    /// Grows while reads fill the buffer, so that quiet connections stay small.
    read_bytes: usize,
    /// The number of the next frame to send.
    pub sequence: u8,
}

impl Packets {
    /// The largest `max_allowed_packet`, and room for a header around such a value.
    pub const MAX_BYTES: usize = (1 << 30) + MAX_FRAME_BYTES;

    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self {
            stream,
            inbox: BytesMut::new(),
            joined: Vec::new(),
            outbox: Vec::new(),
            read_bytes: SMALLEST_READ_BYTES,
            sequence: 0,
        }
    }

    /// The socket, and what has been received but not read.
    pub fn into_parts(self) -> (Box<dyn Stream>, BytesMut) {
        (self.stream, self.inbox)
    }

    /// Reads one small packet and not a byte more, since a TLS handshake may follow it.
    pub async fn read_alone(&mut self) -> io::Result<Bytes> {
        let mut header = [0; HEADER_BYTES];
        self.stream.read_exact(&mut header).await?;
        let [low, middle, 0, sequence] = header else { return Err(too_large()) };
        let mut payload = vec![0; u16::from_le_bytes([low, middle]).into()];
        self.stream.read_exact(&mut payload).await?;
        self.sequence = sequence.wrapping_add(1);
        Ok(payload.into())
    }

    /// The next packet, if all of it has arrived.
    pub fn buffered(&mut self) -> Option<Bytes> {
        loop {
            let (sequence, payload) = first_frame(&self.inbox)?;
            let length = payload.len();
            self.sequence = sequence.wrapping_add(1);
            self.inbox.advance(HEADER_BYTES);
            let frame = self.inbox.split_to(length);
            if length < MAX_FRAME_BYTES && self.joined.is_empty() {
                return Some(frame.freeze());
            }
            self.joined.extend_from_slice(&frame);
            if length < MAX_FRAME_BYTES {
                return Some(std::mem::take(&mut self.joined).into());
            }
        }
    }

    /// Cancel safe.
    pub async fn read(&mut self) -> io::Result<Bytes> {
        loop {
            if let Some(packet) = self.buffered() {
                return Ok(packet);
            }
            self.fill().await?;
        }
    }

    /// Waits for more bytes. Cancel safe.
    pub async fn fill(&mut self) -> io::Result<()> {
        if self.joined.len() + self.inbox.len() > Self::MAX_BYTES {
            return Err(too_large());
        }
        if self.inbox.capacity() - self.inbox.len() < self.read_bytes / 2 {
            self.inbox.reserve(self.read_bytes);
        }
        match self.stream.read_buf(&mut self.inbox).await? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count if count >= self.read_bytes / 2 => {
                self.read_bytes = (self.read_bytes * 2).min(LARGEST_READ_BYTES);
            }
            _ => {}
        }
        Ok(())
    }

    /// The bytes after the last packet read, frame headers included.
    pub fn unread(&self) -> &[u8] {
        &self.inbox
    }

    /// Drops whole frames from the front of [`Packets::unread`].
    pub fn skip(&mut self, bytes: usize) {
        self.inbox.advance(bytes);
    }

    /// Queues one packet made of `parts`.
    pub fn queue(&mut self, parts: &[&[u8]]) {
        put_packet(&mut self.outbox, &mut self.sequence, parts);
    }

    /// Queues a packet that starts an exchange.
    pub fn queue_command(&mut self, parts: &[&[u8]]) {
        self.sequence = 0;
        self.queue(parts);
    }

    pub fn queued_bytes(&self) -> usize {
        self.outbox.len()
    }

    /// Not cancel safe.
    pub async fn flush(&mut self) -> io::Result<()> {
        let written = self.stream.write_all(&self.outbox).await;
        self.outbox.clear();
        self.outbox.shrink_to(KEPT_BYTES);
        written?;
        self.stream.flush().await
    }

    pub async fn send(&mut self, payload: &[u8]) -> io::Result<()> {
        self.queue(&[payload]);
        self.flush().await
    }
}

fn too_large() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a packet is too large")
}
