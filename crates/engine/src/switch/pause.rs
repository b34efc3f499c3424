//! The steps during which no side takes writes.

use std::sync::Arc;
use std::time::Duration;

use segue_core::{
    Direction, Error, ErrorKind, FenceChange, FenceRecord, FenceTimeouts, Result, Role, Slot,
    Timeline,
};
use tokio::time::Instant;

use super::driver::Driver;
use super::{SwitchOptions, SwitchReport, Traffic, slots};
use crate::failpoint;
use crate::load::replace_unstreamed;
use crate::pair::{Counters, Pair};
use crate::side::Side;
use crate::worker::Live;

/// A bare `nextval` passes the fence, so the new side starts this many values further on.
const COUNTER_HEADROOM: u32 = 1000;
/// New writers queue while we wait for open ones, so we wait briefly and let them through between
/// tries. The longest wait stays below the time at which servers look for deadlocks.
const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_millis(800);
/// Lets our own timeout come before the server's.
const HOLD_MARGIN: Duration = Duration::from_millis(500);

pub struct Pause {
    live: Arc<Live>,
    traffic: Arc<dyn Traffic>,
    options: SwitchOptions,
    pairs: Vec<Pair>,
    counters: Counters,
    stamp: String,
    /// Of the side to be opened.
    timeline: Timeline,
    slots: Vec<Slot>,
    deadline: Instant,
    /// When the try that held began.
    held_since: Instant,
}

type Change = Option<Box<dyn FenceChange>>;

impl Pause {
    pub fn new(
        live: Arc<Live>,
        traffic: Arc<dyn Traffic>,
        options: SwitchOptions,
        pairs: Vec<Pair>,
        stamp: String,
        timeline: Timeline,
        slots: Vec<Slot>,
    ) -> Self {
        let (counters, now) = (Counters::new(&live.term.workflow, &pairs), Instant::now());
        Self {
            live,
            traffic,
            options,
            pairs,
            counters,
            stamp,
            timeline,
            slots,
            deadline: now,
            held_since: now,
        }
    }

    pub fn direction(&self) -> Direction {
        self.options.change.direction
    }

    /// Does once, at leisure, what the pause does again: connections, plans and caches are then
    /// ready, and little is left to carry.
    pub async fn warm_up(&self) -> Result<()> {
        let (from, to) = (&self.live.term.from, &self.live.term.to);
        tokio::try_join!(
            biased;
            from.database.stamp(),
            self.carry(0),
            self.live.link.catch_up(),
            to.database.stamp()
        )
        .map(drop)
    }

    pub async fn run(mut self) -> Result<SwitchReport> {
        let (live, traffic, direction) =
            (self.live.clone(), self.traffic.clone(), self.direction());
        let term = &live.term;
        let prepared = traffic.begin(&self.options.change).await;
        let preparing = *prepared.as_ref().unwrap_or(&Duration::ZERO);
        self.deadline = Instant::now() + self.options.timeout;
        let (writable, error) = match prepared {
            Ok(_) => {
                let sides = [term.side(Role::Source), term.side(Role::Target)];
                match Driver::new(&term.workflow, sides, Some(&mut self)).run().await {
                    Err(error) if error.kind == ErrorKind::BothFenced => return Err(error),
                    Err(error) => (direction.from(), Some(error)),
                    Ok(outcome) => outcome,
                }
            }
            Err(error) => (direction.from(), Some(error)),
        };
        let settled = async {
            if !self.slots.is_empty() && writable == direction.to() {
                let owed = slots::settle(&term.to).await;
                owed.map_err(|error| error.context("the slots are not carried yet"))?;
            }
            failpoint::around("switch.settle", traffic.settle(writable)).await
        };
        let hook_error = settled.await.err();
        if writable == direction.to() {
            let pause_ms = Some((preparing + self.held_since.elapsed()).as_secs_f64() * 1000.0);
            return Ok(SwitchReport {
                writable,
                switched: true,
                pause_ms,
                warnings: Vec::new(),
                hook_error,
            });
        }
        let cause =
            error.unwrap_or_else(|| Error::failed("an earlier attempt had to be undone first"));
        let mut error =
            cause.context(format!("the switch was undone, and the {writable} takes writes"));
        error.message.extend(hook_error.map(|hook| format!("\n  {hook}")));
        Err(error.with_kind(ErrorKind::Failed))
    }

    fn timeouts(&self, wait: Duration) -> FenceTimeouts {
        let left = self.deadline.saturating_duration_since(Instant::now());
        FenceTimeouts { wait: wait.min(left), hold: left + HOLD_MARGIN }
    }

    async fn in_time<T>(&self, doing: &str, step: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout_at(self.deadline, step).await.unwrap_or_else(|_| {
            Err(Error::failed(format!("timed out after {:?} while {doing}", self.options.timeout))
                .hint("try again, or allow a longer pause with --timeout"))
        })
    }

    pub async fn close(
        &mut self,
        side: &Side,
        before: &FenceRecord,
        next: &FenceRecord,
    ) -> Result<Change> {
        let (fence, mut wait) = (side.fence()?, FIRST_WAIT);
        loop {
            self.held_since = Instant::now();
            let timeouts = self.timeouts(wait);
            let mut drained = false;
            let change = async {
                self.traffic.hold(timeouts.wait, timeouts.hold).await?;
                drained = true;
                fence.change(side.epoch, before, next, timeouts).await
            };
            let error = match self.in_time("waiting for open transactions", change).await {
                Err(error) => error,
                change => return change,
            };
            self.traffic.resume().await;
            if error.is_transient() && Instant::now() + wait * 3 < self.deadline {
                tokio::time::sleep(wait * 2).await;
                wait = (wait * 2).min(LONGEST_WAIT);
                continue;
            }
            let writers = tokio::time::timeout(LONGEST_WAIT, fence.open_writers()).await;
            let error = match writers.ok().and_then(Result::ok) {
                Some(writers) if !writers.is_empty() && (drained || !error.is_transient()) => {
                    let writers = writers.join("\n  ");
                    Error::failed(format!(
                        "transactions that have written are still open:\n  {writers}"
                    ))
                }
                _ if drained => return Err(error),
                _ => error,
            };
            return Err(error.hint("let them end, or allow more time with --timeout"));
        }
    }

    pub async fn catch_up(&self) -> Result<()> {
        let from = &self.live.term.from;
        let unchanged = async {
            if from.database.stamp().await? == self.stamp {
                return Ok(());
            }
            Err(Error::failed(format!("the schema on the {} has just changed", from.role))
                .hint("try again"))
        };
        let all = async {
            tokio::try_join!(biased; unchanged, self.carry(COUNTER_HEADROOM), self.live.link.catch_up())
                .map(drop)
        };
        self.in_time("applying the last changes", failpoint::around("switch.catch_up", all)).await
    }

    /// Carries over what the stream does not.
    async fn carry(&self, headroom: u32) -> Result<()> {
        let term = &self.live.term;
        let counters = async {
            let (counters, mut writer) = tokio::try_join!(
                self.counters.read(&term.workflow, term.from.role),
                term.to.writer()
            )?;
            writer.advance(&counters, headroom);
            failpoint::commit(&mut *writer, "switch.counters").await
        };
        let loose = term.workflow.planner.carry_loose_data(self.direction(), term.to.epoch, None);
        tokio::try_join!(counters, loose, replace_unstreamed(term, &self.pairs)).map(drop)
    }

    pub async fn open(
        &self,
        side: &Side,
        before: &FenceRecord,
        mut next: FenceRecord,
    ) -> Result<Change> {
        let change = async {
            // All that the applier wrote lies before this, and nothing else can write yet.
            let position = side.capture()?.position().await?;
            let start = side.checkpoint(&self.timeline, position)?;
            next.opened_at = self.options.way_back.then_some(start);
            slots::promise(side, next.state, position, &self.slots).await?;
            side.fence()?.change(side.epoch, before, &next, self.timeouts(LONGEST_WAIT)).await
        };
        self.in_time("opening the other side", change).await
    }
}
