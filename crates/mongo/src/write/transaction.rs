//! A writer's transaction. It is gathered in memory, so that the server's own stay short and can
//! be repeated after a conflict, and it goes out in portions if it grows large.

use std::time::{Duration, Instant};

use bson::{Document, RawDocument, doc};
use segue_core::Epoch;

use super::operations::{Statement, Verb, Write, push};
use super::seat::{Commit, Seat};
use super::undo::{Undo, roll_back};
use crate::Mongo;
use crate::error::{Outcome, code, tolerate};

/// What a document costs the server's cache beside its bytes: index entries and bookkeeping.
const WEIGHT_PER_DOCUMENT: usize = 400;
const PORTION_WEIGHT: usize = 4 << 20;
/// Larger, since it takes a record of how to undo it.
const ATOMIC_PORTION_WEIGHT: usize = 12 << 20;
/// After this, whoever holds a value is taken for dead.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
const LOCK_REST: Duration = Duration::from_millis(10);

pub struct Transaction {
    pub database: Mongo,
    epoch: Epoch,
    seat: Option<Seat>,
    writes: Vec<Write>,
    weight: usize,
    /// They run with the last portion.
    pub statements: Vec<Statement>,
    locked: Vec<String>,
    /// Set unless repeating the writes after a crash is harmless.
    undo: Option<Undo>,
}

async fn seated<'a>(seat: &'a mut Option<Seat>, at: &Mongo, epoch: Epoch) -> Outcome<&'a mut Seat> {
    match seat {
        Some(seat) => Ok(seat),
        None => Ok(seat.insert(Seat::take(at, epoch).await?)),
    }
}

impl Transaction {
    pub fn new(database: &Mongo, epoch: Epoch) -> Self {
        let (seat, writes, weight, statements, locked, undo) = Default::default();
        Self { database: database.clone(), epoch, seat, writes, weight, statements, locked, undo }
    }

    /// From here to the commit, all writes count together or not at all.
    pub fn make_atomic(&mut self) {
        self.undo.get_or_insert_default();
    }

    pub fn is_atomic(&self) -> bool {
        self.undo.is_some()
    }

    /// `replaced_bytes` estimates the document that goes, where only its key is given.
    pub async fn add(
        &mut self,
        collection: &str,
        verb: Verb,
        document: &RawDocument,
        replaced_bytes: usize,
    ) -> Outcome<()> {
        let most = if self.is_atomic() { ATOMIC_PORTION_WEIGHT } else { PORTION_WEIGHT };
        // Before and not after, so that the last write commits with the statements.
        if self.weight > most {
            Box::pin(self.send_portion()).await?;
        }
        self.weight += document.as_bytes().len() + replaced_bytes + WEIGHT_PER_DOCUMENT;
        push(&mut self.writes, collection, verb, document);
        Ok(())
    }

    /// Makes the writes so far visible.
    pub async fn send_portion(&mut self) -> Outcome<()> {
        if self.writes.is_empty() {
            return Ok(());
        }
        let seat = seated(&mut self.seat, &self.database, self.epoch).await?;
        if let Some(undo) = &mut self.undo {
            undo.record(seat, &self.writes).await?;
        }
        self.weight = 0;
        seat.transact(&std::mem::take(&mut self.writes), &[], Commit::Quick).await
    }

    pub async fn define(&mut self, command: Document) -> Outcome<Document> {
        self.send_portion().await?;
        seated(&mut self.seat, &self.database, self.epoch).await?.define(command).await
    }

    /// Writes this writer's name beside the value, and waits while another's is there.
    pub async fn lock(&mut self, key: &str) -> Outcome<Option<String>> {
        let (database, state) = (&self.database, &self.database.helpers.state);
        let seat = seated(&mut self.seat, database, self.epoch).await?;
        let began = Instant::now();
        loop {
            let found = database.all(doc! { "find": state, "filter": { "_id": key } }).await?;
            let Some(found) = found.first() else { return Ok(None) };
            let (value, holder) = (found.get_str("value")?, found.get_str("holder").ok());
            if let Some(holder) = holder.filter(|holder| *holder != seat.writer) {
                if began.elapsed() < LOCK_PATIENCE && database.is_seated(holder).await? {
                    tokio::time::sleep(LOCK_REST).await;
                    continue;
                }
                database.unseat(doc! { "writer": holder }).await?;
                roll_back(seat, holder).await?;
            }
            let as_found = doc! { "_id": key, "value": { "$eq": value }, "holder": holder };
            let hold =
                Statement::change(state, as_found, doc! { "$set": { "holder": &seat.writer } });
            if tolerate(seat.transact(&[], &[hold], Commit::Quick).await, code::UNMATCHED)?
                .is_some()
            {
                if !self.locked.iter().any(|locked| locked == key) {
                    self.locked.push(key.to_owned());
                }
                return Ok(Some(value.to_owned()));
            }
            // Fails if it was the seat that did not match.
            seat.transact(&[], &[], Commit::Quick).await?;
        }
    }

    pub async fn commit(&mut self) -> Outcome<()> {
        let mut undo = self.undo.take().unwrap_or_default();
        if self.seat.is_none() && self.writes.is_empty() && self.statements.is_empty() {
            return Ok(());
        }
        let seat = seated(&mut self.seat, &self.database, self.epoch).await?;
        let unlock = |key: String| {
            let held = doc! { "_id": key, "holder": &seat.writer };
            Statement::change(
                &self.database.helpers.state,
                held,
                doc! { "$unset": { "holder": 1 } },
            )
        };
        let mut statements: Vec<_> = self.locked.drain(..).map(unlock).collect();
        statements.append(&mut self.statements);
        statements.extend(undo.closing(seat));
        self.weight = 0;
        seat.transact(&std::mem::take(&mut self.writes), &statements, Commit::Durable).await?;
        undo.forget(seat).await
    }
}
