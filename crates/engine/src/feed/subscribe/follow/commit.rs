//! Writes the batches and the offsets in one transaction.

use std::time::Duration;

use segue_core::{Error, Result};
use tokio::time::{sleep, timeout};

use super::{Follower, LOOK_INTERVAL};
use crate::failpoint;
use crate::feed::subscribe::batch::Batch;
use crate::feed::subscribe::topic::Topic;
use crate::feed::upsert::Lookup;
use crate::state::Record;

/// How large a batch may grow while it waits for another partition's part of a change.
const MOST_BATCH_BYTES: usize = 40 << 20;
const FIRST_REST: Duration = Duration::from_millis(100);
const MOST_RESTS: u32 = 5;
const FEWEST_ROWS_FOR_HOPE: usize = 1000;

impl Follower<'_> {
    /// A batch may be refused for what is still to come, as when a row takes a unique value that
    /// another partition's row lets go. It is then tried again with all that the topics hold.
    pub(super) async fn commit(&mut self) -> Result<()> {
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
