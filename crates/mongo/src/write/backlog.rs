//! Frames as numbered documents. Those after the last boundary belong to a transaction that has
//! not committed, so readers leave them out and the next writer deletes them.

use async_trait::async_trait;
use bson::spec::BinarySubtype;
use bson::{Binary, Document, RawDocumentBuf, cstr, doc, rawdoc};
use segue_core::{Backlog, Frame, Position, Result};

use crate::Mongo;
use crate::error::{Outcome, malformed};
use crate::server::{cluster_time, position};

const PIECE_BYTES: usize = 2 << 20;
const PIECES_PER_READ: i32 = 8;

/// `bytes` as values that each fit a document.
pub fn pieces(bytes: &[u8]) -> impl ExactSizeIterator<Item = Binary> {
    bytes
        .chunks(PIECE_BYTES)
        .map(|it| Binary { subtype: BinarySubtype::Generic, bytes: it.to_vec() })
}

pub fn join_piece(piece: &Document, bytes: &mut Vec<u8>) -> Outcome<()> {
    bytes.extend_from_slice(piece.get_binary_generic("bytes")?);
    Ok(())
}

/// The documents of `frame`, numbered from `first`.
pub fn documents(frame: &Frame, first: i64) -> impl Iterator<Item = RawDocumentBuf> {
    let count = pieces(&frame.bytes).len();
    pieces(&frame.bytes).enumerate().map(move |(index, piece)| {
        let is_last = index + 1 == count;
        let mut document =
            rawdoc! { "_id": (first + index as i64), "last": is_last, "bytes": piece };
        if let Some(end) = frame.end.filter(|_| is_last) {
            // The one type that sorts as an unsigned number of 64 bits.
            document.append(cstr!("end"), cluster_time(end));
        }
        document
    })
}

/// The number of the last document that ends at a boundary up to `limit`, or zero.
pub async fn last_boundary(database: &Mongo, limit: Position) -> Outcome<i64> {
    let find = doc! {
        "find": &database.helpers.backlog,
        "filter": { "end": { "$lte": cluster_time(limit) } },
        "sort": { "end": -1, "_id": -1 },
        "projection": { "_id": 1 },
        "limit": 1,
    };
    Ok(database.all(find).await?.pop().map(|it| it.get_i64("_id")).transpose()?.unwrap_or(0))
}

pub struct Frames {
    database: Mongo,
    /// The number of the last document that was fetched.
    fetched: i64,
    waiting: std::vec::IntoIter<Document>,
}

impl Frames {
    pub async fn open(database: &Mongo, start: Position) -> Outcome<Self> {
        let fetched = last_boundary(database, start).await?;
        Ok(Self { database: database.clone(), fetched, waiting: Vec::new().into_iter() })
    }

    async fn next_piece(&mut self) -> Outcome<Option<Document>> {
        if self.waiting.len() == 0 {
            let committed = last_boundary(&self.database, Position(u64::MAX)).await?;
            let find = doc! {
                "find": &self.database.helpers.backlog,
                "filter": { "_id": { "$gt": self.fetched, "$lte": committed } },
                "sort": { "_id": 1 },
                "limit": PIECES_PER_READ,
            };
            let pieces = self.database.all(find).await?;
            if let Some(last) = pieces.last() {
                self.fetched = last.get_i64("_id")?;
            }
            self.waiting = pieces.into_iter();
        }
        Ok(self.waiting.next())
    }
}

#[async_trait]
impl Backlog for Frames {
    async fn next(&mut self) -> Result<Option<Frame>> {
        let mut bytes = Vec::new();
        while let Some(piece) = self.next_piece().await? {
            join_piece(&piece, &mut bytes)?;
            if piece.get_bool("last").map_err(malformed)? {
                return Ok(Some(Frame {
                    bytes,
                    end: piece.get_timestamp("end").ok().map(position),
                }));
            }
        }
        Ok(None)
    }
}
