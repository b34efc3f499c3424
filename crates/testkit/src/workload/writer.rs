//! One writer's loop: it follows the fence from side to side, and reconnects.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use postgres::{Client, Config, NoTls};

use super::book::Book;
use super::transaction::{Failure, perform};
use super::{FENCED, Shared, Side};
use crate::database::{explain, is_disconnection};

const RETRY_AFTER: Duration = Duration::from_millis(10);
const ERRORS_KEPT: usize = 20;

pub(super) struct Writer {
    pub(super) book: Book,
    pub(super) random: Rng,
    pub(super) urls: [String; 2],
    pub(super) interval: Duration,
    pub(super) shared: Arc<Shared>,
}

impl Writer {
    pub(super) fn run(mut self) -> Book {
        let mut clients = [None, None];
        let mut side = Side::Source;
        let mut step = 0;
        while !self.shared.stopping.load(Ordering::Relaxed) {
            step += 1;
            let started = Instant::now();
            let slot = &mut clients[side as usize];
            let Err(failure) = self.attempt(slot, side, step) else {
                thread::sleep(self.interval.saturating_sub(started.elapsed()));
                continue;
            };
            if slot.as_mut().is_some_and(|client| client.batch_execute("ROLLBACK").is_err()) {
                *slot = None;
            }
            side = self.record(side, failure);
            thread::sleep(RETRY_AFTER);
        }
        self.book
    }

    fn attempt(&mut self, slot: &mut Option<Client>, side: Side, step: i64) -> Result<(), Failure> {
        let client = match slot {
            Some(client) => client,
            None => slot.insert(connect(&self.urls[side as usize])?),
        };
        let effect = perform(client, &self.book, &mut self.random, step)?;
        if let Err(error) = client.batch_execute("COMMIT") {
            if is_disconnection(&error) {
                self.book.doubt(step, effect);
                self.shared.counts().unknown += 1;
            }
            return Err(error.into());
        }
        self.book.acknowledge(step, effect);
        match side {
            Side::Source => self.shared.counts().acknowledged_by_source += 1,
            Side::Target => self.shared.counts().acknowledged_by_target += 1,
        }
        Ok(())
    }

    /// Returns the side to try next.
    fn record(&self, side: Side, failure: Failure) -> Side {
        let mut counts = self.shared.counts();
        let problem = match failure {
            Failure::Sql(error) if error.code().is_some_and(|state| state.code() == FENCED) => {
                counts.refused += 1;
                return if side == Side::Source { Side::Target } else { Side::Source };
            }
            Failure::Sql(error) if is_disconnection(&error) => return side,
            Failure::Sql(error) => explain(&error),
            Failure::Stale(problem) => problem,
        };
        if counts.errors.len() < ERRORS_KEPT {
            counts.errors.push(format!("writer {} on {side:?}: {problem}", self.book.writer));
        }
        side
    }
}

fn connect(url: &str) -> Result<Client, postgres::Error> {
    // The timeout turns a lock that is never released into an error rather than a hung test.
    let options = "-c statement_timeout=60s";
    url.parse::<Config>()?.application_name("ledger").options(options).connect(NoTls)
}
