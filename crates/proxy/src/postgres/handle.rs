//! How others reach a session: to cancel its statement, ask about it, or leave it a connection.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock};

use segue_core::DatabaseId;
use segue_pgclient::Canceller;
use tokio::sync::Notify;

use super::account::Account;
use super::link::Link;
use super::script::Script;
use super::state::Portable;
use crate::lock;
use crate::traffic::{Layout, Questions, Seat, Spares};

pub struct Handle {
    pub account: Account,
    pub seat: Arc<Seat>,
    /// The session's connections must be opened on its own thread's poller.
    pub runtime: tokio::runtime::Handle,
    pub key: OnceLock<(i32, i32)>,
    pub canceller: Mutex<Option<Canceller>>,
    /// Reaches a statement that is being held, of which no server knows yet.
    pub cancelled: Notify,
    /// What its statements suggest cannot move, for when it is too busy to be asked.
    pub suspected_pins: Mutex<BTreeSet<&'static str>>,
    pub listening: Mutex<Listening>,
    pub questions: Questions<Survey>,
    pub spares: Spares<Link>,
}

/// Whether the session listens to a channel, and whether its spare does too.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Listening {
    #[default]
    No,
    Unprepared,
    Prepared,
}

pub struct Survey {
    pub portable: Portable,
    pub rehearsal: Script,
    /// What the session would lose.
    pub pins: Vec<String>,
    /// The databases to which it has connections that it would keep.
    pub connected: Vec<DatabaseId>,
}

impl Handle {
    pub fn new(account: Account, seat: Arc<Seat>) -> Self {
        Self {
            account,
            seat,
            runtime: tokio::runtime::Handle::current(),
            key: OnceLock::new(),
            canceller: Mutex::default(),
            cancelled: Notify::new(),
            suspected_pins: Mutex::default(),
            listening: Mutex::default(),
            questions: Questions::new(),
            spares: Spares::new(),
        }
    }

    pub fn has_key(&self, key: (i32, i32)) -> bool {
        self.key.get() == Some(&key)
    }

    pub async fn cancel(&self) {
        let canceller = lock(&self.canceller).clone();
        if let Some(canceller) = canceller {
            canceller.cancel().await;
        }
        self.cancelled.notify_waiters();
    }

    pub fn take_spare(&self, layout: &Layout, database: DatabaseId) -> Option<Link> {
        self.spares.take(|link| link.database == database && layout.uses(database, &link.server))
    }
}
