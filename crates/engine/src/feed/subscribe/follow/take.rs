//! Adds fetched messages to their topics' batches, and moves the offsets past them.

use segue_core::{Error, Message, Partition, Result, shell_word};
use segue_envelope::read::Change;

use super::Follower;
use crate::feed::subscribe::Subscribe;
use crate::feed::subscribe::records::{RECREATED, digest};
use crate::feed::subscribe::topic::Topic;

impl Follower<'_> {
    /// False if the batches have to be written before more can be taken.
    pub(super) async fn take_fetched(&mut self) -> Result<bool> {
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
        let followed = &self.topics[name].followed;
        let table = self.feed.table_name(followed, change).await?;
        let fills_it = |it: &&Topic| it.followed.table == table && it.followed.topic != name;
        let layout = match (&table, self.topics.values().find(fills_it)) {
            (Some(table), Some(other)) => {
                let cause = format!("{table} is the table of topic {} too", other.followed.topic);
                return Err(Error::failed(cause)
                    .hint("give each of them a workflow, with ?table=NAME in the source's URL"));
            }
            (Some(table), None) => self.feed.layout(&self.target, followed, table, change).await?,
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
