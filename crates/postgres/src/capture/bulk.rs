//! Reads a large backlog through a query, on a temporary copy of the slot.
//!
//! The replication protocol costs the server two system calls for each message, which is more than
//! decoding it does. The stream starts where this ends, and still carries the acknowledgements.

use std::sync::atomic::Ordering;

use segue_core::{Error, Position, Result};
use segue_pgclient::Connection;
use segue_wire::{Malformed, copy_binary};

use super::decode::Decoder;
use super::slot::{BULK_SUFFIX, Slot};
use crate::Postgres;
use crate::error::{Classify, classify};
use crate::session::Purpose;

const LEAST_BYTES: u64 = 16 << 20;
/// The server writes each piece to a temporary file, and releases no log until the last is read.
const MOST_BYTES: u64 = 2 << 30;
/// Each piece may have to read the earlier ones again, so their sizes double.
const FIRST_PIECE_BYTES: u64 = 512 << 20;

pub struct Bulk {
    db: Postgres,
    connection: Connection,
    slot: String,
    piece_bytes: u64,
    piece_end: Position,
    is_in_piece: bool,
    pub end: Position,
}

impl Bulk {
    /// `None` if the backlog is small, or the server has no slot to spare.
    pub async fn open(db: &Postgres, slot: &Slot, start: Position) -> Result<Option<Self>> {
        let log_end = slot.log_end()?.0;
        let end = Position(log_end.min(log_end.saturating_sub(slot.retained_bytes) + MOST_BYTES));
        if end.0 < start.0 + LEAST_BYTES || db.bulk_has_failed.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let mut connection = db.readers.connect(Purpose::General).await.classify(db.role)?;
        let (original, slot) = (&slot.name, format!("{}{BULK_SUFFIX}", slot.name));
        let sql = format!("SELECT pg_copy_logical_replication_slot('{original}', '{slot}', true)");
        let copied = connection.batch(&sql).await.is_ok();
        let (db, piece_bytes) = (db.clone(), FIRST_PIECE_BYTES);
        let bulk =
            Self { db, connection, slot, piece_bytes, piece_end: start, is_in_piece: false, end };
        Ok(copied.then_some(bulk))
    }

    /// Feeds some of the backlog to `decoder`, and tells whether there is more.
    pub async fn read(&mut self, decoder: &mut Decoder) -> Result<Result<bool, Malformed>> {
        let is_first_chunk = !self.is_in_piece;
        let chunk = self.next_chunk().await.map_err(|error| {
            // The stream needs no temporary file, or else it says what is wrong.
            self.db.bulk_has_failed.store(error.code().is_some(), Ordering::Relaxed);
            Error::transient(classify(&error, self.db.role).message)
        })?;
        let Some(chunk) = chunk else {
            self.is_in_piece = false;
            decoder.pass(self.piece_end);
            return Ok(Ok(self.piece_end < self.end));
        };
        let mut messages = copy_binary::single_column(&chunk.data, is_first_chunk);
        Ok(messages.try_for_each(|message| decoder.feed(message?)).map(|()| true))
    }

    async fn next_chunk(&mut self) -> segue_pgclient::Result<Option<segue_pgclient::CopyChunk>> {
        if !std::mem::replace(&mut self.is_in_piece, true) {
            self.piece_end = Position(self.piece_end.0 + self.piece_bytes).min(self.end);
            self.piece_bytes *= 2;
            let sql = format!(
                "COPY (SELECT data FROM pg_logical_slot_get_binary_changes('{}', '{}', NULL,
                   'proto_version', '1', 'publication_names', '{}')) TO STDOUT (FORMAT binary)",
                self.slot, self.piece_end, self.db.helpers.publication
            );
            self.connection.copy_out(&sql).await?;
        }
        self.connection.copy_read().await
    }
}
