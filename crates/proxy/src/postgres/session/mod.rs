//! One client, from its login to its end.
//!
//! A session relays bytes in both directions without awaiting anything else. Whatever takes longer,
//! such as being held or moved, is a [`Step`], taken when the server owes the client nothing.

mod exchange;
mod extended;
mod moving;
mod names;
mod placing;
mod recent;
mod replies;
mod requests;
mod statements;

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use segue_wire::protocol::backend::{self, Authentication, Status};
use tokio::time::Sleep;

use self::exchange::Exchange;
use self::names::Names;
use self::placing::Transaction;
use self::recent::Recent;
use super::account::Account;
use super::handle::Handle;
use super::link::{Link, Parameters};
use super::pipe::Pipe;
use super::script::text;
use super::state::{Portable, Watch};
use super::{Complaint, End, Frontend, code, random};
use crate::lock;
use crate::traffic::{Parts, Pass};

/// A driver that reads a commit's reply together with the session's end reports the commit as failed.
const LAST_REPLY_LEAD: Duration = Duration::from_millis(250);

pub struct Session {
    frontend: Arc<Frontend>,
    handle: Arc<Handle>,
    pass: Pass,
    client: Pipe,
    /// At most one for each database.
    links: Vec<Link>,
    /// Whether the first link is the active one, which has all of the session's state.
    has_active_link: bool,
    /// Whether all links belong to the layout in `pass`.
    is_tidy: bool,
    /// The layout may have databases on which the session does not listen yet.
    must_spread_listening: bool,
    exchange: Exchange,
    transaction: Transaction,
    portable: Portable,
    watch: Watch,
    names: Names,
    recent: Recent,
    /// The ParameterStatus values that the client has been told.
    reported: Parameters,
    backslash_escapes: bool,
    /// The client may have met types that the proxy has not.
    doubts_types: bool,
    doubts_routines: bool,
    /// Someone has rung, and will be answered between transactions.
    is_wanted: bool,
    /// When an idle session lets go of its old servers.
    tidy_timer: Option<Pin<Box<Sleep>>>,
}

enum Step {
    /// Start a transaction, or start one over, where these parts are.
    Begin(Parts),
    /// Add these parts to a transaction that cannot start over.
    Widen(Parts),
    ReadPath,
    Locate(String),
    RecheckTypes,
    /// Finish what a transaction left to do, before the client hears that it ended.
    FollowUp,
    /// Answer whoever rang.
    Attend,
    Tidy,
}

/// Why forwarding in one direction stopped.
enum Pause {
    NeedsBytes,
    /// For replies, or for room to write.
    Waits,
    For(Step),
}

impl Session {
    pub fn new(frontend: Arc<Frontend>, client: Pipe, account: Account) -> Self {
        let pass = Pass::new(frontend.board.clone(), account.traffic);
        pass.seat.set_client(account.describe(account.application()));
        Self {
            handle: Arc::new(Handle::new(account, pass.seat.clone())),
            frontend,
            pass,
            client,
            links: Vec::with_capacity(1),
            has_active_link: false,
            is_tidy: true,
            must_spread_listening: false,
            exchange: Exchange::default(),
            transaction: Transaction::default(),
            portable: Portable::default(),
            watch: Watch::default(),
            names: Names::default(),
            recent: Recent::default(),
            reported: Parameters::new(),
            backslash_escapes: false,
            doubts_types: false,
            doubts_routines: false,
            is_wanted: false,
            tidy_timer: None,
        }
    }

    pub async fn run(mut self: Box<Self>) {
        let registration = Registration(self.frontend.clone(), self.handle.seat.id);
        let mut outcome = Box::pin(self.welcome()).await;
        let end = loop {
            if let Err(end) = outcome {
                break end;
            }
            outcome = match poll_fn(|cx| self.poll_relay(cx)).await {
                Ok(step) => Box::pin(self.take(step)).await,
                Err(end) => Err(end),
            };
        };
        drop(registration);
        Box::pin(self.end(end)).await;
    }

    async fn welcome(&mut self) -> Result<(), End> {
        self.admit(Parts::REST).await?;
        self.pass.leave();
        let (pid, secret) = (self.links[0].backend_pid, i32::from_be_bytes(random()?));
        self.handle.key.get_or_init(|| (pid, secret));
        lock(&self.frontend.handles).insert(self.handle.seat.id, self.handle.clone());

        backend::authentication(self.client.outbox.end(), Authentication::Done, &[]);
        self.report_parameters()?;
        backend::key_data(self.client.outbox.end(), pid, secret);
        Status::Idle.encode(self.client.outbox.end());
        Ok(())
    }

    async fn end(mut self: Box<Self>, end: End) {
        self.links.clear();
        self.pass.leave();
        // Half a message cannot be followed by another.
        if let (End::Fatal(complaint), 0) = (&end, self.exchange.reply_bytes_left) {
            tracing::info!(
                "ended the session of {}: {}",
                self.pass.seat.client(),
                complaint.message
            );
            if complaint.code == code::ADMIN_SHUTDOWN {
                tokio::time::sleep(LAST_REPLY_LEAD).await;
            }
            complaint.encode("FATAL", self.client.outbox.end());
        }
        self.client.finish().await;
        let client = { *self }.client;
        client.linger().await;
    }

    fn poll_relay(&mut self, cx: &mut Context) -> Poll<Result<Step, End>> {
        self.is_wanted |= self.pass.seat.was_rung(cx.waker());
        if self.is_wanted && self.pass.is_evicted() {
            return Poll::Ready(Err(shutting_down()));
        }
        loop {
            let replies_blocked = self.relay_replies(cx)?;
            if !self.transaction.is_open && self.needs_follow_up() {
                return Poll::Ready(Ok(Step::FollowUp));
            }
            let client_has_room = self.client.poll_flush(cx)?.is_ready();
            if !self.transaction.is_open {
                if self.is_wanted {
                    return Poll::Ready(Ok(Step::Attend));
                }
                if self.tidy_timer.as_mut().is_some_and(|it| it.as_mut().poll(cx).is_ready()) {
                    return Poll::Ready(Ok(Step::Tidy));
                }
            }
            let requests_blocked = loop {
                match self.forward_requests()? {
                    Pause::NeedsBytes if self.client.poll_fill(cx)?.is_ready() => {}
                    Pause::For(step) => return Poll::Ready(Ok(step)),
                    _ => break self.links.first().is_some_and(|it| it.pipe.outbox.is_full()),
                }
            };
            // If writing fails, reading finds out why.
            let flushed = self.links.first_mut().map(|link| link.pipe.poll_flush(cx));
            let server_has_room = matches!(flushed, Some(Poll::Ready(Ok(()))));
            if !(replies_blocked && client_has_room || requests_blocked && server_has_room) {
                return Poll::Pending;
            }
        }
    }

    async fn take(&mut self, step: Step) -> Result<(), End> {
        match step {
            Step::Begin(parts) => self.begin(parts).await?,
            Step::Widen(parts) => self.widen(parts).await?,
            Step::ReadPath => self.read_path().await?,
            Step::Locate(name) => self.locate(name).await?,
            Step::RecheckTypes => self.recheck_types().await?,
            Step::FollowUp => self.follow_up().await?,
            Step::Attend => self.attend().await?,
            Step::Tidy => self.tidy().await?,
        }
        self.deliver_notifications();
        self.report_parameters()
    }

    fn deliver_notifications(&mut self) {
        for link in self.links.iter_mut().filter(|link| !link.notifications.is_empty()) {
            self.client.outbox.end().extend(std::mem::take(&mut link.notifications));
        }
    }

    /// Tells the client where the active server differs from what it has been told.
    fn report_parameters(&mut self) -> Result<(), End> {
        let Some(link) = self.links.first().filter(|_| self.has_active_link) else { return Ok(()) };
        let changed =
            link.parameters.iter().filter(|&(name, value)| self.reported.get(name) != Some(value));
        let changed: Vec<_> = changed.map(|(name, value)| (name.clone(), value.clone())).collect();
        changed.iter().try_for_each(|(name, value)| self.report(name, value))
    }

    fn report(&mut self, name: &[u8], value: &[u8]) -> Result<(), End> {
        match name {
            b"standard_conforming_strings" => self.backslash_escapes = value == b"off",
            b"application_name" => {
                self.pass.seat.set_client(self.handle.account.describe(&text(value)))
            }
            // A routine has done what a statement would have been refused.
            b"default_transaction_read_only" if value == b"off" && self.is_read_only() => {
                return Err(self.read_only().into());
            }
            _ => {}
        }
        backend::parameter_status(self.client.outbox.end(), name, value);
        self.reported.insert(name.to_vec(), value.to_vec());
        Ok(())
    }

    fn is_read_only(&self) -> bool {
        self.handle.account.traffic != segue_core::TrafficType::Primary
    }

    fn read_only(&self) -> Complaint {
        let message = format!("{} traffic must stay read-only", self.handle.account.traffic);
        Complaint::new(code::READ_ONLY, message)
            .hint("To write, connect without the suffix on the database's name.")
    }
}

fn shutting_down() -> End {
    End::fatal(code::ADMIN_SHUTDOWN, "terminating connection because the proxy is shutting down")
}

/// Takes a session off the list however it ends.
struct Registration(Arc<Frontend>, u64);

impl Drop for Registration {
    fn drop(&mut self) {
        if let Some(handle) = lock(&self.0.handles).remove(&self.1) {
            handle.questions.take();
        }
    }
}
