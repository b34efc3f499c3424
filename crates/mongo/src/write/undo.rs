//! Lets several of the server's transactions count as one.
//!
//! The server limits a transaction's size and time. Before a writer commits a portion of a larger
//! one, it records the writes that take that portion back. The last portion deletes the writer's
//! marker. Whoever unseats a writer whose marker is still there plays its records backwards.

use bson::{doc, rawdoc};

use super::backlog::{join_piece, pieces};
use super::operations::{Statement, Verb, Write, among, key_of, prefixed, push};
use super::seat::{Commit, Seat};
use crate::error::Outcome;
use crate::helpers::is_helper;

/// The records of one writer. The marker's id is the writer's, and theirs begin with it.
#[derive(Default)]
pub struct Undo {
    records: u64,
}

impl Undo {
    pub async fn record(&mut self, seat: &mut Seat, writes: &[Write]) -> Outcome<()> {
        let mut discards = Vec::new();
        for write in writes.iter().filter(|write| !is_helper(&write.collection)) {
            let (collection, documents) = (write.collection.as_str(), write.documents());
            let find = rawdoc! { "find": collection, "filter": among(&documents)? };
            let mut before = seat.database.batches(find).await?;
            while let Some(batch) = before.next().await? {
                let mut loads = Vec::new();
                for document in batch.documents()? {
                    push(&mut loads, collection, Verb::Load, document);
                }
                self.append(seat, &loads).await?;
            }
            for document in documents {
                push(&mut discards, collection, Verb::Discard, &key_of(document)?);
            }
        }
        // Played backwards, all new values leave the unique indexes before the old ones return.
        self.append(seat, &discards).await
    }

    async fn append(&mut self, seat: &mut Seat, writes: &[Write]) -> Outcome<()> {
        let log = seat.database.helpers.undo.clone();
        for write in writes {
            let mut inserts = Vec::new();
            for (number, piece) in pieces(&write.bytes).enumerate() {
                let record = rawdoc! {
                    "_id": format!("{}/{:012}/{number:03}", seat.writer, self.records),
                    "collection": write.collection.as_str(),
                    "loads": (write.verb == Verb::Load),
                    "bytes": piece,
                };
                push(&mut inserts, &log, Verb::Insert, &record);
            }
            let marker = Statement::put(&log, &seat.writer, doc! { "open": true });
            seat.transact(&inserts, &[marker], Commit::Quick).await?;
            self.records += 1;
        }
        Ok(())
    }

    /// What the last portion adds to make all of them count.
    pub fn closing(&self, seat: &Seat) -> Option<Statement> {
        let remove =
            || Statement::remove(&seat.database.helpers.undo, doc! { "_id": &seat.writer });
        (self.records > 0).then(remove)
    }

    pub async fn forget(&mut self, seat: &mut Seat) -> Outcome<()> {
        if std::mem::take(&mut self.records) > 0 {
            forget(seat, &seat.writer.clone()).await?;
        }
        Ok(())
    }
}

async fn forget(seat: &mut Seat, writer: &str) -> Outcome<()> {
    let deletes = [doc! { "q": prefixed(writer), "limit": 0 }];
    let command = doc! { "delete": &seat.database.helpers.undo, "deletes": deletes.to_vec() };
    seat.define(command).await.map(drop)
}

/// Takes back the unfinished transactions of all writers that have lost their seats.
pub async fn roll_back_unseated(seat: &mut Seat) -> Outcome<()> {
    let database = seat.database.clone();
    let writer_of = doc! { "$first": { "$split": ["$_id", "/"] } };
    let pipeline = [doc! { "$project": { "_id": 1 } }, doc! { "$group": { "_id": writer_of } }];
    let writers =
        doc! { "aggregate": &database.helpers.undo, "pipeline": pipeline.to_vec(), "cursor": {} };
    for found in database.all(writers).await? {
        let writer = found.get_str("_id")?;
        if !database.is_seated(writer).await? {
            roll_back(seat, writer).await?;
        }
    }
    Ok(())
}

/// Takes back what an unseated writer left unfinished. Of two that do so at once, one fails.
pub async fn roll_back(seat: &mut Seat, writer: &str) -> Outcome<()> {
    let database = seat.database.clone();
    let log = &database.helpers.undo;
    let find =
        |filter, order: i32| doc! { "find": log, "filter": filter, "sort": { "_id": order } };
    let is_open = !database.all(find(doc! { "_id": writer }, 1)).await?.is_empty();
    loop {
        let mut last = find(prefixed(writer), -1);
        last.extend(doc! { "limit": 1, "projection": { "_id": 1 } });
        let Some(last) = database.all(last).await?.pop() else { return Ok(()) };
        let id = last.get_str("_id")?;
        let Some((record, _)) = id.rsplit_once('/').filter(|_| is_open) else {
            return forget(seat, writer).await;
        };
        let mut write = Write { collection: String::new(), verb: Verb::Discard, bytes: Vec::new() };
        for piece in database.all(find(prefixed(record), 1)).await? {
            write.collection = piece.get_str("collection")?.to_owned();
            write.verb = if piece.get_bool("loads")? { Verb::Load } else { Verb::Discard };
            join_piece(&piece, &mut write.bytes)?;
        }
        let once = Statement::change(log, doc! { "_id": id }, doc! { "$set": { "played": true } });
        let statements = [once, Statement::remove(log, prefixed(record))];
        seat.transact(&[write], &statements, Commit::Quick).await?;
    }
}
