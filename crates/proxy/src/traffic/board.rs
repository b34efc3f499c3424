//! What all sessions share: the route, the holds on it, and who is in a transaction.
//!
//! A session marks its seat and then reads the epoch; a hold raises the epoch and then reads the
//! seats. So one of them always sees the other, and a transaction starts without taking a lock.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use segue_core::{Route, TrafficType};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::freshness::Freshness;
use super::splits::Splits;
use super::{Layout, Parts, Seat};
use crate::lock;

/// How long evicted sessions get to say goodbye.
const FAREWELL: Duration = Duration::from_secs(1);

pub struct Board {
    pub freshness: Freshness,
    pub splits: Splits,
    cell: Option<String>,
    pub(super) state: Mutex<State>,
    /// Rises with every change to `state`.
    pub(super) epoch: AtomicU64,
    pub(super) changed: Notify,
    pub(super) seats: Mutex<BTreeMap<u64, Arc<Seat>>>,
    /// Whether anyone waits for `vacated`.
    pub(super) draining: AtomicBool,
    pub(super) vacated: Notify,
    pub(super) evicting: AtomicBool,
    next_id: AtomicU64,
}

pub(super) struct State {
    /// By traffic type.
    pub layouts: [Arc<Layout>; 3],
    holds: BTreeMap<u64, Route>,
    /// What the holds cover in the primary layout.
    pub held: Parts,
    pub closing: bool,
}

impl State {
    pub fn held_in(&self, layout: &Layout) -> Parts {
        let holds = self.holds.values().filter(|_| layout.traffic == TrafficType::Primary);
        holds.fold(Parts::NONE, |held, next| held | layout.moved_by(next))
    }
}

/// Clients wait until this is dropped.
pub struct Hold {
    board: Arc<Board>,
    id: u64,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.board.change(|state| state.holds.remove(&self.id));
    }
}

impl std::fmt::Debug for Hold {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Hold").field(&self.id).finish()
    }
}

impl Board {
    pub fn new(route: Route, cell: Option<String>) -> Self {
        let layouts = layouts(route, cell.as_deref());
        let state = State { layouts, holds: BTreeMap::new(), held: Parts::NONE, closing: false };
        Self {
            freshness: Freshness::new(),
            splits: Splits::default(),
            cell,
            state: Mutex::new(state),
            epoch: AtomicU64::new(1),
            changed: Notify::new(),
            seats: Mutex::default(),
            draining: AtomicBool::new(false),
            vacated: Notify::new(),
            evicting: AtomicBool::new(false),
            next_id: AtomicU64::new(0),
        }
    }

    pub fn cell(&self) -> Option<&str> {
        self.cell.as_deref()
    }

    pub fn layout(&self, traffic: TrafficType) -> Arc<Layout> {
        lock(&self.state).layouts[traffic as usize].clone()
    }

    pub fn set_route(&self, route: Route) {
        let revision = route.revision;
        if revision <= self.layout(TrafficType::Primary).route.revision {
            return;
        }
        let layouts = layouts(route, self.cell());
        self.change(|state| {
            if revision > state.layouts[0].route.revision {
                state.layouts = layouts;
            }
        });
        self.ring_all();
    }

    pub async fn hold(self: &Arc<Self>, next: &Route, wait: Duration) -> Result<Hold, Vec<String>> {
        let hold = Hold { board: self.clone(), id: self.new_id() };
        self.change(|state| state.holds.insert(hold.id, next.clone()));

        // Nearly all seats share one layout.
        let mut moved = BTreeMap::new();
        let mut open: Vec<_> = (lock(&self.seats).values())
            .filter_map(|seat| {
                let layout = seat.busy_in().filter(|it| it.traffic == TrafficType::Primary)?;
                let parts =
                    moved.entry(layout.route.revision).or_insert_with(|| layout.moved_by(next));
                Some((seat.clone(), layout.route.revision, *parts))
            })
            .collect();
        let drained = self.until_vacated(|| {
            open.retain(|(seat, revision, parts)| seat.is_using(*revision, *parts));
            open.is_empty()
        });
        match timeout(wait, drained).await {
            Ok(()) => Ok(hold),
            Err(_) => Err(open.iter().map(|(seat, ..)| seat.describe_transaction()).collect()),
        }
    }

    /// Sessions end at their next transaction boundary, or after `grace`.
    pub async fn close(&self, grace: Duration) {
        self.change(|state| state.closing = true);
        self.ring_all();
        let empty = || self.until_vacated(|| lock(&self.seats).is_empty());
        if timeout(grace, empty()).await.is_err() {
            self.evicting.store(true, SeqCst);
            self.change(|_| {});
            self.ring_all();
            let _ = timeout(FAREWELL, empty()).await;
        }
    }

    pub async fn closing(&self) {
        loop {
            let changed = self.changed.notified();
            if lock(&self.state).closing {
                return;
            }
            changed.await;
        }
    }

    pub(super) fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, SeqCst)
    }

    async fn until_vacated(&self, mut is_done: impl FnMut() -> bool) {
        loop {
            let vacated = self.vacated.notified();
            if is_done() {
                return;
            }
            vacated.await;
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) {
        let mut state = lock(&self.state);
        change(&mut state);
        state.held = state.held_in(&state.layouts[TrafficType::Primary as usize]);
        self.draining.store(state.closing || !state.holds.is_empty(), SeqCst);
        self.epoch.fetch_add(1, SeqCst);
        drop(state);
        self.changed.notify_waiters();
    }

    fn ring_all(&self) {
        lock(&self.seats).values().for_each(|seat| seat.ring());
    }
}

fn layouts(route: Route, cell: Option<&str>) -> [Arc<Layout>; 3] {
    let route = Arc::new(route);
    TrafficType::ALL.map(|traffic| Arc::new(Layout::new(route.clone(), traffic, cell)))
}
