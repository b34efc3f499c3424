//! Applies one partition, and commits its place together with the data.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use segue_core::{Block, Error, Message, Position, Result, Writer};

use super::message::{Ending, Header};
use super::records::{Consumed, Stalled};
use super::shift::Shift;
use crate::failpoint;
use crate::retry::{self, Backoff};
use crate::state::Record;
use crate::stream::Tables;

/// What all partitions of one applier may hold together, beside one batch each.
const PENDING_BYTES: usize = 24 << 20;
/// A former applier that is alive lets go at once.
const STALL: Duration = Duration::from_secs(2);

/// Runs until it needs a person, or the worker's term has ended. `siblings` run beside it.
pub async fn apply(shift: Arc<Shift>, number: usize, siblings: usize) -> Error {
    let mut backoff = Backoff::new();
    let read = || async {
        let stored = Consumed::all(&*shift.target.database).await?.get(number).copied();
        stored.ok_or_else(|| Error::failed(format!("the target does not know partition {number}")))
    };
    loop {
        let mut last_known = None;
        let attempt = async {
            let mut applier = Applier::new(&shift, read().await?, siblings).await?;
            let Err(error) = applier.run().await;
            last_known = Some(applier.stored);
            Err::<Infallible, _>(error)
        };
        let Err(error) = attempt.await;
        if error.is_transient() {
            retry::announce(&error);
        } else if last_known.is_none() || read().await.ok() == last_known {
            // Otherwise another applier has gone ahead, and its messages may be trimmed.
            return error;
        }
        backoff.failed();
        backoff.rest().await;
    }
}

struct Applier<'a> {
    shift: &'a Shift,
    tables: Tables,
    writer: Box<dyn Writer>,
    stored: Consumed,
    /// The end of the last batch that was read in full.
    read: Consumed,
    /// Of the next message within its batch.
    index: u32,
    /// Events that are yet to be written, and the start of one that a message has cut.
    pending: Vec<u8>,
    most_pending_bytes: usize,
    is_writing: bool,
}

impl<'a> Applier<'a> {
    async fn new(shift: &'a Shift, stored: Consumed, siblings: usize) -> Result<Self> {
        Ok(Self {
            shift,
            // The worker has left out the transactions that a table has already.
            tables: Tables::new(&shift.workflow, &shift.pairs, Position(u64::MAX)),
            writer: shift.target.writer().await?,
            stored,
            read: stored,
            index: 0,
            pending: Vec::new(),
            most_pending_bytes: PENDING_BYTES / siblings,
            is_writing: false,
        })
    }

    async fn run(&mut self) -> Result<Infallible> {
        let via = &self.shift.via;
        let start = [(via.partition(self.stored.partition), self.stored.offset)];
        let remedy = self.remedy();
        let mut consumer = via.broker.read(&start).await.map_err(|it| it.or_hint(&remedy))?;
        loop {
            let fetched = match consumer.next().now_or_never() {
                Some(fetched) => fetched,
                None => {
                    self.commit().await?;
                    consumer.next().await
                }
            };
            for message in fetched.map_err(|error| error.or_hint(&remedy))?.messages {
                self.take(&message).await?;
            }
        }
    }

    async fn take(&mut self, message: &Message) -> Result<()> {
        let Some((header, events)) = message.value.as_deref().and_then(Header::read) else {
            return Ok(());
        };
        if !self.shift.relay.admits(header.epoch, header.start) || header.start < self.read.position
        {
            return Ok(());
        }
        if (header.previous, header.index) != (self.read.position, self.index) {
            let (topic, number) = (&self.shift.via.topic, self.read.partition);
            return Err(Error::failed(format!(
                "the broker has lost messages before offset {} of {topic}, partition {number}",
                message.offset
            ))
            .hint(self.remedy()));
        }
        if header.index == 0 && !self.shift.allows(&header).await {
            // Another partition may be waiting for what we hold.
            self.commit().await?;
            self.shift.wait_until_allowed(&header).await?;
        }
        self.pending.extend_from_slice(events);
        self.index += 1;
        let is_full = self.pending.len() >= self.most_pending_bytes;
        match header.ending {
            Ending::BetweenEvents if is_full => self.write().await,
            Ending::Batch { end, committed_at_micros } => {
                self.shift.workflow.activity.applied(committed_at_micros);
                (self.read.offset, self.read.position, self.index) = (message.offset + 1, end, 0);
                if is_full || self.is_writing { self.commit().await } else { Ok(()) }
            }
            _ => Ok(()),
        }
    }

    /// Does nothing in the middle of a batch.
    async fn commit(&mut self) -> Result<()> {
        if self.index > 0 || self.read == self.stored {
            return Ok(());
        }
        self.write().await?;
        self.read.put(&mut *self.writer);
        failpoint::commit(&mut *self.writer, "via.apply").await?;
        (self.stored, self.is_writing) = (self.read, false);
        Ok(())
    }

    async fn write(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_writing, true) {
            self.lock().await?;
        }
        let blocks = [Block { bytes: std::mem::take(&mut self.pending).into(), end: None }];
        let damaged = |_| Error::failed("a message in the topic is damaged");
        let folded = self.tables.fold(&blocks, Position::default()).map_err(damaged)?;
        let changes = folded.into_iter().map(|table| (table.id, table.changes)).collect();
        self.tables.write(&mut *self.writer, changes).await
    }

    /// Keeps every other applier from this partition until we commit, and checks that none has
    /// been here since we last did.
    async fn lock(&mut self) -> Result<()> {
        let (key, target) = (self.stored.key(), &self.shift.target);
        let mut locked = self.writer.locked_value(&key);
        let value = match tokio::time::timeout(STALL, &mut locked).await {
            Ok(value) => value?,
            Err(_) if !target.database.writes_side_by_side() => locked.await?,
            Err(_) => {
                let mut writer = target.writer().await?;
                Stalled(target.epoch.0).put(&mut *writer);
                writer.commit().await?;
                locked.await?
            }
        };
        if value.and_then(|value| serde_json::from_str(&value).ok()) == Some(self.stored) {
            return Ok(());
        }
        let number = self.stored.partition;
        Err(Error::transient(format!("another applier has worked on partition {number}")))
    }

    fn remedy(&self) -> String {
        let name = &self.shift.workflow.name;
        format!(
            "the target must be copied again: segue abort {name}, then segue move, with a topic \
             that keeps messages until they are applied"
        )
    }
}
