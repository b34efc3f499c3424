//! Reads messages into batches, and commits each together with its offsets.

mod commit;
mod take;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use segue_core::{Consumer, Fetched, Job, Message, Partition, Result};
use segue_envelope::read::Format;
use tokio::time::{Instant, sleep_until, timeout};

use super::check::incomplete_topic;
use super::records::{Followed, Mark};
use super::topic::Topic;
use super::{Offsets, Subscribe};
use crate::setup;
use crate::side::Side;

const BATCH_BYTES: usize = 8 << 20;
const LINGER: Duration = Duration::from_millis(2);
const LONGEST_GATHERING: Duration = Duration::from_millis(500);
const LOOK_INTERVAL: Duration = Duration::from_secs(3);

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
}
