//! The worker's sink: sends batches to the topic, and confirms those that the broker holds.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use segue_core::{
    Block, Boundary, Checkpoint, Outgoing, Position, Producer, Receipt, Result, Timeline,
};
use tokio::sync::Notify;

use super::Via;
use super::appliers::Appliers;
use super::message::{Ending, Header};
use super::records::Relay;
use super::route::{FIRST, Router};
use crate::failpoint;
use crate::pair::Pair;
use crate::retry::{self, Backoff};
use crate::state::Record;
use crate::stream::{Sink, copy_again};
use crate::term::Term;

const MESSAGE_BYTES: usize = 256 << 10;

pub struct Sender {
    term: Term,
    via: Via,
    pairs: Vec<Pair>,
    timeline: Timeline,
    router: Router,
    producer: Box<dyn Producer>,
    message_bytes: usize,
    appliers: Arc<Appliers>,
    outbox: Arc<Outbox>,
    /// Where the batch being sent starts.
    start: Position,
    /// For each partition, the end of the last batch that had something for it.
    ends: Vec<Position>,
    /// The end of the last batch that went alone. This term's first does, since an earlier term
    /// may have divided the rows differently.
    barrier: Option<Position>,
    /// Counts the messages of a batch that is sent in pieces.
    in_pieces: Option<u32>,
}

/// Passes the latest batch from the sender to [`Outbox::confirm`], and its position back.
#[derive(Default)]
pub struct Outbox {
    state: Mutex<(Option<Sent>, Position)>,
    filled: Notify,
}

struct Sent {
    receipt: Receipt,
    checkpoint: Checkpoint,
    ends: Vec<Position>,
}

impl Sender {
    pub async fn new(
        term: &Term,
        pairs: &[Pair],
        relay: &Relay,
        appliers: Arc<Appliers>,
        outbox: Arc<Outbox>,
    ) -> Result<Self> {
        let (via, start) = (appliers.via.clone(), relay.confirmed.position);
        let mut producer = via.broker.producer().await?;
        Ok(Self {
            term: term.clone(),
            pairs: pairs.to_vec(),
            timeline: term.from.database.timeline().await?,
            router: Router::new(&term.workflow, pairs, relay.ends.len(), start),
            message_bytes: producer.most_bytes(&via.topic).await?.min(MESSAGE_BYTES),
            producer,
            via,
            appliers,
            outbox,
            start,
            ends: relay.ends.clone(),
            barrier: None,
            in_pieces: None,
        })
    }

    async fn send(&mut self, blocks: &[Block], ending: Ending) -> Result<Receipt> {
        let must_go_alone = self.in_pieces.is_some() || self.barrier.is_none();
        let divided = match self.router.divide(blocks, must_go_alone) {
            Ok(divided) => divided,
            Err(table) => {
                let pair = self.pairs.iter().find(|pair| pair.id() == table);
                return Err(copy_again(&self.term, pair.expect("it has a route")).await?);
            }
        };
        let (mut messages, index) = (Vec::new(), self.in_pieces.unwrap_or(0));
        for (number, mut part) in divided.parts.into_iter().enumerate() {
            let events = part.take().next().map(|block| block.bytes).unwrap_or_default();
            if events.is_empty() && (number != FIRST || index == 0) {
                continue;
            }
            let needs = match self.barrier {
                _ if divided.is_alone => (0..).zip(self.ends.iter().copied()).skip(1).collect(),
                Some(barrier) if number != FIRST => vec![(FIRST as u8, barrier)],
                _ => Vec::new(),
            };
            let (epoch, previous) = (self.term.to.epoch.0, self.ends[number]);
            let header = Header { epoch, start: self.start, previous, index, ending, needs };
            let cut = header.cut(&events, self.message_bytes);
            messages.extend(cut.into_iter().map(|message| (number as u32, message)));
            if let Ending::Batch { end, .. } = ending {
                self.ends[number] = end;
                self.barrier = divided.is_alone.then_some(end).or(self.barrier);
            }
        }
        self.in_pieces.iter_mut().for_each(|count| *count += messages.len() as u32);
        let bytes = messages.iter().map(|(_, message)| message.len() as u64).sum();
        self.term.workflow.activity.moved(divided.events, bytes);
        let outgoing: Vec<_> = (messages.iter())
            .map(|(number, message)| Outgoing {
                topic: &self.via.topic,
                partition: Some(*number),
                value: Some(message),
                ..Outgoing::default()
            })
            .collect();
        self.producer.send(&outgoing, &|_| "a batch of changes".to_owned()).await
    }
}

#[async_trait]
impl Sink for Sender {
    const BATCH_BYTES: usize = 4 << 20;
    /// Nothing else paces this sink, which does not wait for the broker.
    const REST: Duration = Duration::from_millis(1);

    /// What comes later in the transaction may not allow dividing it.
    async fn write_piece(&mut self, blocks: &[Block]) -> Result<()> {
        self.in_pieces.get_or_insert(0);
        let receipt = self.send(blocks, Ending::BetweenEvents).await?;
        failpoint::around("via.piece", receipt).await
    }

    async fn commit(&mut self, blocks: &[Block], end: Boundary) -> Result<()> {
        let Boundary { position, committed_at_micros } = end;
        let checkpoint = self.term.from.checkpoint(&self.timeline, position)?;
        let receipt =
            self.send(blocks, Ending::Batch { end: position, committed_at_micros }).await?;
        (self.start, self.in_pieces) = (position, None);
        self.appliers.expect(&self.ends);
        self.outbox.lock().0 = Some(Sent { receipt, checkpoint, ends: self.ends.clone() });
        self.outbox.filled.notify_one();
        Ok(())
    }

    fn confirmed(&self) -> Option<Position> {
        Some(self.outbox.lock().1)
    }
}

impl Outbox {
    /// Outlasts a target that is down, so that sending goes on meanwhile.
    pub async fn confirm(&self, term: &Term, mut relay: Relay) -> Result<Infallible> {
        let (mut backoff, mut writer) = (Backoff::new(), None);
        loop {
            self.filled.notified().await;
            let sent = self.lock().0.take();
            let mut name = "via.idle";
            if let Some(Sent { receipt, checkpoint, ends }) = sent {
                receipt.await?;
                name = if ends == relay.ends { name } else { "via.confirm" };
                (relay.confirmed, relay.ends) = (checkpoint, ends);
            }
            let store = async {
                let mut writer = match writer.take() {
                    Some(writer) => writer,
                    None => term.to.writer().await?,
                };
                relay.put(&mut *writer);
                failpoint::commit(&mut *writer, name).await.map(|()| writer)
            };
            match store.await {
                Ok(kept) => (writer, self.lock().1) = (Some(kept), relay.confirmed.position),
                Err(error) if error.is_transient() => {
                    retry::announce(&error);
                    backoff.failed();
                    backoff.rest().await;
                    self.filled.notify_one();
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, (Option<Sent>, Position)> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
