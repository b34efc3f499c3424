//! The caller's side of the protocol.

use std::{fmt, io, time::Duration};

use futures_util::StreamExt;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{io::AsyncWriteExt, net::TcpStream, time::timeout};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};

use crate::listener::{MAX_REPLY_BYTES, MAX_REQUEST_BYTES, json_line};
use crate::{Error, Result};

const SEND_TIMEOUT: Duration = Duration::from_secs(10);

/// A process that holds a lease. Two are equal only within one unbroken tenure.
#[derive(Clone, PartialEq, Eq)]
pub struct Holder {
    pub pid: u32,
    pub(crate) address: String,
    pub(crate) token: String,
}

impl Holder {
    /// Sends a request. A holder may freeze before it replies, so watch the lease while waiting.
    pub async fn call<Req: Serialize + Sync>(&self, request: &Req) -> Result<Replies> {
        let message =
            [self.token.as_bytes(), b"\n", &json_line(request, MAX_REQUEST_BYTES)?].concat();
        let sending = async {
            let mut stream = TcpStream::connect(&self.address).await?;
            stream.set_nodelay(true)?;
            stream.write_all(&message).await.map(|()| stream)
        };
        let sent = timeout(SEND_TIMEOUT, sending).await.unwrap_or_else(|late| Err(late.into()));
        let codec = LinesCodec::new_with_max_length(MAX_REPLY_BYTES);
        Ok(Replies { lines: FramedRead::new(sent.map_err(Error::Disconnected)?, codec) })
    }
}

impl fmt::Debug for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Holder")
            .field("pid", &self.pid)
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}

/// The answers to one request. Dropping it tells the holder that the caller has gone.
#[derive(Debug)]
pub struct Replies {
    lines: FramedRead<TcpStream, LinesCodec>,
}

impl Replies {
    /// `None` once the holder has closed the connection or died. Cancel-safe.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        match self.lines.next().await {
            None => Ok(None),
            Some(Ok(json)) => match serde_json::from_str(&json) {
                Ok(reply) => Ok(Some(reply)),
                Err(error) if error.is_eof() => Err(Error::Disconnected(error.into())),
                Err(error) => Err(Error::unreadable("a reply", &error)),
            },
            // Closing with our request unread resets the connection.
            Some(Err(LinesCodecError::Io(error))) => match error.kind() {
                io::ErrorKind::ConnectionReset => Ok(None),
                _ => Err(Error::Disconnected(error)),
            },
            Some(Err(LinesCodecError::MaxLineLengthExceeded)) => {
                Err(Error::TooLarge { limit_bytes: MAX_REPLY_BYTES })
            }
        }
    }
}
