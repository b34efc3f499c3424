//! Finds the documents of updates that came without an image, as each update left them.
//!
//! A document stays as it is until its next event, so one read at a past instant serves many
//! updates. Only a document that changes again needs another.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use bson::{RawArrayBuf, RawDocument, RawDocumentBuf, rawdoc};
use futures_util::{StreamExt, stream};
use segue_core::{Position, TableId};

use super::event::{Change, Kind};
use crate::Mongo;
use crate::error::{Outcome, code};
use crate::row::{id_of, write_key};
use crate::server::cluster_time;

const READS_AT_ONCE: usize = 8;
/// Small events may stand for large documents.
const MOST_BYTES: usize = 16 << 20;
/// Before MongoDB 7, a collection cannot be read as it was before its last change of definition.
const SNAPSHOT_UNAVAILABLE: i32 = 246;

/// A collection at an instant, or at present.
type Source = (TableId, Option<Position>);
/// Documents by their packed keys.
type Found = HashMap<Vec<u8>, RawDocumentBuf>;

#[derive(Default)]
pub struct Images {
    /// For each change, the instant that was read for it.
    instants: Vec<Option<Position>>,
    found: BTreeMap<Source, Found>,
}

impl Images {
    /// `None` if the document was gone already, in which case its deletion follows.
    pub fn get(&self, index: usize, table: TableId, key: &[u8]) -> Option<&RawDocument> {
        let instant = self.instants.get(index).copied().flatten();
        self.found.get(&(table, instant))?.get(key).map(|document| &**document)
    }
}

fn lacks_image(change: &Change<'_>) -> bool {
    change.kind == Kind::Update && change.document.is_none()
}

/// `None` if the documents are too large to hold at once, which a single one never is.
pub async fn images(mongo: &Mongo, changes: &[Change<'_>]) -> Outcome<Option<Images>> {
    if !changes.iter().any(lacks_image) {
        return Ok(Some(Images::default()));
    }
    let mut steps = Vec::with_capacity(changes.len());
    for change in changes {
        let document = (change.collection.id, change.key.map(RawDocument::as_bytes));
        steps.push((change.time, document, lacks_image(change)));
    }
    match read_all(mongo, changes, instants(&steps)).await {
        // The documents are then newer than their events, until the stream has caught up.
        Err(fault) if fault.is(code::SNAPSHOT_TOO_OLD) || fault.is(SNAPSHOT_UNAVAILABLE) => {
            read_all(mongo, changes, vec![None; changes.len()]).await
        }
        outcome => outcome,
    }
}

/// Takes the time and document of each change, and whether its image is wanted. Gives the wanted
/// ones as few instants as possible, each before the next transaction that changes the document.
fn instants<D: Copy + Eq + Hash>(steps: &[(Position, D, bool)]) -> Vec<Option<Position>> {
    let Some(&(last, ..)) = steps.last() else { return Vec::new() };
    let mut instants = vec![None; steps.len()];
    // The time of each document's following change, and of its first change after that time.
    let mut following = HashMap::new();
    let mut instant = Position(u64::MAX);
    for (index, &(time, document, is_wanted)) in steps.iter().enumerate().rev() {
        // The last transaction may go on beyond these steps, and change any document.
        let (next, later) = following.entry(document).or_insert((last, Position(last.0 + 1)));
        if time < *next {
            (*next, *later) = (time, *next);
        }
        if is_wanted {
            instant = if instant < *later { instant } else { time };
            instants[index] = Some(instant);
        }
    }
    instants
}

async fn read_all(
    mongo: &Mongo,
    changes: &[Change<'_>],
    instants: Vec<Option<Position>>,
) -> Outcome<Option<Images>> {
    let mut wanted = BTreeMap::<Source, (String, RawArrayBuf)>::new();
    for (change, instant) in changes.iter().zip(&instants) {
        let Some(key) = change.key.filter(|_| lacks_image(change)) else { continue };
        let collection = change.collection;
        let nothing = || (collection.table.name.name.clone(), RawArrayBuf::new());
        wanted.entry((collection.id, *instant)).or_insert_with(nothing).1.push(id_of(key)?);
    }
    let most_bytes = if changes.len() == 1 { usize::MAX } else { MOST_BYTES };
    let read = |(source, (name, ids)): (Source, (String, RawArrayBuf))| async move {
        (source, read(mongo, name, ids, source.1, most_bytes).await)
    };
    let mut reads = stream::iter(wanted).map(read).buffer_unordered(READS_AT_ONCE);
    let (mut found, mut total) = (BTreeMap::new(), 0);
    while let Some((source, outcome)) = reads.next().await {
        let (documents, bytes) = outcome?;
        total += bytes;
        if total > most_bytes {
            return Ok(None);
        }
        found.insert(source, documents);
    }
    Ok(Some(Images { instants, found }))
}

/// Returns the documents and their size. Stops early once that exceeds `most_bytes`.
async fn read(
    mongo: &Mongo,
    collection: String,
    ids: RawArrayBuf,
    instant: Option<Position>,
    most_bytes: usize,
) -> Outcome<(Found, usize)> {
    let concern = match instant {
        Some(instant) => rawdoc! { "level": "snapshot", "atClusterTime": cluster_time(instant) },
        None => rawdoc! { "level": "majority" },
    };
    let find =
        rawdoc! { "find": collection, "filter": { "_id": { "$in": ids } }, "readConcern": concern };
    let (mut batches, mut found, mut bytes) = (mongo.batches(find).await?, Found::new(), 0);
    while bytes <= most_bytes
        && let Some(batch) = batches.next().await?
    {
        bytes += batch.size();
        for document in batch.documents()? {
            let mut key = Vec::new();
            write_key(document, &mut key)?;
            found.insert(key, document.to_owned());
        }
    }
    Ok((found, bytes))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn documents_that_change_once_share_a_read() {
        let steps: Vec<_> = (1..=4).map(|n| (Position(n), n, true)).collect();
        assert_eq!(instants(&steps), [3, 3, 3, 4].map(|n| Some(Position(n))));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_later_transaction_shows_in_an_image(
            log in prop::collection::vec((0..3u64, 0..4u8, any::<bool>()), 0..30),
            cut in 0..30usize,
        ) {
            let mut now = 1;
            let log: Vec<_> = log.into_iter().map(|(gap, document, is_wanted)| {
                now += gap;
                (Position(now), document, is_wanted)
            }).collect();
            let seen = &log[..cut.min(log.len())];
            for (&(time, document, is_wanted), instant) in seen.iter().zip(instants(seen)) {
                prop_assert_eq!(instant.is_some(), is_wanted);
                let Some(instant) = instant else { continue };
                let last_change = log.iter().rfind(|it| it.1 == document && it.0 <= instant);
                prop_assert_eq!(last_change.map(|it| it.0), Some(time));
            }
        }
    }
}
