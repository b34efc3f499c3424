use std::ops::Range;
use std::sync::Arc;

use segue_core::Outgoing;

use super::field::Spare;

/// Messages that are ready to be sent, in one buffer.
#[derive(Default)]
pub struct Messages {
    pub(super) bytes: Vec<u8>,
    pub(super) entries: Vec<Entry>,
    pub(super) spare: Spare,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub topic: Arc<str>,
    pub partition: Option<u32>,
    pub key: Option<Range<usize>>,
    pub value: Option<Range<usize>>,
    pub header: Option<(&'static str, Range<usize>)>,
}

impl Messages {
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The size of the largest message from the one at `first` on.
    pub fn largest_from(&self, first: usize) -> usize {
        let size = |entry: &Entry| {
            let header = entry.header.as_ref().map_or(0, |(name, value)| name.len() + value.len());
            header + entry.key.iter().chain(&entry.value).map(Range::len).sum::<usize>()
        };
        self.entries[first..].iter().map(size).max().unwrap_or(0)
    }

    pub fn headers(&self) -> Vec<Option<(&str, &[u8])>> {
        let header = |entry: &Entry| entry.header.clone();
        let resolve = |(name, value): (&'static str, Range<usize>)| (name, &self.bytes[value]);
        self.entries.iter().map(|entry| header(entry).map(resolve)).collect()
    }

    /// `headers` are those that [`Self::headers`] gave.
    pub fn outgoing<'a>(&'a self, headers: &'a [Option<(&str, &[u8])>]) -> Vec<Outgoing<'a>> {
        let slice = |range: &Option<Range<usize>>| range.clone().map(|range| &self.bytes[range]);
        (self.entries.iter().zip(headers))
            .map(|(entry, header)| Outgoing {
                topic: &entry.topic,
                partition: entry.partition,
                key: slice(&entry.key),
                value: slice(&entry.value),
                headers: header.as_slice(),
            })
            .collect()
    }

    /// Also gives back the memory that a large row took.
    pub fn clear(&mut self, kept_bytes: usize) {
        self.entries.clear();
        for buffer in self.spare.iter_mut().chain([&mut self.bytes]) {
            buffer.clear();
            buffer.shrink_to(kept_bytes);
        }
    }
}
