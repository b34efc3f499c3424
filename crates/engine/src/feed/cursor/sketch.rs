//! A summary of fixed size of any number of rows, from which a small difference can be read.
//!
//! It is an invertible Bloom filter. Each row's hash is added to three cells. Subtracting two
//! sketches cancels the rows that they share, and a cell that is left with one row names it.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

const CELLS_PER_THIRD: usize = 128;
/// About 300 rows that came or went can be told apart.
const CELLS: usize = 3 * CELLS_PER_THIRD;
const DIGITS_PER_CELL: usize = 24;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Sketch(Vec<Cell>);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Cell {
    hashes: u64,
    /// Of a second hash of each, by which a cell with only one is known.
    proofs: u32,
}

impl Cell {
    /// With the places that it is added to.
    fn of(hash: u64) -> (Self, [usize; 3]) {
        let second = xxh3_64(&hash.to_le_bytes());
        let place = |third: usize| {
            third * CELLS_PER_THIRD + (second >> (32 + 8 * third)) as usize % CELLS_PER_THIRD
        };
        (Self { hashes: hash, proofs: second as u32 }, [0, 1, 2].map(place))
    }

    fn add(&mut self, other: Self) {
        self.hashes = self.hashes.wrapping_add(other.hashes);
        self.proofs = self.proofs.wrapping_add(other.proofs);
    }

    fn negated(self) -> Self {
        Self { hashes: self.hashes.wrapping_neg(), proofs: self.proofs.wrapping_neg() }
    }

    fn is_one_row(self) -> bool {
        self != Self::default() && Self::of(self.hashes).0 == self
    }
}

impl Default for Sketch {
    fn default() -> Self {
        Self(vec![Cell::default(); CELLS])
    }
}

impl Sketch {
    pub fn add(&mut self, hash: u64) {
        let (cell, places) = Cell::of(hash);
        places.into_iter().for_each(|place| self.0[place].add(cell));
    }

    pub fn remove(&mut self, hash: u64) {
        let (cell, places) = Cell::of(hash);
        places.into_iter().for_each(|place| self.0[place].add(cell.negated()));
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| ours.add(*theirs));
    }

    /// The hashes that `earlier` lacks. `None` if the two differ in too many to tell.
    pub fn added_since(&self, earlier: &Self) -> Option<HashSet<u64>> {
        let mut rest = Self(earlier.0.iter().map(|cell| cell.negated()).collect());
        rest.merge(self);
        let mut added = HashSet::default();
        // Each row that is taken out empties a cell.
        for _ in 0..CELLS {
            let mut cells = rest.0.iter().copied();
            match cells.find(|cell| cell.is_one_row() || cell.negated().is_one_row()) {
                Some(came) if came.is_one_row() => {
                    added.insert(came.hashes);
                    rest.remove(came.hashes);
                }
                Some(went) => rest.add(went.negated().hashes),
                None => break,
            }
        }
        (rest == Self::default()).then_some(added)
    }
}

impl From<Sketch> for String {
    fn from(sketch: Sketch) -> Self {
        let digits = |cell: &Cell| format!("{:016x}{:08x}", cell.hashes, cell.proofs);
        sketch.0.iter().map(digits).collect()
    }
}

impl TryFrom<String> for Sketch {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let cell = |place: usize| {
            let digits = text.get(place * DIGITS_PER_CELL..)?.get(..DIGITS_PER_CELL)?;
            let both = u128::from_str_radix(digits, 16).ok()?;
            Some(Cell { hashes: (both >> 32) as u64, proofs: both as u32 })
        };
        (0..CELLS).map(cell).collect::<Option<_>>().map(Self).ok_or("a sketch is incomplete")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_names_exactly_the_added_rows_or_admits_that_it_cannot() {
        let mut random = fastrand::Rng::with_seed(1);
        for changes in (0..200).step_by(7).chain([320, 400, 5000]) {
            let mut earlier = Sketch::default();
            (0..500).for_each(|_| earlier.add(random.u64(..)));
            let (mut now, mut added) = (earlier.clone(), HashSet::default());
            for hash in (0..changes).map(|_| random.u64(..)) {
                if hash % 3 == 0 {
                    earlier.add(hash);
                } else {
                    now.add(hash);
                    added.insert(hash);
                }
            }
            let earlier = Sketch::try_from(String::from(earlier)).unwrap();
            match now.added_since(&earlier) {
                Some(found) => assert_eq!(found, added),
                None => assert!(changes > 200, "{changes} changes were too many"),
            }
        }
    }
}
