//! How others reach a session: to cancel its statement, ask about it, or leave it a connection.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use segue_core::DatabaseId;
use segue_pgclient::Canceller;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::account::Account;
use super::link::Link;
use super::script::Script;
use super::state::Portable;
use crate::lock;
use crate::traffic::{Layout, Seat};

/// A session answers between transactions, so one that takes longer is in a long one.
const SURVEY_WAIT: Duration = Duration::from_millis(250);
const SPARE_LIFE: Duration = Duration::from_secs(60);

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
    pub questions: Mutex<Vec<Question>>,
    spares: Mutex<Vec<(Instant, Link)>>,
}

/// Whether the session listens to a channel, and whether its spare does too.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Listening {
    #[default]
    No,
    Unprepared,
    Prepared,
}

pub struct Question {
    pub next: Arc<Layout>,
    pub reply: oneshot::Sender<Survey>,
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
            questions: Mutex::default(),
            spares: Mutex::default(),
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

    /// `None` if the session is busy or gone.
    pub async fn survey(&self, next: Arc<Layout>) -> Option<Survey> {
        let (reply, answer) = oneshot::channel();
        {
            let mut questions = lock(&self.questions);
            questions.retain(|question| !question.reply.is_closed());
            questions.push(Question { next, reply });
        }
        self.seat.ring();
        let mut answer = std::pin::pin!(answer);
        if let Ok(answer) = tokio::time::timeout(SURVEY_WAIT, &mut answer).await {
            return answer.ok();
        }
        // A session that has taken the question is only waiting for its server.
        let is_untouched = !lock(&self.questions).is_empty();
        if is_untouched { None } else { answer.await.ok() }
    }

    pub fn leave_spare(self: &Arc<Self>, link: Link) {
        let expiry = Instant::now() + SPARE_LIFE;
        lock(&self.spares).push((expiry, link));
        let handle = Arc::downgrade(self);
        self.runtime.spawn(async move {
            tokio::time::sleep_until(expiry).await;
            if let Some(handle) = handle.upgrade() {
                lock(&handle.spares).retain(|(other, _)| *other > expiry);
            }
        });
    }

    pub fn drop_spares(&self) {
        lock(&self.spares).clear();
    }

    pub fn has_spare(&self) -> bool {
        !lock(&self.spares).is_empty()
    }

    pub fn take_spare(&self, layout: &Layout, database: DatabaseId) -> Option<Link> {
        let mut spares = lock(&self.spares);
        let fits = |link: &Link| link.database == database && layout.uses(database, &link.server);
        let index = spares.iter().position(|(_, link)| fits(link))?;
        Some(spares.swap_remove(index).1)
    }
}
