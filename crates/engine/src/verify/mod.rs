//! Exact comparison while writes go on: both sides are read as of the same transaction.

pub mod compare;
mod hashed;
mod repair;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

pub use repair::{Repaired, repair};
use segue_core::{Key, Part, Result, Role, Split, TableName, Timeline};
use serde::{Deserialize, Serialize};

use self::compare::{Findings, compare};
use crate::pair::{Pair, list_tables};
use crate::state::{self, Record, Verification};
use crate::term::Term;
use crate::worker::Live;
use crate::{failpoint, jobs, retry};

/// Ranges are larger than chunks, because a whole table reads faster than its ranges of keys.
const CHUNKS_PER_RANGE: u64 = 16;
const RANGES_PER_SNAPSHOT: usize = 256;

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct VerifyReport {
    pub equal: bool,
    pub tables: Vec<TableReport>,
    /// What `--repair` found and mended before this comparison.
    pub repaired: Vec<TableReport>,
    /// Tables that no stream follows. The switch copies them anew.
    pub copied_at_switch: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TableReport {
    pub table: String,
    pub rows: u64,
    pub differences: u64,
    /// The first of the differences.
    pub examples: Vec<Difference>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Difference {
    pub kind: DifferenceKind,
    pub key: String,
    pub columns: Vec<String>,
}

/// How the side that receives changes differs from the side that takes writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DifferenceKind {
    Missing,
    Extra,
    Changed,
}

/// The result for one table.
pub struct Verified {
    pub name: TableName,
    pub report: TableReport,
    /// `None` if the table has no key, or differs in too many rows to list.
    pub keys: Option<Vec<Key>>,
}

/// Compares the streamed tables that `wanted` picks, and stores the results.
pub async fn verify(live: &Live, wanted: impl Fn(&TableName) -> bool) -> Result<Vec<Verified>> {
    let term = &live.term;
    live.schema.check().await?;
    let timelines = timelines(term).await?;
    let mut pairs = current_pairs(live).await?;
    pairs.retain(|pair| pair.from.streamed && wanted(pair.name()));
    let pairs: Vec<_> = pairs.into_iter().map(Arc::new).collect();

    let tuning = term.workflow.tuning;
    let range_bytes = tuning.chunk_bytes.saturating_mul(CHUNKS_PER_RANGE);
    let mut groups = vec![(0, Vec::<Range>::new())];
    for pair in &pairs {
        let parts = common_parts(term, pair, range_bytes).await?;
        let bytes = (pair.from.estimated_bytes / parts.len() as u64).max(1);
        for part in parts {
            let (size, ranges) = groups.last().expect("never empty");
            if *size >= range_bytes.saturating_mul(tuning.jobs as u64)
                || ranges.len() >= RANGES_PER_SNAPSHOT
            {
                groups.push((0, Vec::new()));
            }
            let (size, ranges) = groups.last_mut().expect("never empty");
            *size += bytes;
            ranges.push(Range { pair: pair.clone(), part, bytes });
        }
    }

    let mut found = BTreeMap::<TableName, Findings>::new();
    let (count, mut done) = (groups.len(), 0);
    for (_, mut ranges) in groups {
        ranges.sort_by_key(|range| jobs::turn(range.bytes));
        let compared = retry::while_true(|| live.is_current(), || compare_group(live, &ranges));
        for (name, findings) in compared.await? {
            found.entry(name).or_default().merge(findings);
        }
        done += 1;
        if count > 1 {
            tracing::info!("verified {done} of {count} groups of ranges");
        }
    }

    let at_unix_seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let mut writer = term.side(Role::Target).writer().await?;
    let mut results = Vec::new();
    for pair in &pairs {
        let name = pair.name().clone();
        let Findings { rows, differences, examples, keys } =
            found.remove(&name).unwrap_or_default();
        let (table, timelines, shapes) = (name.clone(), timelines.clone(), shapes(pair));
        Verification { table, at_unix_seconds, differences, timelines, shapes }.put(&mut *writer);
        let keys = (pair.from.is_keyed() && keys.len() as u64 == differences).then_some(keys);
        let report = TableReport { table: name.to_string(), rows, differences, examples };
        results.push(Verified { name, report, keys });
    }
    failpoint::commit(&mut *writer, "verify.store").await?;
    Ok(results)
}

/// Parts that mean the same rows on both sides. Between types, only whole numbers sort alike.
async fn common_parts(term: &Term, pair: &Pair, bytes: u64) -> Result<Vec<Part>> {
    let Some(translation) = &pair.translation else {
        return term.from.database.split(&pair.from, Split::ByKey, bytes).await;
    };
    if !pair.from.is_keyed() || !translation.has_common_order() {
        return Ok(vec![Part::Whole]);
    }
    let mut parts = term.from.database.split(&pair.from, Split::ByKey, bytes).await?;
    for part in &mut parts {
        if let Part::KeyRange { start, end } = part {
            start.iter_mut().chain(end).for_each(|bound| bound.truncate(1));
        }
    }
    parts.retain(
        |part| !matches!(part, Part::KeyRange { start: start @ Some(_), end } if start == end),
    );
    Ok(parts)
}

struct Range {
    pair: Arc<Pair>,
    part: Part,
    bytes: u64,
}

async fn compare_group(live: &Live, ranges: &[Range]) -> Result<Vec<(TableName, Findings)>> {
    let alignment = live.link.align().await?;
    let to: Arc<dyn segue_core::Snapshot> = live.term.to.database.snapshot().await?.into();
    let (from, _) = alignment.resume();
    let job = |range: &Range| {
        let (pair, part) = (range.pair.clone(), range.part.clone());
        let (from, to) = (from.clone(), to.clone());
        async move { Ok((pair.name().clone(), compare([&*from, &*to], &pair, &part).await?)) }
    };
    let work: Vec<_> = ranges.iter().map(job).collect();
    jobs::side_by_side(live.term.workflow.tuning.jobs, work).await
}

/// The live tables with today's sizes, and the receiving side's columns checked again.
pub async fn current_pairs(live: &Live) -> Result<Vec<Pair>> {
    let term = &live.term;
    let (writable, receiving) = (list_tables(&term.from).await?, list_tables(&term.to).await?);
    let mut pairs = Vec::new();
    for old in &live.pairs {
        let listed = writable.get(&old.listed.name).unwrap_or(&old.listed);
        let pair = Pair::new(&term.workflow, old.direction, old.record.clone(), listed, &receiving);
        pairs.push(
            pair.await.map_err(|it| it.or_hint("give the table the same columns on both sides"))?,
        );
    }
    Ok(pairs)
}

async fn timelines(term: &Term) -> Result<[Timeline; 2]> {
    let (source, target) = (&term.workflow.source, &term.workflow.target);
    Ok(tokio::try_join!(source.timeline(), target.timeline())?.into())
}

fn shapes(pair: &Pair) -> [String; 2] {
    [Role::Source, Role::Target].map(|role| pair.table(role).shape())
}

/// The streamed tables that no standing verification found equal.
pub async fn unverified(term: &Term, pairs: &[Pair]) -> Result<Vec<TableName>> {
    let stored = state::all::<Verification>(&*term.workflow.target).await?;
    let stored: BTreeMap<_, _> =
        stored.iter().map(|verified| (&verified.table, verified)).collect();
    let timelines = timelines(term).await?;
    let holds = |pair: &Pair| {
        stored.get(pair.name()).is_some_and(|verified| {
            verified.differences == 0
                && verified.timelines == timelines
                && verified.shapes == shapes(pair)
        })
    };
    let unverified = pairs.iter().filter(|pair| pair.from.streamed && !holds(pair));
    Ok(unverified.map(|pair| pair.name().clone()).collect())
}
