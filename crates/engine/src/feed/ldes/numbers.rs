//! Exactly which numbers of one collection have been sent.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Numbers {
    /// The highest one.
    pub through: i64,
    /// The first and the last of each series that is missing below it.
    gaps: BTreeMap<i64, i64>,
}

impl Numbers {
    pub fn add(&mut self, number: i64) {
        if number > self.through {
            self.add_gap(self.through + 1, number - 1);
            self.through = number;
        } else if let Some((&first, &last)) = self.gaps.range(..=number).next_back()
            && number <= last
        {
            self.gaps.remove(&first);
            self.add_gap(first, number - 1);
            self.add_gap(number + 1, last);
        }
    }

    fn add_gap(&mut self, first: i64, last: i64) {
        if first <= last {
            self.gaps.insert(first, last);
        }
    }

    pub fn gaps(&self) -> Vec<RangeInclusive<i64>> {
        self.gaps.iter().map(|(first, last)| *first..=*last).collect()
    }

    /// The highest number up to which none is missing.
    pub fn complete_through(&self) -> i64 {
        self.gaps.first_key_value().map_or(self.through, |(first, _)| first - 1)
    }

    /// False for what only an edit or damage can have made.
    pub fn is_sound(&self) -> bool {
        let end = self.gaps.iter().try_fold(0, |before, (first, last)| {
            (before < *first && first <= last && *last < self.through).then_some(*last)
        });
        end.is_some() && self.through >= 0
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
        fn the_gaps_are_the_numbers_never_added(added in prop::collection::vec(1..40i64, 1..60)) {
            let mut numbers = Numbers::default();
            added.iter().for_each(|number| numbers.add(*number));
            let highest = *added.iter().max().unwrap();
            let missing: Vec<_> = (1..highest).filter(|number| !added.contains(number)).collect();
            prop_assert_eq!(numbers.complete_through(), missing.first().map_or(highest, |n| n - 1));
            prop_assert_eq!(numbers.gaps().into_iter().flatten().collect::<Vec<_>>(), missing);
            prop_assert!(numbers.is_sound());
        }
    }
}
