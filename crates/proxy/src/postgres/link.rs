//! One session's connection to one server.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use foldhash::HashMap;
use segue_core::DatabaseId;
use segue_pgclient::Canceller;
use segue_wire::Malformed;
use segue_wire::protocol::backend::{self, Status};
use segue_wire::protocol::{HEADER_BYTES, frontend, take_string};

use super::catalog::View;
use super::handle::Handle;
use super::pipe::Pipe;
use super::script::{Answer, Row, Script, text};
use super::state::Settings;
use super::statement::Name;
use super::{Complaint, End, Frontend, code};
use crate::traffic::Layout;

/// Preparing a statement may wait for a lock.
const SCRIPT_TIMEOUT: Duration = Duration::from_secs(30);

pub type Parameters = BTreeMap<Vec<u8>, Vec<u8>>;

/// What a server has under a statement's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Prepared {
    Statement(u64),
    /// The statement could not be prepared here, and something that fails holds its name.
    StandIn(u64),
    Unknown,
}

pub struct Link {
    pub pipe: Pipe,
    pub database: DatabaseId,
    pub server: String,
    pub backend_pid: i32,
    pub canceller: Canceller,
    pub status: Status,
    pub parameters: Parameters,
    pub catalog: View,
    /// Whether it has served statements that name no table, and so may hold locks and the like.
    pub is_home: bool,
    pub prepared: HashMap<Name, Prepared>,
    pub settings: Settings,
    pub channels: Vec<Vec<u8>>,
    /// State that cannot move, if the server has been asked since the last transaction.
    pub pins: Option<Vec<String>>,
    /// Whole messages that arrived during a script.
    pub notifications: Vec<u8>,
}

impl Link {
    pub async fn open(
        frontend: &Frontend,
        handle: &Handle,
        layout: &Layout,
        database: DatabaseId,
    ) -> Result<Self, Complaint> {
        let (server, connection) = handle.account.connect(layout, database, handle.seat.id).await?;
        // pg_dump passes OIDs around in ways that cannot be followed, and remembers none.
        let real_oids = handle.account.application().starts_with("pg_dump");
        let parameters = connection.parameters.into_iter();
        Ok(Self {
            pipe: Pipe::new(connection.stream, connection.unread),
            database,
            catalog: frontend.catalogs.view(&server, real_oids),
            server,
            backend_pid: connection.backend_pid,
            canceller: connection.canceller,
            status: Status::Idle,
            parameters: parameters.map(|(name, value)| (name.into(), value.into())).collect(),
            is_home: false,
            prepared: HashMap::default(),
            settings: Arc::default(),
            channels: Vec::new(),
            pins: Some(Vec::new()),
            notifications: Vec::new(),
        })
    }

    /// Whether a session under `layout` must give this connection up.
    pub fn is_obsolete(&self, layout: &Layout) -> bool {
        !layout.uses(self.database, &self.server) || self.is_home && self.database != layout.home()
    }

    /// Notes a ParameterStatus, and returns its name and value.
    pub fn note_parameter<'a>(
        &mut self,
        mut body: &'a [u8],
    ) -> Result<(&'a [u8], &'a [u8]), Malformed> {
        let (name, value) = (take_string(&mut body)?, take_string(&mut body)?);
        self.parameters.insert(name.to_vec(), value.to_vec());
        Ok((name, value))
    }

    /// Runs a script that ends with a Sync, and returns an answer for each of its groups.
    pub async fn run(&mut self, script: &Script) -> Result<Vec<Answer>, End> {
        let mut reading = Reading::default();
        self.exchange(script, &mut reading, |it| it.answers.len() == script.groups).await?;
        Ok(reading.answers)
    }

    /// Runs queries that should not fail. `within_batch` leaves the client's implicit transaction open.
    pub async fn ask(&mut self, script: &mut Script, within_batch: bool) -> Result<Vec<Row>, End> {
        let answer = if within_batch {
            frontend::signal(&mut script.bytes, frontend::FLUSH);
            let mut reading = Reading::default();
            let is_done = |it: &Reading| it.closes == script.closes || it.error.is_some();
            self.exchange(script, &mut reading, is_done).await?;
            reading.error.map_or(Ok(reading.rows), Err)
        } else {
            let answer = self.run(script.sync()).await?.pop().unwrap_or(Ok(Vec::new()));
            // The client may have meant a cancellation for its own statement, just before.
            match answer {
                Err(error) if error.code == code::CANCELED && self.status == Status::Idle => {
                    self.run(script).await?.pop().unwrap_or(Err(error))
                }
                answer => answer,
            }
        };
        answer.map_err(|error| {
            End::fatal(&error.code, format!("a query of the proxy's own failed: {}", error.message))
        })
    }

    /// Takes in what a server sends unasked. Resolves only if the connection ends.
    pub fn poll_unasked(&mut self, cx: &mut Context) -> Poll<End> {
        let mut reading = Reading::default();
        match self.poll_until(cx, &mut reading, |_| false) {
            Poll::Ready(Err(end)) => Poll::Ready(end),
            _ => Poll::Pending,
        }
    }

    async fn exchange(
        &mut self,
        script: &Script,
        reading: &mut Reading,
        is_done: impl Fn(&Reading) -> bool,
    ) -> Result<(), End> {
        if script.bytes.is_empty() {
            return Ok(());
        }
        self.pipe.outbox.end().extend_from_slice(&script.bytes);
        let exchange = poll_fn(|cx| {
            // If writing fails, reading finds out why.
            let _ = self.pipe.poll_flush(cx);
            self.poll_until(cx, reading, &is_done)
        });
        let silent =
            |_| End::fatal(code::CONNECTION_FAILURE, "the server does not answer the proxy");
        tokio::time::timeout(SCRIPT_TIMEOUT, exchange).await.map_err(silent)?
    }

    fn poll_until(
        &mut self,
        cx: &mut Context,
        reading: &mut Reading,
        is_done: impl Fn(&Reading) -> bool,
    ) -> Poll<Result<(), End>> {
        while !is_done(reading) {
            let header = ready!(self.pipe.poll_message(cx)).map_err(|_| End::server_lost())?;
            let mut inbox = std::mem::take(&mut self.pipe.inbox);
            let message = &inbox.unread()[..header.message_bytes()];
            let body = &message[HEADER_BYTES..];
            match header.tag {
                backend::DATA_ROW => {
                    let values = backend::decode_row(body)?.into_iter();
                    reading.rows.push(values.map(|it| it.unwrap_or_default().into()).collect());
                }
                backend::ERROR => {
                    let field = |kind| text(backend::error_field(body, kind));
                    let error = Complaint::new(&field(b'C'), field(b'M'));
                    if ends_session(body) {
                        return Poll::Ready(Err(error.into()));
                    }
                    reading.error = Some(error);
                }
                backend::READY => {
                    self.status = Status::decode(body)?;
                    let rows = std::mem::take(&mut reading.rows);
                    reading.answers.push(reading.error.take().map_or(Ok(rows), Err));
                }
                backend::CLOSE_COMPLETE => reading.closes += 1,
                backend::PARAMETER_STATUS => _ = self.note_parameter(body)?,
                backend::NOTIFICATION => self.notifications.extend_from_slice(message),
                _ => {}
            }
            inbox.consume(header.message_bytes());
            self.pipe.inbox = inbox;
        }
        Poll::Ready(Ok(()))
    }
}

/// Says goodbye if that takes no waiting, which keeps the server's log free of complaints.
impl Drop for Link {
    fn drop(&mut self) {
        frontend::signal(self.pipe.outbox.end(), frontend::TERMINATE);
        let _ = self.pipe.poll_flush(&mut Context::from_waker(Waker::noop()));
    }
}

#[derive(Default)]
struct Reading {
    answers: Vec<Answer>,
    rows: Vec<Row>,
    error: Option<Complaint>,
    closes: usize,
}

pub fn ends_session(error: &[u8]) -> bool {
    [b'V', b'S']
        .iter()
        .any(|&kind| matches!(backend::error_field(error, kind), b"FATAL" | b"PANIC"))
}
