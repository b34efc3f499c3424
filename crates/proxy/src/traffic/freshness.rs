//! Keeps a proxy that was frozen from using the route it remembers.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

/// A proxy that has not read its route for this long does so before it starts a transaction.
pub const ROUTE_TRUSTED_FOR: Duration = Duration::from_secs(2);
const TRUSTED_MILLISECONDS: u64 = ROUTE_TRUSTED_FOR.as_millis() as u64;
const PATIENCE: Duration = Duration::from_secs(1);
/// Nobody answered. Waiting again would only add the store's outage to the application's.
const GIVEN_UP: u64 = u64::MAX;

pub struct Freshness {
    start: Instant,
    /// In milliseconds since `start`.
    trusted_until: AtomicU64,
    wanted: Notify,
    settled: Notify,
}

impl Freshness {
    pub fn new() -> Self {
        let trusted_until = AtomicU64::new(TRUSTED_MILLISECONDS);
        Self { start: Instant::now(), trusted_until, wanted: Notify::new(), settled: Notify::new() }
    }

    pub fn is_fresh(&self) -> bool {
        self.now() < self.trusted_until.load(SeqCst)
    }

    pub fn confirm(&self) {
        self.trusted_until.store(self.now() + TRUSTED_MILLISECONDS, SeqCst);
        self.settled.notify_waiters();
    }

    /// For evidence that the route has changed.
    pub fn doubt(&self) {
        let _ = self.trusted_until.fetch_update(SeqCst, SeqCst, |it| (it != GIVEN_UP).then_some(0));
        self.wanted.notify_one();
    }

    pub async fn wanted(&self) {
        self.wanted.notified().await;
    }

    pub async fn ensure(&self) {
        let settled = self.settled.notified();
        let expired = self.trusted_until.load(SeqCst);
        if self.now() < expired {
            return;
        }
        self.wanted.notify_one();
        if tokio::time::timeout(PATIENCE, settled).await.is_err() {
            let _ = self.trusted_until.compare_exchange(expired, GIVEN_UP, SeqCst, SeqCst);
            self.settled.notify_waiters();
        }
    }

    fn now(&self) -> u64 {
        self.start.elapsed().as_millis() as u64
    }
}
