//! An application that keeps its own record of what the database acknowledged.
//!
//! Each writer owns its accounts, so its record is exact without any ordering between writers.

mod book;
mod ledger;
mod transaction;
mod writer;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use book::Book;
pub use ledger::Ledger;
use writer::Writer;

use crate::any::{AnyDatabase, Connector, application_at};
use crate::database::{Database, Role};
use crate::wait::{DEADLINE, poll};

/// The SQLSTATE with which Segue's fence refuses a write.
pub const FENCED: &str = "SG001";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Source,
    Target,
}

#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub acknowledged_by_source: u64,
    pub acknowledged_by_target: u64,
    /// Transactions that a fence refused.
    pub refused: u64,
    /// Transactions whose connection dropped during the commit.
    pub unknown: u64,
    /// Any other SQL error, and any account that a writer did not find as it had left it.
    pub errors: Vec<String>,
}

impl Counts {
    pub fn acknowledged(&self) -> u64 {
        self.acknowledged_by_source + self.acknowledged_by_target
    }

    pub fn acknowledged_by(&self, side: Side) -> u64 {
        match side {
            Side::Source => self.acknowledged_by_source,
            Side::Target => self.acknowledged_by_target,
        }
    }
}

#[derive(Default)]
struct Shared {
    counts: Mutex<Counts>,
    stopping: AtomicBool,
}

impl Shared {
    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().expect("the workload's counts")
    }
}

pub struct WorkloadBuilder {
    pub writers: i32,
    pub accounts_per_writer: i32,
    pub seed: u64,
    /// Each writer starts a transaction this often, if the database keeps up.
    pub interval: Duration,
}

impl Default for WorkloadBuilder {
    fn default() -> Self {
        Self { writers: 3, accounts_per_writer: 200, seed: 1, interval: Duration::from_millis(10) }
    }
}

impl WorkloadBuilder {
    /// Creates and fills `ledger_accounts` and the keyless `ledger_events` in the source, and
    /// starts writing there. The target is first used when the source refuses a write.
    pub fn start(self, source: &dyn AnyDatabase, target: &dyn AnyDatabase) -> Workload {
        self.start_at(source, [source, target].map(AnyDatabase::application))
    }

    /// Like `start`, with a proxy's port standing for both sides.
    pub fn start_through(self, source: &Database, port: u16) -> Workload {
        self.start_at(source, [(); 2].map(|()| application_at(source.url_at(Role::App, port))))
    }

    /// Like `start`, with the given ways to reach the source and the target.
    pub fn start_at(self, source: &dyn AnyDatabase, connectors: [Connector; 2]) -> Workload {
        source.execute(&transaction::schema(source.engine()));
        let connectors = Arc::new(connectors);
        let shared = Arc::<Shared>::default();
        let mut seeds = fastrand::Rng::with_seed(self.seed);
        let start_writer = |number| {
            let writer = Writer {
                book: Book::open(source, number, self.accounts_per_writer),
                random: seeds.fork(),
                connectors: Arc::clone(&connectors),
                interval: self.interval,
                shared: Arc::clone(&shared),
            };
            thread::spawn(move || writer.run())
        };
        let writers = (0..self.writers).map(start_writer).collect();
        Workload { shared, writers }
    }
}

pub struct Workload {
    shared: Arc<Shared>,
    writers: Vec<JoinHandle<Book>>,
}

impl Workload {
    /// Starts with the defaults of [`WorkloadBuilder`].
    pub fn start(source: &dyn AnyDatabase, target: &dyn AnyDatabase) -> Self {
        WorkloadBuilder::default().start(source, target)
    }

    pub fn counts(&self) -> Counts {
        self.shared.counts().clone()
    }

    /// Waits until either side has acknowledged this many more transactions.
    #[track_caller]
    pub fn wait_for_more(&self, transactions: u64) {
        self.wait_for_rise(transactions, Counts::acknowledged);
    }

    #[track_caller]
    pub fn wait_for_more_on(&self, side: Side, transactions: u64) {
        self.wait_for_rise(transactions, |counts| counts.acknowledged_by(side));
    }

    /// Lets each writer finish its transaction, and returns what they know.
    pub fn stop(mut self) -> Ledger {
        self.shared.stopping.store(true, Ordering::Relaxed);
        let books = self.writers.drain(..).map(|writer| writer.join().expect("a writer")).collect();
        Ledger { counts: self.counts(), books }
    }

    #[track_caller]
    fn wait_for_rise(&self, rise: u64, count: impl Fn(&Counts) -> u64) {
        let goal = count(&self.counts()) + rise;
        poll(DEADLINE, || {
            let counts = self.shared.counts();
            count(&counts) >= goal || !counts.errors.is_empty()
        });
        let counts = self.counts();
        assert!(count(&counts) >= goal, "the writers did not commit {rise} more: {counts:#?}");
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        self.shared.stopping.store(true, Ordering::Relaxed);
    }
}
