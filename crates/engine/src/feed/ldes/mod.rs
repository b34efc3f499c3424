//! The members of an LDES Server 2.x, from MongoDB to Kafka, with one cursor for each collection.

mod held;
mod numbers;
mod sender;
mod state;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use segue_core::{Broker, Result, Series};
use tokio::sync::watch;

use self::sender::{AtGap, Sender};
use self::state::StateFile;
use super::Schedule;
use crate::Activity;
use crate::retry::{self, Backoff};

const GAPS_PER_QUERY: usize = 200;
const GAP_CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub struct Ldes {
    pub members: Arc<dyn Series>,
    pub broker: Arc<dyn Broker>,
    /// `{collection}` in it stands for the name of each collection.
    pub topic: String,
    pub state_file: PathBuf,
    pub schedule: Option<Schedule>,
    /// After how many members the state is saved.
    pub chunk_size: u64,
    /// For how long a missing number holds back the members after it.
    pub gap_grace: Duration,
    pub activity: Activity,
    /// Once it is true, a run saves what it has sent, and ends.
    pub stop: watch::Receiver<bool>,
}

impl Ldes {
    /// From where to where, without any secret.
    pub fn route(&self) -> String {
        let (from, to) = (self.members.address(), self.broker.address());
        format!("from {from} to topic {} at {to}", self.topic)
    }

    fn is_stopping(&self) -> bool {
        *self.stop.borrow()
    }

    /// Makes one run, or follows the schedule. `ran` is told how many members each sent.
    pub async fn run(&self, ran: impl Fn(u64)) -> Result<()> {
        let file = StateFile::lock(&self.state_file)?;
        // A server that never answered is more likely misspelled than restarting.
        file.read()?;
        tokio::try_join!(self.members.groups(), self.broker.topics())?;
        let (mut sender, mut stop) = (None, self.stop.clone());
        loop {
            if let Some(schedule) = &self.schedule {
                tokio::select! {
                    due = schedule.next() => due?,
                    _ = stop.wait_for(|stop| *stop) => return Ok(()),
                }
            }
            ran(self.run_through_outages(&file, &mut sender).await?);
            if self.schedule.is_none() {
                return Ok(());
            }
        }
    }

    async fn run_through_outages<'a>(
        &'a self,
        file: &'a StateFile,
        kept: &mut Option<Sender<'a>>,
    ) -> Result<u64> {
        let (mut backoff, mut sent) = (Backoff::new(), 0);
        loop {
            let attempt = async {
                let sender = match kept {
                    Some(sender) => sender,
                    None => kept.insert(Sender::open(self, file).await?),
                };
                let result = self.run_once(sender).await;
                sent += sender.take_count();
                result
            };
            let Err(error) = attempt.await else { return Ok(sent) };
            *kept = None;
            let has_waited = backoff.failed() >= retry::PATIENCE && self.schedule.is_none();
            if has_waited || !error.is_transient() {
                return Err(error);
            }
            retry::announce(&error);
            backoff.rest().await;
        }
    }

    async fn run_once(&self, sender: &mut Sender<'_>) -> Result<()> {
        let mut behind = self.members.groups().await?;
        // Every number below a collection's highest was handed out by now. So one wait serves
        // all the gaps of this run.
        let grace_ends = Instant::now() + self.gap_grace;
        // No state may be saved before it knows every collection.
        for (collection, highest) in &behind {
            sender.begin(collection, *highest).await?;
        }
        for (collection, _) in &behind {
            for gaps in sender.sent(collection).gaps().chunks(GAPS_PER_QUERY) {
                let members = self.members.entries(collection, gaps).await?;
                sender.send(collection, members, AtGap::Pass).await?;
                if self.is_stopping() {
                    return sender.save().await;
                }
            }
        }
        loop {
            let mut held_back = Vec::new();
            for (collection, highest) in behind {
                let at_gap = if Instant::now() < grace_ends { AtGap::Stop } else { AtGap::Pass };
                if !self.advance(sender, &collection, highest, at_gap).await? {
                    held_back.push((collection, highest));
                }
            }
            if held_back.is_empty() {
                return sender.finish().await;
            }
            sender.save().await?;
            if self.is_stopping() {
                return Ok(());
            }
            tokio::time::sleep(GAP_CHECK_INTERVAL).await;
            behind = held_back;
        }
    }

    /// Sends a collection's new members. False if it stopped before the last.
    async fn advance(
        &self,
        sender: &mut Sender<'_>,
        collection: &str,
        highest: i64,
        at_gap: AtGap,
    ) -> Result<bool> {
        let through = sender.sent(collection).through;
        if through >= highest {
            return Ok(true);
        }
        let next = through + 1;
        if at_gap == AtGap::Stop {
            let mut first = self.members.entries(collection, &[next..=next]).await?;
            if first.next().await?.is_none() {
                return Ok(false);
            }
        }
        let members = self.members.entries(collection, &[next..=highest]).await?;
        sender.send(collection, members, at_gap).await
    }
}
