//! Global transaction ids, and sets of them, in the forms of both servers.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use bytes::BufMut;

use super::input::Input;
use crate::Malformed;

/// Marks the encoding of a set that has tags, in the first and last byte of its header.
const TAGGED: u64 = 1 << 56 | 1;

/// What numbers transactions one after another.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    MySql { server: u128, tag: String },
    MariaDb { domain: u32 },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gtid {
    pub origin: Origin,
    pub number: u64,
    /// The server that wrote it, by which MariaDB tells histories apart.
    pub writer: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct Numbers {
    /// In order, and with gaps between them.
    ranges: Vec<Range<u64>>,
    last_writer: u32,
}

/// On MariaDB, an id stands for all of its domain up to it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct GtidSet(BTreeMap<Origin, Numbers>);

impl GtidSet {
    pub fn count(&self) -> u64 {
        self.0.values().flat_map(|numbers| &numbers.ranges).map(|it| it.end - it.start).sum()
    }

    pub fn contains(&self, gtid: &Gtid) -> bool {
        self.covers(&gtid.origin, &(gtid.number..gtid.number + 1))
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.0.iter().all(|(origin, it)| it.ranges.iter().all(|range| self.covers(origin, range)))
    }

    /// How many ids are in both sets.
    pub fn count_shared(&self, other: &Self) -> u64 {
        let shared = |(origin, own): (&Origin, &Numbers)| {
            let theirs = other.0.get(origin).into_iter().flat_map(|numbers| &numbers.ranges);
            let pairs = theirs.flat_map(|a| own.ranges.iter().map(move |b| (a, b)));
            pairs.map(|(a, b)| a.end.min(b.end).saturating_sub(a.start.max(b.start))).sum::<u64>()
        };
        self.0.iter().map(shared).sum()
    }

    fn covers(&self, origin: &Origin, range: &Range<u64>) -> bool {
        let around = |own: &Range<u64>| own.start <= range.start && range.end <= own.end;
        self.0.get(origin).is_some_and(|numbers| numbers.ranges.iter().any(around))
    }

    /// Adds `count` consecutive ids.
    pub fn add(&mut self, first: &Gtid, count: u64) {
        let start = if matches!(first.origin, Origin::MariaDb { .. }) { 1 } else { first.number };
        let mut new = start..first.number + count;
        if new.is_empty() {
            return;
        }
        let numbers = self.0.entry(first.origin.clone()).or_default();
        let ranges = &mut numbers.ranges;
        let touching = ranges.partition_point(|range| range.end < new.start)
            ..ranges.partition_point(|range| range.start <= new.end);
        for range in &ranges[touching.clone()] {
            new = new.start.min(range.start)..new.end.max(range.end);
        }
        ranges.splice(touching, [new]);
        numbers.last_writer = first.writer;
    }

    /// Adds a set as either server prints it. The owners in `gtid_owned` are left out.
    pub fn add_text(&mut self, text: &str) -> Result<(), Malformed> {
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let Some((server, parts)) = entry.split_once(':') else {
                let mut parts = entry.split('-');
                let mut part = || parts.next().ok_or(Malformed);
                let origin = Origin::MariaDb { domain: number(part()?)? };
                self.add(&Gtid { origin, writer: number(part()?)?, number: number(part()?)? }, 1);
                continue;
            };
            let server =
                u128::from_str_radix(&server.replace('-', ""), 16).map_err(|_| Malformed)?;
            let mut tag = "";
            for part in parts.split(':').filter_map(|part| part.split('#').next()) {
                if !part.starts_with(|c: char| c.is_ascii_digit()) {
                    tag = part;
                    continue;
                }
                let (first, last) = part.split_once('-').unwrap_or((part, part));
                let (first, last): (u64, u64) = (number(first)?, number(last)?);
                let origin = Origin::MySql { server, tag: tag.to_owned() };
                let count = last.checked_sub(first).ok_or(Malformed)? + 1;
                self.add(&Gtid { origin, number: first, writer: 0 }, count);
            }
        }
        Ok(())
    }

    /// MySQL's binary form. Servers before 8.3 know no tags, so the older form is preferred.
    pub fn encode(&self) -> Vec<u8> {
        let has_tag = |it: &Origin| matches!(it, Origin::MySql { tag, .. } if !tag.is_empty());
        let (is_tagged, count) = (self.0.keys().any(has_tag), self.0.len() as u64);
        let mut out = Vec::new();
        out.put_u64_le(if is_tagged { count << 8 | TAGGED } else { count });
        for (origin, numbers) in &self.0 {
            let Origin::MySql { server, tag } = origin else { continue };
            out.put_u128(*server);
            if is_tagged {
                out.put_u8((tag.len() as u8) << 1);
                out.put_slice(tag.as_bytes());
            }
            out.put_u64_le(numbers.ranges.len() as u64);
            for range in &numbers.ranges {
                out.put_u64_le(range.start);
                out.put_u64_le(range.end);
            }
        }
        out
    }

    pub(super) fn decode(mut bytes: &[u8]) -> Result<Self, Malformed> {
        let header = bytes.little(8)?;
        let is_tagged = header & TAGGED == TAGGED;
        let mut set = Self::default();
        for _ in 0..if is_tagged { (header ^ TAGGED) >> 8 } else { header } {
            let server = bytes::Buf::try_get_u128(&mut bytes)?;
            let tag = if is_tagged { read_tag(&mut bytes)? } else { String::new() };
            let origin = Origin::MySql { server, tag };
            for _ in 0..bytes.little(8)? {
                let (number, end) = (bytes.little(8)?, bytes.little(8)?);
                let count = end.checked_sub(number).ok_or(Malformed)?;
                set.add(&Gtid { origin: origin.clone(), number, writer: 0 }, count);
            }
        }
        Ok(set)
    }
}

pub(super) fn read_tag(bytes: &mut &[u8]) -> Result<String, Malformed> {
    let length = bytes.unary()? as usize;
    String::from_utf8(bytes.bytes(length)?.to_vec()).map_err(|_| Malformed)
}

fn number<T: FromStr>(text: &str) -> Result<T, Malformed> {
    text.parse().map_err(|_| Malformed)
}

impl FromStr for GtidSet {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let mut set = Self::default();
        set.add_text(text).map(|()| set)
    }
}

impl fmt::Display for GtidSet {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (origin, numbers)) in self.0.iter().enumerate() {
            out.write_str(if index == 0 { "" } else { "," })?;
            match origin {
                Origin::MariaDb { domain } => {
                    write!(out, "{domain}-{}-{}", numbers.last_writer, numbers.ranges[0].end - 1)?;
                }
                Origin::MySql { server, tag } => {
                    write!(out, "{}{}{tag}", Uuid(*server), if tag.is_empty() { "" } else { ":" })?;
                    for range in &numbers.ranges {
                        write!(out, ":{}-{}", range.start, range.end - 1)?;
                    }
                }
            }
        }
        Ok(())
    }
}

pub(super) struct Uuid(pub u128);

impl fmt::Display for Uuid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e, f, g, h] =
            std::array::from_fn(|index| (self.0 >> (112 - 16 * index)) as u16);
        write!(out, "{a:04x}{b:04x}-{c:04x}-{d:04x}-{e:04x}-{f:04x}{g:04x}{h:04x}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SERVER: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

    #[test]
    fn ranges_merge_and_survive_both_encodings() {
        let mut set: GtidSet = format!("{SERVER}:1-5:7:9-10:batch:3,\n").parse().unwrap();
        set.add_text(&format!("{SERVER}:6#41:8#42")).unwrap();
        assert_eq!(set.to_string(), format!("{SERVER}:1-10,{SERVER}:batch:3-3"));
        assert_eq!(set.count(), 11);
        assert_eq!(GtidSet::decode(&set.encode()), Ok(set.clone()));
        assert!(set.includes(&format!("{SERVER}:2-9").parse().unwrap()));
        assert_eq!(set.count_shared(&format!("{SERVER}:2-3:9-12").parse().unwrap()), 4);
        assert!(!set.includes(&format!("{SERVER}:2-11").parse().unwrap()));
    }

    #[test]
    fn a_domain_counts_up_to_its_last_id() {
        let mut set: GtidSet = "0-1-40,7-2-2".parse().unwrap();
        set.add(&Gtid { origin: Origin::MariaDb { domain: 0 }, number: 50, writer: 3 }, 1);
        assert_eq!((set.count(), set.to_string().as_str()), (52, "0-3-50,7-2-2"));
    }
}
