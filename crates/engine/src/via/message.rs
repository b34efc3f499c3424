//! A message is a header and a stretch of packed events. One partition's part of a batch may take
//! many messages, and a row may lie across several.

use bytes::{Buf, BufMut};
use segue_core::Position;

/// Its last byte is the version of this format.
const MAGIC: &[u8] = b"sg\x01";
const FIXED_BYTES: usize = MAGIC.len() + 46;
const NEED_BYTES: usize = 9;
const UNKNOWN_TIME: i64 = i64::MIN;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Header {
    /// The term that sent it.
    pub epoch: i64,
    /// Where the batch starts.
    pub start: Position,
    /// The end of this partition's batch before it, by which a loss shows.
    pub previous: Position,
    /// Counts the messages of this batch in this partition.
    pub index: u32,
    pub ending: Ending,
    /// What other partitions must have applied first.
    pub needs: Vec<(u8, Position)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Anywhere,
    BetweenEvents,
    Batch {
        end: Position,
        committed_at_micros: Option<i64>,
    },
}

impl Header {
    /// Cuts `events` into messages of at most `most_bytes`, of which the last has our ending.
    pub fn cut(&self, events: &[u8], most_bytes: usize) -> Vec<Vec<u8>> {
        let header_bytes = FIXED_BYTES + NEED_BYTES * self.needs.len();
        let room = most_bytes.saturating_sub(header_bytes).max(1);
        let count = events.len().div_ceil(room).max(1);
        let message = |number: usize| {
            let stretch = &events[number * room..events.len().min((number + 1) * room)];
            let ending = if number + 1 == count { self.ending } else { Ending::Anywhere };
            let mut message = Vec::with_capacity(header_bytes + stretch.len());
            self.write(self.index + number as u32, ending, &mut message);
            message.extend_from_slice(stretch);
            message
        };
        (0..count).map(message).collect()
    }

    fn write(&self, index: u32, ending: Ending, out: &mut Vec<u8>) {
        let (tag, end, time) = match ending {
            Ending::Anywhere => (0, Position(0), None),
            Ending::BetweenEvents => (1, Position(0), None),
            Ending::Batch { end, committed_at_micros } => (2, end, committed_at_micros),
        };
        out.put_slice(MAGIC);
        out.put_i64_le(self.epoch);
        [self.start, self.previous, end].iter().for_each(|position| out.put_u64_le(position.0));
        out.put_i64_le(time.unwrap_or(UNKNOWN_TIME));
        out.put_u32_le(index);
        out.put_slice(&[tag, self.needs.len() as u8]);
        for (partition, position) in &self.needs {
            out.put_u8(*partition);
            out.put_u64_le(position.0);
        }
    }

    /// The header and the events. `None` if Segue did not write this.
    pub fn read(message: &[u8]) -> Option<(Self, &[u8])> {
        let mut rest = message.strip_prefix(MAGIC).filter(|_| message.len() >= FIXED_BYTES)?;
        let epoch = rest.get_i64_le();
        let [start, previous, end] = [(); 3].map(|()| Position(rest.get_u64_le()));
        let committed_at_micros = Some(rest.get_i64_le()).filter(|time| *time != UNKNOWN_TIME);
        let index = rest.get_u32_le();
        let endings =
            [Ending::Anywhere, Ending::BetweenEvents, Ending::Batch { end, committed_at_micros }];
        let ending = *endings.get(usize::from(rest.get_u8()))?;
        let count = rest.get_u8();
        let need = |_| Some((rest.try_get_u8().ok()?, Position(rest.try_get_u64_le().ok()?)));
        let needs = (0..count).map(need).collect::<Option<_>>()?;
        Some((Self { epoch, start, previous, index, ending, needs }, rest))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn events_survive_cutting(
            events in prop::collection::vec(any::<u8>(), 0..600),
            needs in prop::collection::vec((any::<u8>(), any::<u64>().prop_map(Position)), 0..4),
            committed_at_micros in prop::option::of(0..i64::MAX),
            most_bytes in 90..400usize,
        ) {
            let ending = Ending::Batch { end: Position(9), committed_at_micros };
            let (start, previous) = (Position(5), Position(3));
            let header = Header { epoch: 7, start, previous, index: 2, ending, needs };
            let (messages, mut joined) = (header.cut(&events, most_bytes), Vec::new());
            for (number, message) in messages.iter().enumerate() {
                prop_assert!(message.len() <= most_bytes);
                let (read, stretch) = Header::read(message).unwrap();
                let ending = if number + 1 == messages.len() { ending } else { Ending::Anywhere };
                prop_assert_eq!(read, Header { index: 2 + number as u32, ending, ..header.clone() });
                joined.extend_from_slice(stretch);
                prop_assert!(Header::read(&message[..message.len() - stretch.len() - 1]).is_none());
            }
            prop_assert_eq!(joined, events);
        }
    }
}
