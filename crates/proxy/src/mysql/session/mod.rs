//! One client, from its login to its end.
//!
//! The protocol takes turns, so a session reads a request, finds its server, and relays the answer.

mod handle;
mod moving;
mod placing;
mod replies;
mod requests;
mod statements;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use segue_mysqlclient::Packets;
use segue_wire::mysql::{Done, status};
use tokio::time::{Instant, sleep_until};

pub use self::handle::{Handle, Survey};
use self::statements::Statement;
use super::account::Account;
use super::link::Link;
use super::names::Names;
use super::pins::Pins;
use super::state::Portable;
use super::{Frontend, Stop};
use crate::lock;
use crate::traffic::{Board, Parts, Pass};

/// A client may be about to ask for its last statement's warnings, which any statement of the
/// proxy's would clear.
const FOLLOW_UP_WAIT: Duration = Duration::from_millis(20);

pub struct Session {
    frontend: Arc<Frontend>,
    id: u32,
    handle: Arc<Handle>,
    pass: Pass,
    names: Names,
    client: Packets,
    /// It has all of the session's state. There is none while the route leads to another engine.
    link: Option<Link>,
    /// Links to the layout's other databases, and old ones that still have cursors.
    parked: Vec<Link>,
    /// Whether the links have been compared with the layout in `pass`.
    is_tidy: bool,
    /// Someone has rung, and will be answered between transactions.
    is_wanted: bool,
    /// What the open transaction has used. Until it has used something, it can start over elsewhere.
    used: Parts,
    /// The statements that would start it over.
    opening: Vec<Bytes>,
    portable: Portable,
    pins: Pins,
    statements: HashMap<u32, Statement>,
    last_statement_id: u32,
}

impl Session {
    pub fn new(frontend: Arc<Frontend>, id: u32, client: Packets, account: Account) -> Self {
        let pass = Pass::new(frontend.board.clone(), account.traffic);
        Self {
            portable: Portable::new(account.selected.clone()),
            handle: Arc::new(Handle::new(account, pass.seat.clone())),
            names: Names::of(&pass.layout.route),
            frontend,
            id,
            pass,
            client,
            link: None,
            parked: Vec::new(),
            is_tidy: true,
            is_wanted: false,
            used: Parts::NONE,
            opening: Vec::new(),
            pins: Pins::default(),
            statements: HashMap::default(),
            last_statement_id: 0,
        }
    }

    pub async fn run(mut self) {
        let registration = Registration(self.frontend.clone(), self.id);
        let mut outcome = Box::pin(self.welcome()).await;
        let mut is_awaited = true;
        while outcome.is_ok() {
            let request = self.next_request().await;
            is_awaited = request.is_ok();
            outcome = match request {
                Ok(request) => self.answer(request).await,
                Err(stop) => Err(stop),
            };
        }
        drop(registration);
        let Err(Stop::Fatal(failure) | Stop::Refused(failure)) = outcome else { return };
        tracing::info!("ended the session of {}: {}", self.pass.seat.client(), failure.message);
        let (mut client, board) = self.into_client();
        // Drivers read only after they have asked.
        let is_asked = is_awaited
            || tokio::select! {
                request = client.read() => request.is_ok(),
                () = board.closing() => false,
            };
        if is_asked {
            let _ = client.send(&failure.encode()).await;
        }
    }

    /// Lets go of the servers and the seat.
    fn into_client(self) -> (Packets, Arc<Board>) {
        (self.client, self.pass.board.clone())
    }

    async fn welcome(&mut self) -> Result<(), Stop> {
        self.admit(|_| Parts::REST).await?;
        self.pass.leave();
        lock(&self.frontend.handles).insert(self.id, self.handle.clone());
        self.send_done().await
    }

    async fn answer(&mut self, request: Bytes) -> Result<(), Stop> {
        match self.serve(request).await {
            Err(Stop::Refused(failure)) => self.client.send(&failure.encode()).await?,
            outcome => outcome?,
        }
        if !self.is_busy() {
            self.used = Parts::NONE;
        }
        if self.used.is_empty() {
            self.pass.leave();
        }
        Ok(())
    }

    /// Meanwhile attends to whoever rings, and notices a server that leaves.
    async fn next_request(&mut self) -> Result<Bytes, Stop> {
        let mut due = None;
        loop {
            if let Some(request) = self.client.buffered() {
                return Ok(request);
            }
            if self.is_wanted && self.pass.is_evicted() {
                return Err(shutting_down());
            }
            if self.used.is_empty() {
                if self.is_wanted {
                    self.renew()?;
                    due.get_or_insert_with(|| Instant::now() + FOLLOW_UP_WAIT);
                } else if !self.is_tidy {
                    due.get_or_insert_with(|| Instant::now() + self.pass.seat.idle_delay());
                }
            }
            let link = self.link.as_mut().map(Link::packets);
            tokio::select! {
                biased;
                () = self.pass.seat.rung() => {
                    due.take_if(|_| !self.is_wanted);
                    self.is_wanted = true;
                }
                filled = self.client.fill() => filled?,
                Some(_) = async { Some(link?.fill().await) } => return Err(Stop::Gone),
                Some(_) = async { sleep_until(due?).await; due } => {
                    due = None;
                    Box::pin(self.attend()).await?;
                }
            }
        }
    }

    fn active(&mut self) -> Result<&mut Link, Stop> {
        self.link.as_mut().ok_or(Stop::Gone)
    }

    fn status(&self) -> u16 {
        let kept = status::IN_TRANSACTION | status::AUTOCOMMIT | status::NO_BACKSLASH_ESCAPES;
        self.link.as_ref().map_or(status::AUTOCOMMIT, |link| link.status & kept)
    }

    /// Table locks would keep a fence waiting, so their holder must be let through to release them.
    fn is_busy(&self) -> bool {
        self.status() & status::IN_TRANSACTION != 0 || self.pins.locks_tables
    }

    async fn send_done(&mut self) -> Result<(), Stop> {
        Ok(self.client.send(&Done::encode(self.status())).await?)
    }
}

fn shutting_down() -> Stop {
    Stop::ended("the proxy is shutting down")
}

/// Takes a session off the list however it ends.
struct Registration(Arc<Frontend>, u32);

impl Drop for Registration {
    fn drop(&mut self) {
        if let Some(handle) = lock(&self.0.handles).remove(&self.1) {
            handle.questions.take();
            handle.spares.clear();
        }
    }
}
