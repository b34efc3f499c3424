//! The holder's side of the protocol.
//!
//! A caller connects and sends two lines: the token, then one JSON request. The holder answers with
//! any number of JSON lines and closes.

use std::time::Duration;

use futures_util::StreamExt;
use serde::Serialize;
use subtle::ConstantTimeEq;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::bytes::BytesMut;
use tokio_util::codec::{FramedRead, LinesCodec};

use crate::{Error, Result};

pub(crate) const MAX_REQUEST_BYTES: usize = 1 << 20;
pub(crate) const MAX_REPLY_BYTES: usize = 64 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

/// Reads each connection in a task of its own, so that a slow one delays no other.
pub(crate) async fn serve(
    socket: TcpListener,
    token: String,
    requests: mpsc::Sender<(String, Responder)>,
) {
    let mut callers = JoinSet::new();
    loop {
        let Ok((stream, _)) = socket.accept().await else {
            // Out of descriptors, most likely, until silent callers time out.
            sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        while callers.try_join_next().is_some() {}
        let (token, requests) = (token.clone(), requests.clone());
        callers.spawn(async move {
            let request = timeout(REQUEST_TIMEOUT, read_request(stream, &token)).await.ok()??;
            requests.send(request).await.ok()
        });
    }
}

async fn read_request(stream: TcpStream, token: &str) -> Option<(String, Responder)> {
    stream.set_nodelay(true).ok()?;
    let mut lines = FramedRead::new(stream, LinesCodec::new_with_max_length(token.len()));
    let offered = lines.next().await?.ok()?;
    if !bool::from(offered.as_bytes().ct_eq(token.as_bytes())) {
        return None;
    }
    *lines.decoder_mut() = LinesCodec::new_with_max_length(MAX_REQUEST_BYTES);
    let request = lines.next().await?.ok()?;
    Some((request, Responder { stream: lines.into_inner(), unsent: BytesMut::new() }))
}

/// Answers one request. Dropping it ends the replies.
#[derive(Debug)]
pub struct Responder {
    stream: TcpStream,
    unsent: BytesMut,
}

impl Responder {
    /// If the future is dropped, the next call sends the rest of this reply first.
    pub async fn send<T: Serialize + Sync>(&mut self, reply: &T) -> Result<()> {
        self.unsent.extend_from_slice(&json_line(reply, MAX_REPLY_BYTES)?);
        self.stream.write_all_buf(&mut self.unsent).await.map_err(Error::Disconnected)
    }

    /// Resolves when the caller has gone. Cancel-safe.
    pub async fn closed(&mut self) {
        // A reset means the same as an orderly end.
        let _ = tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await;
    }
}

pub(crate) fn json_line(message: &impl Serialize, limit_bytes: usize) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message).map_err(Error::Unencodable)?;
    if line.len() > limit_bytes {
        return Err(Error::TooLarge { limit_bytes });
    }
    line.push(b'\n');
    Ok(line)
}
