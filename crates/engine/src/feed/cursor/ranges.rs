//! What has been sent of a table, range by range, and which ranges a run reads again.

use segue_core::{Span, TableName};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::sketch::Sketch;
use crate::state::Record;

/// A run reads again so much of a table's newest rows, and at least as much of the others.
const CHEAP_BYTES: u64 = 32 << 20;
/// About how many runs it takes to read a larger table again.
const RUNS_PER_ROUND: u64 = 32;
const LEAST_ROWS_PER_RANGE: u64 = 10_000;
/// Beyond about so many, ranges grow, since all their sketches are in memory.
const RANGES_PER_TABLE: u64 = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Recheck {
    InTurn,
    All,
}

/// Range 0 has the rows without a value. Each other one starts where the one before it ends.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Range {
    pub table: TableName,
    pub number: usize,
    pub through: Option<Vec<u8>>,
    /// Grows each time that it has its turn to be read again.
    pub turn: u64,
    pub sent: Tally,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub rows: u64,
    pub bytes: u64,
    pub sketch: Sketch,
}

impl Record for Range {
    const KIND: &'static str = "range/";

    fn id(&self) -> String {
        format!("{:032x}/{}", xxh3_128(self.table.to_string().as_bytes()), self.number)
    }
}

impl Tally {
    pub fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.bytes += other.bytes;
        self.sketch.merge(&other.sketch);
    }
}

pub fn span(ranges: &[Range], number: usize) -> Span {
    match ranges[number].through.clone() {
        Some(through) => Span::Values { after: ranges[number - 1].through.clone(), through },
        None => Span::Unset,
    }
}

/// Whether the next chunk joins the last range.
pub fn has_room(ranges: &[Range], estimated_rows: u64) -> bool {
    let rows = estimated_rows.max(ranges.iter().map(|range| range.sent.rows).sum());
    let most = LEAST_ROWS_PER_RANGE.max(rows / RANGES_PER_TABLE);
    ranges.last().is_some_and(|last| last.through.is_some() && last.sent.rows < most)
}

/// The numbers of the newest ranges, where late commits fall, and of the older ones whose turn it is.
pub fn due(ranges: &[Range]) -> (Vec<usize>, Vec<usize>) {
    let first_of = |numbers: &mut Vec<usize>, budget: u64| {
        let mut bytes = 0;
        let fits = |number: &&usize| {
            let before = bytes;
            bytes += ranges[**number].sent.bytes;
            before < budget
        };
        let count = numbers.iter().take_while(fits).count();
        numbers.drain(..count).collect::<Vec<_>>()
    };
    let mut rest: Vec<_> = (0..ranges.len()).rev().collect();
    // A new row may have no value.
    if ranges.first().is_some_and(|unset| unset.sent.bytes < CHEAP_BYTES) {
        rest.rotate_right(1);
    }
    let newest = first_of(&mut rest, CHEAP_BYTES);
    rest.sort_by_key(|number| ranges[*number].turn);
    let all_bytes: u64 = ranges.iter().map(|range| range.sent.bytes).sum();
    (newest, first_of(&mut rest, CHEAP_BYTES.max(all_bytes / RUNS_PER_ROUND)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_table_is_read_again_in_turns_and_its_end_every_time() {
        let range = |number| Range {
            table: TableName::new("", "t"),
            number,
            through: (number > 0).then(Vec::new),
            turn: 0,
            sent: Tally { bytes: if number > 0 { 10 << 20 } else { 0 }, ..Tally::default() },
        };
        let mut ranges: Vec<_> = (0..500).map(range).collect();
        for run in 1..=RUNS_PER_ROUND {
            let (newest, older) = due(&ranges);
            assert_eq!((&newest[..], older.len()), (&[0, 499, 498, 497, 496][..], 16));
            older.into_iter().for_each(|number| ranges[number].turn = run);
        }
        assert!(ranges[1..496].iter().all(|range| range.turn > 0));
    }
}
