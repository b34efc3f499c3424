//! Ranges of `_id`. They bound the index and are no comparisons, which would each match values of
//! one type only.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bson::{RawDocumentBuf, rawdoc};
use segue_core::{Error, Part, Table};

use crate::Mongo;
use crate::error::Outcome;

const SAMPLES_PER_PART: u64 = 16;
const MOST_PARTS: u64 = 4096;

/// `{_id: …}` for a bound of a [`Part::KeyRange`].
pub fn bound_document(bound: &[String]) -> Outcome<RawDocumentBuf> {
    let bytes = bound.first().and_then(|text| STANDARD.decode(text).ok());
    Ok(RawDocumentBuf::from_bytes(bytes.ok_or_else(|| Error::failed("a range is damaged"))?)?)
}

pub async fn by_id(database: &Mongo, table: &Table, part_bytes: u64) -> Outcome<Vec<Part>> {
    let bytes = database.size(&table.name.name).await?.bytes;
    let count = bytes.div_ceil(part_bytes.max(1)).min(MOST_PARTS);
    if count <= 1 {
        return Ok(vec![Part::Whole]);
    }
    // The server sorts, since only it knows the collation. Grouping drops equal samples.
    let command = rawdoc! {
        "aggregate": table.name.name.as_str(),
        "pipeline": [
            { "$sample": { "size": ((count * SAMPLES_PER_PART) as i64) } },
            { "$group": { "_id": "$_id" } },
            { "$match": { "_id": { "$not": { "$type": ["minKey", "maxKey", "null"] } } } },
            { "$sort": { "_id": 1 } },
        ],
        "allowDiskUse": true,
        "cursor": {},
    };
    let (mut batches, mut samples) = (database.batches(command).await?, Vec::new());
    while let Some(batch) = batches.next().await? {
        samples.extend(batch.documents()?.iter().map(|it| STANDARD.encode(it.as_bytes())));
    }
    let step = samples.len().div_ceil(count as usize).max(1);
    let bounds = samples.into_iter().step_by(step).skip(1).map(|bound| Some(vec![bound]));
    let bounds: Vec<_> = [None].into_iter().chain(bounds).chain([None]).collect();
    let part = |pair: &[Option<_>]| Part::KeyRange { start: pair[0].clone(), end: pair[1].clone() };
    Ok(bounds.windows(2).map(part).collect())
}
