//! A logged-in session, and the rules that every exchange on it follows.

mod copy;
mod detach;
mod pipeline;
mod query;
mod statements;

use std::collections::HashMap;
use std::{fmt, io, sync::Arc};

use bytes::Buf;

pub use self::copy::CopyChunk;
pub use self::detach::{Admission, Detached, Stream};
pub use self::pipeline::Param;
use self::{pipeline::Pipeline, statements::Statements};
use crate::connect::Endpoint;
use crate::inbox::Frame;
use crate::wire::Wire;
use crate::{Canceller, Config, Error, Result, ServerError};

pub struct Connection {
    wire: Wire,
    admission: Admission,
    state: State,
    in_transaction: bool,
    parameters: HashMap<String, String>,
    canceller: Canceller,
    pipeline: Pipeline,
    statements: Statements,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Ready,
    /// Set while a method runs, so it is what a dropped future or a broken socket leaves behind.
    Busy,
    CopyOut,
    CopyIn,
}

impl Connection {
    /// `startup` adds to and overrides the startup parameters. `client_encoding` defaults to UTF8.
    pub async fn connect(config: &Config, startup: &[(&str, &str)]) -> Result<Self> {
        // Boxed, or the TLS handshake's state would swell every future that connects.
        Box::pin(crate::connect::connect(config, startup)).await
    }

    /// Takes over a wire on which authentication has just succeeded.
    pub(crate) async fn start(
        wire: Wire,
        endpoint: Endpoint,
        admission: Admission,
    ) -> Result<Self> {
        let mut connection = Self {
            wire,
            admission,
            state: State::Busy,
            in_transaction: false,
            parameters: HashMap::new(),
            canceller: Canceller { endpoint: Arc::new(endpoint), backend_pid: 0, secret_key: 0 },
            pipeline: Pipeline::default(),
            statements: Statements::default(),
        };
        while let Some(frame) = connection.reply().await? {
            let mut body = connection.wire.inbox.body(&frame);
            let (b'K', Ok(pid), Ok(key)) = (frame.tag, body.try_get_i32(), body.try_get_i32())
            else {
                return Err(Error::unexpected(frame.tag));
            };
            (connection.canceller.backend_pid, connection.canceller.secret_key) = (pid, key);
        }
        Ok(connection)
    }

    /// The latest value of a setting that the server reports, such as `server_encoding`.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    /// The major version, or 0 if the server did not report one.
    pub fn server_version(&self) -> u32 {
        let version = self.parameter("server_version").unwrap_or_default();
        let major = version.split(|c: char| !c.is_ascii_digit()).next();
        major.and_then(|digits| digits.parse().ok()).unwrap_or(0)
    }

    pub fn backend_pid(&self) -> i32 {
        self.canceller.backend_pid
    }

    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Whether a pool may hand this connection out again. Never blocks.
    pub fn is_idle(&self) -> bool {
        self.state == State::Ready
            && !self.in_transaction
            && self.pipeline.is_empty()
            && self.wire.is_quiet()
    }

    /// Starts an exchange, or a step of one, that is valid only in the `expected` state.
    fn enter(&mut self, expected: State) -> Result<()> {
        let misuse = match self.state {
            State::Busy => {
                let reason = "the connection was lost or interrupted in an earlier request";
                return Err(io::Error::new(io::ErrorKind::NotConnected, reason).into());
            }
            State::Ready if expected != State::Ready => "no COPY is in progress",
            state if state != expected => "a COPY is still in progress",
            State::Ready if !self.pipeline.is_empty() => "queued statements must be synced first",
            _ => {
                self.state = State::Busy;
                return Ok(());
            }
        };
        Err(Error::Protocol(misuse.into()))
    }

    /// The next message of this exchange, or `None` at its end. An error ends the exchange too.
    async fn reply(&mut self) -> Result<Option<Frame>> {
        loop {
            let frame = self.wire.receive().await?;
            match frame.tag {
                b'E' => return Err(self.recover(frame).await),
                b'Z' => {
                    self.become_ready(frame);
                    return Ok(None);
                }
                _ if self.absorb(&frame) => {}
                _ => return Ok(Some(frame)),
            }
        }
    }

    /// Reads on from an ErrorResponse to ReadyForQuery, so that the session stays usable.
    async fn recover(&mut self, frame: Frame) -> Error {
        let mut error = ServerError::decode(self.wire.inbox.body(&frame));
        while !error.ends_session()
            && self.state == State::Busy
            && let Ok(frame) = self.wire.receive().await
        {
            match frame.tag {
                b'E' => error = ServerError::decode(self.wire.inbox.body(&frame)),
                b'Z' => self.become_ready(frame),
                _ => _ = self.absorb(&frame),
            }
        }
        error.into()
    }

    fn become_ready(&mut self, frame: Frame) {
        self.in_transaction = self.wire.inbox.body(&frame) != b"I";
        self.state = State::Ready;
        self.wire.inbox.compact();
    }

    /// Handles the messages that may come at any time, and tells whether this was one.
    fn absorb(&mut self, frame: &Frame) -> bool {
        if frame.tag == b'S' {
            let body = String::from_utf8_lossy(self.wire.inbox.body(frame));
            if let Some((name, value)) = body.split_once('\0') {
                self.parameters.insert(name.into(), value.trim_end_matches('\0').into());
            }
        }
        matches!(frame.tag, b'S' | b'N' | b'A')
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection")
            .field("backend_pid", &self.backend_pid())
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}
