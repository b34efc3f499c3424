//! How others reach a session: to kill it, ask about it, or leave it a connection.

use std::sync::{Arc, Mutex};

use segue_core::DatabaseId;
use segue_wire::mysql::Failure;
use tokio::sync::Notify;

use crate::lock;
use crate::mysql::account::Account;
use crate::mysql::link::Link;
use crate::mysql::state::Portable;
use crate::mysql::{Frontend, Stop};
use crate::traffic::{Layout, Questions, Seat, Spares};

pub struct Handle {
    pub account: Account,
    pub seat: Arc<Seat>,
    /// The session's connections must be opened on its own thread's poller.
    pub runtime: tokio::runtime::Handle,
    /// The server that runs its statements, and its id there.
    pub thread: Mutex<Option<(String, u32)>>,
    /// Reaches a statement that is being held, of which no server knows yet.
    pub cancelled: Notify,
    /// What its statements suggest cannot move, for when it is too busy to be asked.
    pub suspected_pins: Mutex<Vec<&'static str>>,
    pub questions: Questions<Survey>,
    pub spares: Spares<Link>,
}

pub struct Survey {
    pub portable: Portable,
    /// What the session would lose.
    pub pins: Vec<&'static str>,
    /// The databases to which it has connections that it would keep.
    pub connected: Vec<DatabaseId>,
}

impl Handle {
    pub fn new(account: Account, seat: Arc<Seat>) -> Self {
        seat.set_client(format!("user {} from {}", account.user, account.peer));
        Self {
            account,
            seat,
            runtime: tokio::runtime::Handle::current(),
            thread: Mutex::default(),
            cancelled: Notify::new(),
            suspected_pins: Mutex::default(),
            questions: Questions::new(),
            spares: Spares::new(),
        }
    }

    /// A spare connection, or else a new one.
    pub(in crate::mysql) async fn link_to(
        &self,
        frontend: &Frontend,
        layout: &Layout,
        database: DatabaseId,
    ) -> Result<Link, Stop> {
        let mut spare = self.spares.take(|link| link.serves(layout, database));
        spare.take_if(Link::has_closed);
        match spare {
            Some(link) => Ok(link),
            None => {
                Box::pin(Link::open(frontend, &self.account, layout, database, self.seat.id)).await
            }
        }
    }

    /// The server judges whether `killer` may do this.
    pub(super) async fn kill(&self, killer: &Account, only_query: bool) -> Result<(), Stop> {
        let thread = lock(&self.thread).clone();
        let (server, id) = thread
            .ok_or_else(|| Stop::Refused(Failure::new(1094, "HY000", "Unknown thread id")))?;
        let attempt = async {
            let (mut connection, _) = killer.log_in(&server).await?;
            let what = if only_query { "QUERY" } else { "CONNECTION" };
            let outcome = connection.batch(format!("KILL {what} {id}")).await;
            connection.close().await;
            outcome.map_err(Stop::from)
        };
        match attempt.await {
            Ok(_) => self.cancelled.notify_waiters(),
            Err(Stop::Fatal(failure)) => return Err(Stop::Refused(failure)),
            Err(stop) => return Err(stop),
        }
        Ok(())
    }
}
