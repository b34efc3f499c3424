//! Waiting for a state, so that tests never sleep.

use std::thread;
use std::time::{Duration, Instant};

/// How long anything may take before a test fails. Generous, since test machines are shared.
pub const DEADLINE: Duration = Duration::from_secs(120);

/// Waits until `holds` returns true, and panics at the [`DEADLINE`].
#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    eventually_within(DEADLINE, what, holds);
}

#[track_caller]
pub fn eventually_within(limit: Duration, what: &str, holds: impl FnMut() -> bool) {
    assert!(poll(limit, holds), "waited {limit:?} in vain until {what}");
}

/// Returns whether `holds` became true within `limit`.
pub(crate) fn poll(limit: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !holds() {
        let waited = start.elapsed();
        if waited > limit {
            return false;
        }
        // Overshoots by 1% at most, which lets benchmarks time a wait.
        thread::sleep((waited / 100).clamp(Duration::from_millis(2), Duration::from_millis(50)));
    }
    true
}
