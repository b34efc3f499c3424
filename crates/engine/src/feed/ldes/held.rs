//! The values that a topic holds, as a hash table on disk, since there can be any number of them.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use segue_core::{Broker, Partition, Result};
use xxhash_rust::xxh3::xxh3_128;

use super::state::StateFile;
use crate::Activity;

const SLOT_BYTES: u64 = 16;
const EMPTY: u128 = 0;

pub struct Held {
    file: File,
    /// More than twice as many as there are values, so that every search ends soon.
    slots: u64,
}

impl Held {
    pub async fn read(
        broker: &dyn Broker,
        topic: &str,
        state: &StateFile,
        activity: &Activity,
    ) -> Result<Self> {
        let offsets = broker.offsets(topic).await?.unwrap_or_default();
        let messages: u64 = offsets.iter().map(|range| (range.end - range.start) as u64).sum();
        let held = state.scratch().and_then(|file| Self::with_room(file, messages));
        let held = held.map_err(|error| state.unusable(&error))?;
        let (mut starts, mut ends) = (Vec::new(), HashMap::new());
        for (range, number) in offsets.iter().zip(0..).filter(|(range, _)| !range.is_empty()) {
            starts.push((Partition { topic: topic.into(), number }, range.start));
            ends.insert(number, range.end);
        }
        if starts.is_empty() {
            return Ok(held);
        }
        activity.begin_sized(&format!("reading what topic {topic} holds already"), 0, messages);
        let mut consumer = broker.read(&starts).await?;
        while !ends.is_empty() {
            let fetched = consumer.next().await?;
            activity.advance(fetched.messages.len() as u64);
            for message in fetched.messages {
                let number = message.partition.number;
                if ends.get(&number).is_none_or(|end| message.offset >= *end) {
                    ends.remove(&number);
                } else if let Some(value) = message.value {
                    held.insert(&value).map_err(|error| state.unusable(&error))?;
                }
            }
            ends.retain(|number, _| fetched.ends.iter().all(|(it, _)| it.number != *number));
        }
        Ok(held)
    }

    fn with_room(file: File, values: u64) -> io::Result<Self> {
        let slots = 2 * values + 1;
        file.set_len(slots * SLOT_BYTES).map(|()| Self { file, slots })
    }

    pub fn contains(&self, value: &[u8]) -> io::Result<bool> {
        Ok(self.free_slot(digest(value))?.is_none())
    }

    fn insert(&self, value: &[u8]) -> io::Result<()> {
        let digest = digest(value);
        let fill = |slot| self.file.write_all_at(&digest.to_le_bytes(), slot * SLOT_BYTES);
        self.free_slot(digest)?.map_or(Ok(()), fill)
    }

    /// Where `digest` belongs, unless it is there.
    fn free_slot(&self, digest: u128) -> io::Result<Option<u64>> {
        let mut slot = (digest >> 64) as u64 % self.slots;
        loop {
            let mut bytes = [0; SLOT_BYTES as usize];
            self.file.read_exact_at(&mut bytes, slot * SLOT_BYTES)?;
            match u128::from_le_bytes(bytes) {
                EMPTY => return Ok(Some(slot)),
                found if found == digest => return Ok(None),
                _ => slot = (slot + 1) % self.slots,
            }
        }
    }
}

/// Never [`EMPTY`].
fn digest(value: &[u8]) -> u128 {
    xxh3_128(value) | 1
}
