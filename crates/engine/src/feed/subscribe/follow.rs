//! Reads messages into batches, and commits each together with its offsets.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use segue_core::{Consumer, Error, Fetched, Job, Message, Partition, Result, shell_word};
use segue_envelope::read::{Change, Format};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::batch::Batch;
use super::check::incomplete_topic;
use super::records::{Followed, Mark, RECREATED, digest};
use super::topic::Topic;
use super::{Offsets, Subscribe};
use crate::feed::upsert::Lookup;
use crate::side::Side;
use crate::state::Record;
use crate::{failpoint, setup};

const BATCH_BYTES: usize = 8 << 20;
/// How large a batch may grow while it waits for another partition's part of a change.
const MOST_BATCH_BYTES: usize = 40 << 20;
const FIRST_REST: Duration = Duration::from_millis(100);
const MOST_RESTS: u32 = 5;
const LINGER: Duration = Duration::from_millis(2);
const LONGEST_GATHERING: Duration = Duration::from_millis(500);
const LOOK_INTERVAL: Duration = Duration::from_secs(3);
const FEWEST_ROWS_FOR_HOPE: usize = 1000;

pub struct Follower<'a> {
    feed: &'a Subscribe,
    target: Side,
    topics: BTreeMap<String, Topic>,
    consumer: Option<Box<dyn Consumer>>,
    /// What has been fetched and not yet taken.
    messages: VecDeque<Message>,
    ends: Vec<(Partition, i64)>,
    room: Vec<u8>,
}

impl<'a> Follower<'a> {
    pub async fn new(feed: &'a Subscribe, target: Side) -> Result<Self> {
        let stored = feed.stored::<Followed>().await?.into_iter();
        let topics = stored.map(|it| (it.topic.clone(), Topic::new(it))).collect();
        let (messages, ends, room) = Default::default();
        Ok(Self { feed, target, topics, consumer: None, messages, ends, room })
    }

    pub async fn run(mut self) -> Result<()> {
        let (feed, goal) = (self.feed, self.look().await?);
        feed.activity.begin("streaming");
        let mut next_look = Instant::now() + LOOK_INTERVAL;
        while !(feed.job == Job::Copy && self.has_reached(&goal)) {
            let is_rewound = self.topics.values().any(|topic| topic.is_rewound);
            let is_due = is_rewound || Instant::now() >= next_look;
            let has_messages = tokio::select! {
                biased;
                () = feed.look.notified() => false,
                fetched = self.fetch(), if !is_due => fetched.map(|()| true)?,
                () = sleep_until(next_look), if !is_due => false,
                () = async {}, if is_due => false,
            };
            if has_messages {
                let gathered = self.gather().await;
                // What precedes a message that cannot be applied is kept.
                self.commit().await.and(gathered)?;
            } else {
                self.look().await?;
                next_look = Instant::now() + LOOK_INTERVAL;
            }
        }
        Ok(())
    }

    fn has_reached(&self, ends: &Offsets) -> bool {
        let lag =
            |(name, ranges): (&String, &Vec<_>)| Some(self.topics.get(name)?.followed.lag(ranges));
        ends.iter().filter_map(lag).all(|lag| lag == 0)
    }

    /// Takes on new topics and partitions, and makes sure that the known ones are still the same.
    async fn look(&mut self) -> Result<Offsets> {
        let (feed, offsets) = (self.feed, self.feed.offsets().await?);
        for name in offsets.keys() {
            let new = || {
                Topic::new(Followed {
                    topic: name.clone(),
                    format: feed.format,
                    ..Followed::default()
                })
            };
            self.topics.entry(name.clone()).or_insert_with(new);
        }
        let (mut starts, mut has_changed) = (Vec::new(), self.consumer.is_none());
        for (name, topic) in &mut self.topics {
            let ranges = offsets.get(name).map_or(&[][..], Vec::as_slice);
            let has_rows = topic.followed.format != Some(Format::Notes);
            match topic.followed.obstacle(ranges) {
                Some(cause) if has_rows => return Err(topic.followed.lost(&feed.name, &cause)),
                Some(_) => (topic.followed.marks, topic.is_rewound) = (Vec::new(), true),
                None => {}
            }
            let marks = &mut topic.followed.marks;
            has_changed |= std::mem::take(&mut topic.is_rewound) || marks.len() != ranges.len();
            marks.resize_with(ranges.len(), Mark::default);
            for ((mark, range), number) in marks.iter_mut().zip(ranges).zip(0..) {
                if mark.next.is_none() {
                    let is_incomplete = has_rows && range.start > 0 && !mark.is_in_doubt;
                    let findings = Vec::from_iter(is_incomplete.then(|| incomplete_topic(name)));
                    setup::refusal(&findings, &feed.accepted).map_or(Ok(()), Err)?;
                    mark.is_in_doubt &= range.start > 0;
                }
                let next = *mark.next.get_or_insert(range.start);
                let last = mark.last.map(|(offset, _)| offset).filter(|it| range.contains(it));
                starts.push((
                    Partition { topic: name.as_str().into(), number },
                    last.unwrap_or(next),
                ));
            }
        }
        if has_changed {
            (self.consumer, self.messages, self.ends) = Default::default();
            if !starts.is_empty() {
                self.consumer = Some(feed.broker.read(&starts).await?);
            }
        }
        Ok(offsets)
    }

    /// Cancel-safe.
    async fn fetch(&mut self) -> Result<()> {
        if self.messages.is_empty() && self.ends.is_empty() {
            let Some(consumer) = &mut self.consumer else { return std::future::pending().await };
            let Fetched { messages, ends } = consumer.next().await?;
            (self.messages, self.ends) = (messages.into(), ends);
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.topics.values().map(|topic| topic.batch.bytes()).sum()
    }

    async fn gather(&mut self) -> Result<()> {
        let end = Instant::now() + LONGEST_GATHERING;
        while self.take_fetched().await? && self.bytes() < BATCH_BYTES && Instant::now() < end {
            let Ok(fetched) = timeout(LINGER, self.fetch()).await else { break };
            fetched?;
        }
        Ok(())
    }

    /// False if the batches have to be written before more can be taken.
    async fn take_fetched(&mut self) -> Result<bool> {
        if self.topics.values().any(|topic| topic.is_rewound) {
            return Ok(false);
        }
        let mut room = std::mem::take(&mut self.room);
        while let Some(message) = self.messages.pop_front() {
            match self.take(&message, &mut room).await {
                Ok(true) if self.topics[&*message.partition.topic].is_rewound => return Ok(false),
                Ok(true) => {}
                result => {
                    self.messages.push_front(message);
                    return result;
                }
            }
        }
        self.room = room;
        for (partition, end) in self.ends.drain(..) {
            let topic = self.topics.get_mut(&*partition.topic).expect("only they are read");
            let next = &mut topic.followed.marks[partition.number as usize].next;
            topic.has_moved |= *next < Some(end);
            *next = Some(end).max(*next);
        }
        Ok(true)
    }

    async fn take(&mut self, message: &Message, room: &mut Vec<u8>) -> Result<bool> {
        let (Partition { topic: name, number }, offset) = (&message.partition, message.offset);
        let (feed, topic) = (self.feed, self.topics.get_mut(&**name).expect("only they are read"));
        let mark = &topic.followed.marks[*number as usize];
        if Some(offset) < mark.next {
            let is_other =
                mark.last.is_some_and(|last| last.0 == offset && last.1 != digest(message));
            return if is_other {
                Err(topic.followed.lost(&feed.name, RECREATED))
            } else {
                Ok(true)
            };
        }
        let change = topic.decode(message, room);
        let taken = match &change {
            Ok(Some(change)) if !self.topics[&**name].is_ready_for(change) => {
                if !self.topics[&**name].batch.is_empty() {
                    return Ok(false);
                }
                let prepared = self.prepare(name, change).await;
                prepared.and_then(|()| {
                    self.topics.get_mut(&**name).expect("as above").add(message, change)
                })
            }
            Ok(Some(change)) => {
                self.topics.get_mut(&**name).expect("as above").add(message, change)
            }
            Ok(None) => Ok(()),
            Err(error) => Err(error.clone()),
        };
        if let Err(error) = taken {
            refuse(feed, message, change.ok().flatten(), error)?;
        }
        let topic = self.topics.get_mut(&**name).expect("as above");
        let (followed, bytes) =
            (&mut topic.followed, message.value.as_ref().map_or(0, |it| it.len()));
        (followed.messages, followed.bytes) =
            (followed.messages + 1, followed.bytes + bytes as u64);
        let mark = &mut followed.marks[*number as usize];
        // Its own partition may just have been sent back to its start.
        if mark.next.is_some() {
            (mark.next, mark.last) = (Some(offset + 1), Some((offset, digest(message))));
        }
        topic.has_moved = true;
        feed.activity.moved(1, bytes as u64);
        Ok(true)
    }

    /// Gives a topic the layout for `change`.
    async fn prepare(&mut self, name: &str, change: &Change<'_>) -> Result<()> {
        let table = self.feed.table_name(&self.topics[name].followed, change).await?;
        let fills_it = |it: &&Topic| it.followed.table == table && it.followed.topic != name;
        let layout = match (&table, self.topics.values().find(fills_it)) {
            (Some(table), Some(other)) => {
                let cause = format!("{table} is the table of topic {} too", other.followed.topic);
                return Err(Error::failed(cause)
                    .hint("give each of them a workflow, with ?table=NAME in the source's URL"));
            }
            (Some(table), None) => self.feed.layout(&self.target, table, change).await?,
            (None, _) => None,
        };
        let topic = self.topics.get_mut(name).expect("only they are read");
        // A tombstone only suggests its table.
        if layout.as_ref().is_some_and(|layout| layout.row.is_some()) {
            topic.followed.table = table;
        }
        (topic.lacks_table, topic.layout) = (layout.is_none(), layout);
        Ok(())
    }

    /// A batch may be refused for what is still to come, as when a row takes a unique value that
    /// another partition's row lets go. It is then tried again with all that the topics hold.
    async fn commit(&mut self) -> Result<()> {
        let is_hopeful = self.topics.values().any(|it| it.only_grows && !it.batch.is_empty());
        let mut written = self.write().await;
        if is_hopeful && written.as_ref().is_err_and(|error| !error.is_transient()) {
            self.topics.values_mut().for_each(|topic| topic.only_grows = false);
            written = self.write().await;
        }
        for rests in 0..MOST_RESTS {
            let may_pass = |it: &Topic| {
                let is_spread = it.followed.marks.len() > 1 && !it.batch.is_empty();
                is_spread || !it.batch.vanished.is_empty()
            };
            if !written.as_ref().is_err_and(|it| !it.is_transient())
                || !self.topics.values().any(may_pass)
            {
                break;
            }
            sleep(FIRST_REST * (1 << rests)).await;
            let ends = failpoint::around("subscribe.rest", self.feed.offsets()).await?;
            while !self.has_reached(&ends) && self.bytes() < MOST_BATCH_BYTES {
                let Ok(fetched) = timeout(LOOK_INTERVAL, self.fetch()).await else { break };
                fetched?;
                if self.take_fetched().await != Ok(true) {
                    break;
                }
            }
            written = self.write().await;
        }
        let name = &self.feed.name;
        // A table cannot be copied again from a topic, as a connector would suggest.
        written.map_err(|error| match &error.hint {
            Some(hint) if !hint.contains("--recopy") => error,
            _ => Error { hint: None, ..error }
                .or_hint(format!("make the table take these changes, then: segue run {name}")),
        })
    }

    async fn write(&mut self) -> Result<()> {
        if !self.topics.values().any(|topic| topic.has_moved) {
            return Ok(());
        }
        let (mut changes, mut growth) = (Vec::new(), Vec::new());
        for (name, topic) in self.topics.iter().filter(|(_, topic)| !topic.batch.is_empty()) {
            let table = &topic.layout.as_ref().expect("a batch is made by a layout").table;
            let lookup = if topic.only_grows { Lookup::Hopeful } else { Lookup::Needed };
            let resolved = topic.batch.resolve(&*self.target.database, table, lookup).await;
            let resolved = resolved.map_err(|error| error.context(format!("topic {name}")))?;
            growth.push(resolved.inserts.len() >= resolved.rows().max(FEWEST_ROWS_FOR_HOPE));
            changes.push((table, resolved));
        }
        let mut writer = self.target.writer().await?;
        if !changes.is_empty() {
            writer.apply(&changes).await?;
        }
        self.topics.values().filter(|it| it.has_moved).for_each(|it| it.followed.put(&mut *writer));
        failpoint::commit(&mut *writer, "subscribe.batch").await?;
        drop(changes);
        let written = self.topics.values_mut().filter(|topic| !topic.batch.is_empty());
        for (topic, only_grows) in written.zip(growth) {
            (topic.batch, topic.only_grows) = (Batch::default(), only_grows);
        }
        self.topics.values_mut().for_each(|topic| topic.has_moved = false);
        Ok(())
    }
}

/// Fails, naming the message, unless the user has given it up.
fn refuse(
    feed: &Subscribe,
    message: &Message,
    change: Option<Change<'_>>,
    error: Error,
) -> Result<()> {
    let (Partition { topic, number }, offset) = (&message.partition, message.offset);
    let key = change.and_then(|change| change.key).map(|key| format!(", key {}", key.describe()));
    let place =
        format!("topic {topic}, partition {number}, offset {offset}{}", key.unwrap_or_default());
    let (id, error) = (
        format!("message:{topic}:{number}:{offset}"),
        error.context(format!("cannot apply {place}")),
    );
    if error.is_transient() {
        return Err(error);
    } else if feed.accepted.covers(&id) {
        tracing::warn!("{error}; leaving it out");
        return Ok(());
    }
    let leave =
        format!("repeat the command with --accept {} to leave the message out", shell_word(&id));
    let hint = error.hint.as_ref().map_or(leave.clone(), |hint| format!("{hint}\nor {leave}"));
    Err(error.hint(hint))
}
