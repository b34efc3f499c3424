//! One session's side of the board.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use segue_core::TrafficType;

use super::{Board, Layout, Parts};
use crate::lock;

/// Idle sessions leave the pause to those that have work, and do not all move at once.
const IDLE_DELAY_MILLISECONDS: u64 = 100;
const IDLE_SPREAD_MILLISECONDS: u64 = 500;
/// Keeps sessions with neighbouring ids apart.
const SCATTER: u64 = 191;

/// What others can see of a session.
pub struct Seat {
    pub id: u64,
    /// The user, address and application, for people to read.
    client: Mutex<String>,
    /// What its open transaction has entered, in `layout`.
    parts: AtomicU64,
    layout: Mutex<Arc<Layout>>,
    rung: AtomicBool,
    waker: AtomicWaker,
}

impl Seat {
    pub fn client(&self) -> String {
        lock(&self.client).clone()
    }

    pub fn set_client(&self, description: String) {
        *lock(&self.client) = description;
    }

    /// Wakes the session, even if its sockets are quiet.
    pub fn ring(&self) {
        self.rung.store(true, SeqCst);
        self.waker.wake();
    }

    /// Whether it has been rung since the last call. If it is rung later, `waker` is woken.
    pub fn was_rung(&self, waker: &Waker) -> bool {
        self.waker.register(waker);
        self.rung.load(SeqCst) && self.rung.swap(false, SeqCst)
    }

    pub async fn rung(&self) {
        poll_fn(|cx| if self.was_rung(cx.waker()) { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    /// How long the session lingers on a server that it no longer needs.
    pub fn idle_delay(&self) -> Duration {
        let spread = self.id.wrapping_mul(SCATTER) % IDLE_SPREAD_MILLISECONDS;
        Duration::from_millis(IDLE_DELAY_MILLISECONDS + spread)
    }

    pub(super) fn busy_in(&self) -> Option<Arc<Layout>> {
        (self.parts.load(SeqCst) != 0).then(|| lock(&self.layout).clone())
    }

    pub(super) fn is_using(&self, revision: u64, parts: Parts) -> bool {
        Parts(self.parts.load(SeqCst)).overlaps(parts)
            && lock(&self.layout).route.revision == revision
    }

    pub(super) fn describe_transaction(&self) -> String {
        format!("an open transaction of {}", self.client())
    }
}

/// A session's copy of the board's state, which it renews only between transactions.
pub struct Pass {
    pub board: Arc<Board>,
    pub seat: Arc<Seat>,
    pub layout: Arc<Layout>,
    epoch: u64,
    held: Parts,
    closing: bool,
    entered: Parts,
}

impl Pass {
    pub fn new(board: Arc<Board>, traffic: TrafficType) -> Self {
        let layout = board.layout(traffic);
        let seat = Arc::new(Seat {
            id: board.new_id(),
            client: Mutex::default(),
            parts: AtomicU64::new(0),
            layout: Mutex::new(layout.clone()),
            rung: AtomicBool::new(false),
            waker: AtomicWaker::new(),
        });
        lock(&board.seats).insert(seat.id, seat.clone());
        let (held, entered) = (Parts::NONE, Parts::NONE);
        let mut pass = Self { board, seat, layout, epoch: 0, held, closing: false, entered };
        pass.renew();
        pass
    }

    /// Leaves, and catches up with the board. Tells whether the layout changed.
    pub fn renew(&mut self) -> bool {
        self.leave();
        let state = lock(&self.board.state);
        let traffic = self.layout.traffic;
        self.epoch = self.board.epoch.load(SeqCst);
        self.held = if traffic == TrafficType::Primary { state.held } else { Parts::NONE };
        self.closing = state.closing;
        let layout = state.layouts[traffic as usize].clone();
        drop(state);
        let changed = !Arc::ptr_eq(&layout, &self.layout);
        *lock(&self.seat.layout) = layout.clone();
        self.layout = layout;
        changed
    }

    /// Whether nothing has changed and nothing is held, so that transactions may follow each other
    /// without a look in between.
    pub fn is_calm(&self) -> bool {
        self.is_current() && self.held.is_empty() && !self.closing
    }

    pub fn is_held(&self, parts: Parts) -> bool {
        self.held.overlaps(parts)
    }

    pub fn is_closing(&self) -> bool {
        self.closing
    }

    /// Whether the session must end even in the middle of a transaction.
    pub fn is_evicted(&self) -> bool {
        self.board.evicting.load(SeqCst)
    }

    /// Starts a transaction, unless that takes waiting or a renewal.
    pub fn try_begin(&mut self, parts: Parts) -> bool {
        !self.closing
            && self.is_current()
            && self.board.freshness.is_fresh()
            && self.try_enter(parts)
    }

    /// Adds `parts` to the open transaction, unless that takes waiting or a renewal.
    pub fn try_enter(&mut self, parts: Parts) -> bool {
        self.entered.covers(parts) || (!self.is_held(parts) && self.mark(parts, self.epoch))
    }

    /// Adds `parts` to a transaction that cannot start over. Fails if they have moved since it began.
    pub async fn enter(&mut self, parts: Parts) -> bool {
        loop {
            let (epoch, held, newest) = {
                let state = lock(&self.board.state);
                let newest = state.layouts[self.layout.traffic as usize].clone();
                (self.board.epoch.load(SeqCst), state.held_in(&self.layout), newest)
            };
            // Reads may finish where they began, since the old side is kept up to date.
            let writes = self.layout.traffic == TrafficType::Primary;
            if self.is_evicted() || writes && self.layout.moved_by(&newest.route).overlaps(parts) {
                return false;
            }
            // A hold that already waits for this transaction must let it finish.
            if (!held.overlaps(parts) || held.overlaps(self.entered)) && self.mark(parts, epoch) {
                return true;
            }
            self.changed_since(epoch).await;
        }
    }

    pub fn leave(&mut self) {
        self.entered = Parts::NONE;
        self.publish_entered();
    }

    /// Resolves when there is something to renew.
    pub async fn changed(&self) {
        self.changed_since(self.epoch).await;
    }

    async fn changed_since(&self, epoch: u64) {
        let changed = self.board.changed.notified();
        if self.board.epoch.load(SeqCst) == epoch {
            changed.await;
        }
    }

    fn is_current(&self) -> bool {
        self.board.epoch.load(SeqCst) == self.epoch
    }

    fn mark(&mut self, parts: Parts, epoch: u64) -> bool {
        self.seat.parts.store((self.entered | parts).0, SeqCst);
        let unchanged = self.board.epoch.load(SeqCst) == epoch;
        if unchanged {
            self.entered |= parts;
        } else {
            self.publish_entered();
        }
        unchanged
    }

    fn publish_entered(&self) {
        self.seat.parts.store(self.entered.0, SeqCst);
        if self.board.draining.load(SeqCst) {
            self.board.vacated.notify_waiters();
        }
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        lock(&self.board.seats).remove(&self.seat.id);
        self.leave();
    }
}
