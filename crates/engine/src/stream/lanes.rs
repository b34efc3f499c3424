//! Divides a large batch among connections that cannot wait for each other.
//!
//! Each extra lane commits a record of its share. The first lane commits last, with the position.
//! After a crash the same batch is folded again, and what the records name is left out.

use std::ops::Range;

use segue_core::{TableChanges, TableId};

use crate::state::Share;

/// Below this, another connection and commit cost more than they save.
const MIN_ROWS_PER_LANE: usize = 2000;

pub struct Folded<'a> {
    pub id: TableId,
    pub has_other_unique: bool,
    pub changes: TableChanges<'a>,
}

#[derive(Default)]
pub struct Lane<'a> {
    pub shares: Vec<(TableId, Share)>,
    pub changes: Vec<(TableId, TableChanges<'a>)>,
    rows: usize,
}

impl<'a> Lane<'a> {
    fn add(&mut self, id: TableId, share: Share, changes: TableChanges<'a>) {
        self.rows += changes.rows();
        self.shares.push((id, share));
        self.changes.push((id, changes));
    }
}

pub fn divide(mut tables: Vec<Folded<'_>>, most_lanes: usize) -> Vec<Lane<'_>> {
    let rows: usize = tables.iter().map(|table| table.changes.rows()).sum();
    let count = (rows / MIN_ROWS_PER_LANE).clamp(1, most_lanes);
    let mut lanes: Vec<_> = std::iter::repeat_with(Lane::default).take(count).collect();
    tables.sort_by_key(|table| std::cmp::Reverse(table.changes.rows()));
    for Folded { id, has_other_unique, mut changes } in tables {
        // Only then does no row need a value that another row must first give up.
        let independent = !has_other_unique
            && !changes.truncate
            && changes.deletes.is_empty()
            && changes.moves.is_empty();
        if count == 1 || !independent || changes.rows() < MIN_ROWS_PER_LANE {
            let lightest =
                lanes.iter_mut().min_by_key(|lane| lane.rows).expect("at least one lane");
            lightest.add(id, Share::All, changes);
            continue;
        }
        let (update_count, insert_count) = (changes.updates.len(), changes.inserts.len());
        for (index, lane) in lanes.iter_mut().enumerate().rev() {
            let slice = |length: usize| length * index / count..length * (index + 1) / count;
            let (updates, inserts) = (slice(update_count), slice(insert_count));
            let part = TableChanges {
                updates: changes.updates.split_off(updates.start),
                inserts: changes.inserts.split_off(inserts.start),
                ..TableChanges::default()
            };
            lane.add(id, Share::Slice { updates, inserts }, part);
        }
    }
    lanes
}

/// Removes from `tables` what lanes committed before a crash.
pub fn leave_out(tables: &mut Vec<Folded<'_>>, done: &[(TableId, Share)]) {
    tables.retain(|table| !done.contains(&(table.id, Share::All)));
    for table in tables {
        let (updates, inserts): (Vec<_>, Vec<_>) = (done.iter())
            .filter_map(|(id, share)| match share {
                Share::Slice { updates, inserts } if *id == table.id => Some((updates, inserts)),
                _ => None,
            })
            .unzip();
        remove_ranges(&mut table.changes.updates, &updates);
        remove_ranges(&mut table.changes.inserts, &inserts);
    }
}

fn remove_ranges<T>(items: &mut Vec<T>, ranges: &[&Range<usize>]) {
    let mut indexes = 0..;
    items
        .retain(|_| indexes.next().is_some_and(|i| !ranges.iter().any(|range| range.contains(&i))));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::with_cases(40)
        })]

        #[test]
        fn committed_lanes_and_the_rest_make_the_batch(
            sizes in prop::collection::vec((0..6000u32, any::<bool>()), 1..4),
            committed in any::<[bool; 4]>(),
        ) {
            let batch = || -> Vec<_> {
                sizes.iter().zip(0..).map(|(&(rows, has_other_unique), id)| {
                    let inserts = (0..rows).map(|n| n.to_be_bytes().to_vec().into()).collect();
                    Folded { id, has_other_unique, changes: TableChanges { inserts, ..Default::default() } }
                }).collect()
            };
            let rows = |tables: Vec<(TableId, TableChanges<'_>)>| -> Vec<_> {
                let each = |(id, changes): (TableId, TableChanges<'_>)| -> Vec<_> {
                    changes.inserts.iter().map(|row| (id, row.to_vec())).collect()
                };
                tables.into_iter().flat_map(each).collect()
            };
            let whole = |tables: Vec<Folded<'static>>| tables.into_iter().map(|t| (t.id, t.changes)).collect();

            let (mut done, mut written) = (Vec::new(), Vec::new());
            for (lane, _) in divide(batch(), 4).into_iter().zip(committed).filter(|(_, c)| *c) {
                done.extend(lane.shares);
                written.extend(rows(lane.changes));
            }
            let mut rest = batch();
            leave_out(&mut rest, &done);
            written.extend(rows(whole(rest)));
            written.sort();
            prop_assert!(written == rows(whole(batch())));
        }
    }
}
