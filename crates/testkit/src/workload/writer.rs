//! One writer's loop: it follows the fence from side to side, and reconnects.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::book::Book;
use super::transaction::perform;
use super::{Shared, Side};
use crate::any::{Connector, Failure, Session};

const RETRY_AFTER: Duration = Duration::from_millis(10);
const ERRORS_KEPT: usize = 20;

pub(super) struct Writer {
    pub(super) book: Book,
    pub(super) random: Rng,
    pub(super) connectors: Arc<[Connector; 2]>,
    pub(super) interval: Duration,
    pub(super) shared: Arc<Shared>,
}

impl Writer {
    pub(super) fn run(mut self) -> Book {
        let mut clients = [None::<Box<dyn Session>>, None];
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
            if slot.as_mut().is_some_and(|client| client.run("ROLLBACK").is_err()) {
                *slot = None;
            }
            side = self.record(side, failure);
            thread::sleep(RETRY_AFTER);
        }
        self.book
    }

    fn attempt(
        &mut self,
        slot: &mut Option<Box<dyn Session>>,
        side: Side,
        step: i64,
    ) -> Result<(), Failure> {
        let client = match slot {
            Some(client) => client,
            None => slot.insert(self.connectors[side as usize]()?),
        };
        let effect = perform(client.as_mut(), &self.book, &mut self.random, step)?;
        if let Err(error) = client.run("COMMIT") {
            if matches!(error, Failure::Disconnected(_)) {
                self.book.doubt(step, effect);
                self.shared.counts().unknown += 1;
            }
            return Err(error);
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
            Failure::Fenced => {
                counts.refused += 1;
                return if side == Side::Source { Side::Target } else { Side::Source };
            }
            Failure::Disconnected(_) => return side,
            Failure::Refused(problem) => problem,
        };
        if counts.errors.len() < ERRORS_KEPT {
            counts.errors.push(format!("writer {} on {side:?}: {problem}", self.book.writer));
        }
        side
    }
}
