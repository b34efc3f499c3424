//! Sends members, and saves each state once the broker has acknowledged all that it counts.

use std::collections::HashMap;

use futures_util::FutureExt;
use segue_core::{Cell, Outgoing, Producer, Receipt, Result, Row, Rows, TopicShape, partition_of};

use super::Ldes;
use super::held::Held;
use super::numbers::Numbers;
use super::state::{State, StateFile};
use crate::failpoint;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AtGap {
    Stop,
    Pass,
}

/// Of no use after an error, since its state is then ahead of the topic.
pub struct Sender<'a> {
    ldes: &'a Ldes,
    file: &'a StateFile,
    producer: Box<dyn Producer>,
    /// By topic.
    partitions: HashMap<String, u32>,
    held: HashMap<String, Held>,
    state: State,
    /// The members that `state` has gained since the last chunk ended, and their receipt.
    in_chunk: u64,
    receipt: Option<Receipt>,
    /// The last chunk, which is acknowledged while the next one is read.
    unsaved: Option<(Receipt, State)>,
    count: u64,
}

struct Member<'a> {
    number: i64,
    id: &'a [u8],
    model: &'a [u8],
}

impl<'a> Member<'a> {
    fn of(row: Row<'a>) -> Self {
        let mut cells = row.cells();
        let [number, id, model] = [(); 3].map(|()| match cells.next() {
            Some(Cell::Value(value)) => value,
            _ => unreachable!("an entry has three values"),
        });
        Self { number: i64::from_le_bytes(number.try_into().expect("eight bytes")), id, model }
    }
}

impl<'a> Sender<'a> {
    pub async fn open(ldes: &'a Ldes, file: &'a StateFile) -> Result<Self> {
        let (mut state, producer) = (file.read()?, ldes.broker.producer().await?);
        if let Some(earlier) = state.follow(ldes.route()) {
            tracing::warn!("the state is of a run {earlier}, so all that the topic lacks is sent");
        }
        let (partitions, held, in_chunk, receipt, unsaved, count) = Default::default();
        Ok(Self {
            ldes,
            file,
            producer,
            partitions,
            held,
            state,
            in_chunk,
            receipt,
            unsaved,
            count,
        })
    }

    /// How many messages were sent since the last call.
    pub fn take_count(&mut self) -> u64 {
        std::mem::take(&mut self.count)
    }

    pub fn sent(&self, collection: &str) -> &Numbers {
        &self.state.collections[collection]
    }

    fn numbers(&mut self, collection: &str) -> &mut Numbers {
        self.state.collections.get_mut(collection).expect("the collection was begun")
    }

    fn topic(&self, collection: &str) -> String {
        self.ldes.topic.replace("{collection}", collection)
    }

    /// Prepares a run over a collection.
    pub async fn begin(&mut self, collection: &str, highest: i64) -> Result<()> {
        let (topic, Ldes { broker, activity, .. }) = (self.topic(collection), self.ldes);
        if !self.partitions.contains_key(&topic) {
            let partitions = broker.create_topic(&topic, TopicShape::default()).await?;
            self.partitions.insert(topic.clone(), partitions);
        }
        if self.state.inherited.is_some() && !self.held.contains_key(&topic) {
            let held = Held::read(&**broker, &topic, self.file, activity).await?;
            self.held.insert(topic, held);
        }
        let numbers = self.state.collections.entry(collection.to_owned()).or_default();
        if highest < numbers.through {
            tracing::warn!(
                "collection {collection} ends at {highest}, and {} was sent; it may have been \
                 numbered anew, so all of it is sent again",
                numbers.through
            );
            *numbers = Numbers::default();
        }
        Ok(())
    }

    /// False if it stopped at a gap, or was told to stop.
    pub async fn send(
        &mut self,
        collection: &str,
        mut members: Box<dyn Rows>,
        at_gap: AtGap,
    ) -> Result<bool> {
        let (topic, mut previous) = (self.topic(collection), None);
        while let Some(rows) = members.next().await? {
            self.ldes.activity.begin("sending members");
            self.ldes.activity.moved(rows.rows, rows.bytes.len() as u64);
            let mut batch = Vec::with_capacity(rows.rows as usize);
            let is_stopping = self.ldes.is_stopping();
            for member in Row(&rows.bytes).split(3).map(Member::of) {
                // Members that share a number are saved together.
                let is_tie = previous.replace(member.number) == Some(member.number);
                let is_held_back =
                    at_gap == AtGap::Stop && member.number - 1 > self.sent(collection).through;
                if is_held_back || (is_stopping && !is_tie) {
                    return self.produce(collection, &mut batch).await.map(|()| false);
                }
                if self.in_chunk >= self.ldes.chunk_size && !is_tie {
                    self.produce(collection, &mut batch).await?;
                    self.end_chunk().await?;
                }
                self.numbers(collection).add(member.number);
                self.in_chunk += 1;
                if !self.is_held(&topic, &member)? {
                    batch.push(member);
                }
            }
            self.produce(collection, &mut batch).await?;
        }
        Ok(true)
    }

    fn is_held(&self, topic: &str, member: &Member<'_>) -> Result<bool> {
        if self.state.inherited.is_none_or(|inherited| member.number > inherited) {
            return Ok(false);
        }
        self.held[topic].contains(member.model).map_err(|error| self.file.unusable(&error))
    }

    async fn produce(&mut self, collection: &str, batch: &mut Vec<Member<'_>>) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let topic = &self.topic(collection);
        let partition = Some(partition_of(collection.as_bytes(), self.partitions[topic]));
        let mut messages = Vec::with_capacity(batch.len());
        for Member { id, model, .. } in batch.iter() {
            let (key, value) = (Some(*id), Some(*model));
            messages.push(Outgoing { topic, partition, key, value, headers: &[] });
        }
        let describe =
            |place: usize| format!("member {}", String::from_utf8_lossy(batch[place].id));
        self.receipt = Some(self.producer.send(&messages, &describe).await?);
        self.count += batch.len() as u64;
        batch.clear();

        let arrived = self.unsaved.as_mut().and_then(|(receipt, _)| receipt.now_or_never());
        match arrived.and_then(|outcome| Some((outcome, self.unsaved.take()?))) {
            Some((outcome, (_, state))) => self.write(outcome.map(|()| state)?).await,
            None => Ok(()),
        }
    }

    async fn end_chunk(&mut self) -> Result<()> {
        self.save_last_chunk().await?;
        let receipt = self.receipt.take().unwrap_or_else(|| Box::pin(async { Ok(()) }));
        (self.unsaved, self.in_chunk) = (Some((receipt, self.state.clone())), 0);
        Ok(())
    }

    async fn save_last_chunk(&mut self) -> Result<()> {
        let Some((receipt, state)) = self.unsaved.take() else { return Ok(()) };
        receipt.await?;
        self.write(state).await
    }

    async fn write(&self, state: State) -> Result<()> {
        failpoint::around("ldes.state", async { self.file.write(state) }).await
    }

    /// Saves all that was sent.
    pub async fn save(&mut self) -> Result<()> {
        if self.in_chunk > 0 {
            self.end_chunk().await?;
        }
        self.save_last_chunk().await
    }

    /// Ends a run that has been through every collection, and so has taken over.
    pub async fn finish(&mut self) -> Result<()> {
        self.held.clear();
        if self.state.inherited.take().is_some() {
            self.end_chunk().await?;
        }
        self.save().await
    }
}
