//! Compares one range by a digest, and narrows a mismatch down to buckets, rows and columns.

use std::collections::{BTreeMap, HashMap};

use segue_core::{Buckets, Digester, Key, Part, Result, Role, Row, Snapshot};

use super::hashed::Hashed;
use super::{Difference, DifferenceKind};
use crate::pair::Pair;

const ROWS_PER_BUCKET: u64 = 256;
const MOST_BUCKETS: u64 = 1 << 16;
/// These bound the memory that narrowing takes.
const ROWS_PER_PASS: u64 = 50_000;
const CELLS_PER_LOOKUP: usize = 50_000;
const MOST_EXAMPLES: usize = 100;
const MOST_KEYS: usize = 20_000;

#[derive(Default)]
pub struct Findings {
    pub rows: u64,
    pub differences: u64,
    pub examples: Vec<Difference>,
    pub keys: Vec<Key>,
}

impl Findings {
    pub fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.differences += other.differences;
        self.examples.extend(other.examples);
        self.examples.truncate(MOST_EXAMPLES);
        self.keys.extend(other.keys);
        self.keys.truncate(MOST_KEYS);
    }
}

/// `snapshots` are of the writable side and the receiving one.
pub async fn compare(snapshots: [&dyn Snapshot; 2], pair: &Pair, part: &Part) -> Result<Findings> {
    let roles = [pair.direction.from(), pair.direction.to()];
    let hashed = [0, 1].map(|side| Hashed { reader: snapshots[side], pair, role: roles[side] });
    let (from, to) = match snapshots.map(|snapshot| snapshot.digester()) {
        [Some(from), Some(to)] if pair.translation.is_none() => (from, to),
        _ => (&hashed[0] as &dyn Digester, &hashed[1] as &dyn Digester),
    };
    Comparison { from, to, pair, part }.run().await
}

struct Comparison<'a> {
    from: &'a dyn Digester,
    to: &'a dyn Digester,
    pair: &'a Pair,
    part: &'a Part,
}

impl Comparison<'_> {
    async fn run(&self) -> Result<Findings> {
        let digests = async |buckets| {
            tokio::try_join!(
                self.from.digests(&self.pair.from, self.part, buckets),
                self.to.digests(&self.pair.to, self.part, buckets)
            )
        };
        let mut buckets = Buckets { count: 1, seed: fastrand::i64(..) };
        let (ours, theirs) = digests(buckets).await?;
        let mut findings = Findings { rows: ours[0].rows, ..Findings::default() };
        if ours == theirs {
            return Ok(findings);
        }

        let rows = ours[0].rows.max(theirs[0].rows);
        buckets.count = (rows / ROWS_PER_BUCKET).next_power_of_two().min(MOST_BUCKETS) as u32;
        let (ours, theirs) = digests(buckets).await?;
        let (mut wanted, mut rows) = (Vec::new(), 0);
        for ((ours, theirs), bucket) in ours.iter().zip(&theirs).zip(0..) {
            if ours != theirs {
                wanted.push(bucket);
                rows += ours.rows.max(theirs.rows);
            }
            if rows >= ROWS_PER_PASS || (bucket + 1 == buckets.count && rows > 0) {
                self.narrow(buckets, &std::mem::take(&mut wanted), &mut findings).await?;
                rows = 0;
            }
        }
        Ok(findings)
    }

    async fn narrow(
        &self,
        buckets: Buckets,
        wanted: &[u32],
        findings: &mut Findings,
    ) -> Result<()> {
        let (ours, theirs) = tokio::try_join!(
            self.from.row_digests(&self.pair.from, self.part, buckets, wanted),
            self.to.row_digests(&self.pair.to, self.part, buckets, wanted)
        )?;
        let mut surplus = BTreeMap::<(Key, u64), i64>::new();
        ours.into_iter().for_each(|row| *surplus.entry(row).or_default() += 1);
        theirs.into_iter().for_each(|row| *surplus.entry(row).or_default() -= 1);
        surplus.retain(|_, count| *count != 0);

        if !self.pair.from.is_keyed() {
            for ((row, _), count) in surplus {
                let kind = if count > 0 { DifferenceKind::Missing } else { DifferenceKind::Extra };
                (0..count.abs()).for_each(|_| self.record(findings, kind, &row, Vec::new()));
            }
            return Ok(());
        }
        let mut keys: Vec<_> = surplus.into_keys().map(|(key, _)| key).collect();
        keys.dedup();
        for keys in keys.chunks(CELLS_PER_LOOKUP / self.pair.from.columns.len()) {
            self.confirm(keys, findings).await?;
        }
        Ok(())
    }

    /// Looks the rows up on both sides. Servers may sort keys into different ranges, or hash
    /// alike values differently, and neither is a difference.
    async fn confirm(&self, keys: &[Key], findings: &mut Findings) -> Result<()> {
        let part = Part::Keys(keys.to_vec());
        let (ours, theirs) = tokio::try_join!(
            self.from.column_digests(&self.pair.from, &part),
            self.to.column_digests(&self.pair.to, &part)
        )?;
        let mut rows = HashMap::<Key, [Vec<Vec<String>>; 2]>::new();
        for (side, found) in [ours, theirs].into_iter().enumerate() {
            found.into_iter().for_each(|(key, row)| rows.entry(key).or_default()[side].push(row));
        }
        for key in keys {
            let [ours, theirs] = rows.remove(key).unwrap_or_default();
            let (kind, columns) = match (&ours[..], &theirs[..]) {
                _ if ours == theirs => continue,
                (_, []) => (DifferenceKind::Missing, Vec::new()),
                ([ours], [theirs]) => {
                    let columns = self.pair.table(Role::Target).columns.iter();
                    let changed = columns.zip(ours.iter().zip(theirs)).filter(|(_, (a, b))| a != b);
                    (DifferenceKind::Changed, changed.map(|(c, _)| c.name.clone()).collect())
                }
                _ => (DifferenceKind::Extra, Vec::new()),
            };
            self.record(findings, kind, key, columns);
        }
        Ok(())
    }

    fn record(
        &self,
        findings: &mut Findings,
        kind: DifferenceKind,
        key: &Key,
        columns: Vec<String>,
    ) {
        findings.differences += 1;
        if findings.examples.len() < MOST_EXAMPLES {
            let key = self.pair.describe_key(Row(key));
            findings.examples.push(Difference { kind, key, columns });
        }
        if findings.keys.len() < MOST_KEYS {
            findings.keys.push(key.clone());
        }
    }
}
