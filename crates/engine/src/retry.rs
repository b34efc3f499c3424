//! The one retry policy.

use std::time::{Duration, Instant};

use segue_core::{Error, Result};

const FIRST_REST: Duration = Duration::from_millis(20);
const LONGEST_REST: Duration = Duration::from_secs(5);
/// Work that lasted this long was healthy, so its failure starts a new series.
const HEALTHY: Duration = Duration::from_secs(20);
/// How long a command that someone is waiting for goes on failing before it gives up.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// Bounds work that runs for long before each failure.
const MOST_ATTEMPTS: usize = 20;

pub const LOST_SIDE: &str = "if a side is gone for good, see \"Losing a server\" in the runbook";

pub struct Backoff {
    rest: Duration,
    failing_since: Option<Instant>,
    attempt_began: Instant,
}

impl Backoff {
    pub fn new() -> Self {
        Self { rest: FIRST_REST, failing_since: None, attempt_began: Instant::now() }
    }

    /// Records a failure and returns for how long attempts have been failing.
    pub fn failed(&mut self) -> Duration {
        if self.attempt_began.elapsed() > HEALTHY {
            *self = Self::new();
        }
        self.failing_since.get_or_insert_with(Instant::now).elapsed()
    }

    pub async fn rest(&mut self) {
        tokio::time::sleep(self.rest.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
        self.rest = (self.rest * 2).min(LONGEST_REST);
        self.attempt_began = Instant::now();
    }
}

pub fn announce(error: &Error) {
    tracing::warn!("{error}; trying again");
}

/// Repeats `attempt` through transient errors, for as long as a person would wait.
pub async fn patiently<T, F>(attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    while_true(|| true, attempt).await
}

/// Like [`patiently`], but gives up as soon as another attempt is no longer `worthwhile`.
pub async fn while_true<T, F>(
    worthwhile: impl Fn() -> bool,
    mut attempt: impl FnMut() -> F,
) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let mut backoff = Backoff::new();
    for _ in 1..MOST_ATTEMPTS {
        match attempt().await {
            Err(error) if error.is_transient() && worthwhile() && backoff.failed() < PATIENCE => {
                announce(&error);
            }
            result => return result,
        }
        backoff.rest().await;
    }
    attempt().await
}
