//! What a worker is doing now. None of it is stored; durable progress is in the databases.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use segue_core::Error;
use serde::{Deserialize, Serialize};

const RATE_WINDOW: Duration = Duration::from_secs(5);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Default)]
pub struct Activity(Arc<Mutex<Inner>>);

#[derive(Default)]
struct Inner {
    doing: String,
    work: Option<Work>,
    /// Rows and bytes, by the start of the interval in which they moved.
    samples: VecDeque<(Instant, u64, u64)>,
    lag: Option<Duration>,
}

struct Work {
    began: Instant,
    done_before: u64,
    done: u64,
    total: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ActivityReport {
    pub doing: String,
    /// From 0 to 1, where the work has a known size.
    pub fraction_done: Option<f64>,
    pub seconds_left: Option<u64>,
    pub rows_per_second: u64,
    pub bytes_per_second: u64,
    /// From the last applied commit on one side to its commit on the other.
    pub lag_ms: Option<u64>,
}

impl Activity {
    pub fn begin(&self, doing: &str) {
        self.with(|inner| {
            if inner.doing != doing {
                tracing::info!("{doing}");
                inner.samples.clear();
            }
            (inner.doing, inner.work, inner.lag) = (doing.to_owned(), None, None);
        });
    }

    pub(crate) fn interrupt(&self, cause: &Error) {
        let doing = format!("trying again after: {cause}");
        self.with(|inner| *inner = Inner { doing, ..Inner::default() });
    }

    /// Begins work of `total` units, of which an earlier run did `done`.
    pub(crate) fn begin_sized(&self, doing: &str, done: u64, total: u64) {
        self.begin(doing);
        let work = Work { began: Instant::now(), done_before: done, done, total };
        self.with(|inner| inner.work = Some(work));
    }

    pub(crate) fn advance(&self, units: u64) {
        self.with(|inner| inner.work.iter_mut().for_each(|work| work.done += units));
    }

    pub(crate) fn moved(&self, rows: u64, bytes: u64) {
        self.with(|inner| match inner.samples.back_mut() {
            Some(last) if last.0.elapsed() < SAMPLE_INTERVAL => {
                (last.1, last.2) = (last.1 + rows, last.2 + bytes);
            }
            _ => {
                inner.samples.retain(|sample| sample.0.elapsed() < RATE_WINDOW);
                inner.samples.push_back((Instant::now(), rows, bytes));
            }
        });
    }

    /// `None` if there was nothing to apply.
    pub(crate) fn applied(&self, committed_at_micros: Option<i64>) {
        let age = |micros: i64| {
            (SystemTime::UNIX_EPOCH + Duration::from_micros(micros as u64)).elapsed().ok()
        };
        self.with(|inner| inner.lag = Some(committed_at_micros.and_then(age).unwrap_or_default()));
    }

    pub fn report(&self) -> ActivityReport {
        self.with(|inner| {
            inner.samples.retain(|sample| sample.0.elapsed() < RATE_WINDOW);
            let span = inner.samples.front().map_or(0.0, |oldest| oldest.0.elapsed().as_secs_f64());
            let rate = |amount: u64| (amount as f64 / span.max(1.0)) as u64;
            let work = inner.work.as_ref().filter(|work| work.total > 0);
            let left = |work: &Work| {
                let share = work.total.saturating_sub(work.done) as f64
                    / (work.done - work.done_before) as f64;
                share
                    .is_finite()
                    .then(|| (work.began.elapsed().as_secs_f64() * share).ceil() as u64)
            };
            ActivityReport {
                doing: inner.doing.clone(),
                fraction_done: work.map(|work| (work.done as f64 / work.total as f64).min(1.0)),
                seconds_left: work.and_then(left),
                rows_per_second: rate(inner.samples.iter().map(|sample| sample.1).sum()),
                bytes_per_second: rate(inner.samples.iter().map(|sample| sample.2).sum()),
                lag_ms: inner.lag.map(|lag| lag.as_millis() as u64),
            }
        })
    }

    fn with<T>(&self, action: impl FnOnce(&mut Inner) -> T) -> T {
        action(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
