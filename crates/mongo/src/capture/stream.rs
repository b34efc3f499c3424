//! Turns the change stream's batches into blocks. Events of one cluster time are one transaction.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use segue_core::{
    Block, BlockWriter, Boundary, Changes, Error, Event, Position, Result, Row, Table, TableId,
};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::event::{Change, Kind, Watchlist, token_time};
use super::lookup::{self, Images};
use crate::Mongo;
use crate::batches::{Batch, Batches};
use crate::error::{Fault, Outcome};
use crate::row::write_key;

const BATCH_EVENTS: usize = 4096;
const BLOCK_BYTES: usize = 1 << 20;
/// The server answers at once for our own events, but tells of other progress only after this.
const IDLE_WAIT: Duration = Duration::from_millis(50);
const SHORT_WAIT: Duration = Duration::from_millis(1);
/// Lets a trickle of events gather, since each request costs the server more than an event.
const REST: Duration = Duration::from_millis(3);
/// Marks come in series, and the last of a switch is inside the pause.
const URGENT_FOR: Duration = Duration::from_millis(500);
/// `ChangeStreamHistoryLost` and `CappedPositionLost`.
const HISTORY_LOST: [i32; 2] = [286, 136];

/// When somebody last began to wait for the stream.
#[derive(Default)]
pub struct Urgency(Mutex<Option<Instant>>);

impl Urgency {
    pub fn raise(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }

    fn is_raised(&self) -> bool {
        let since = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        since.is_some_and(|since| since.elapsed() < URGENT_FOR)
    }
}

/// A block, and whether much more was waiting behind it.
type Delivery = Result<(Block, bool)>;

pub struct Stream {
    deliveries: mpsc::Receiver<Delivery>,
    is_behind: bool,
    _reading: JoinSet<()>,
}

#[async_trait]
impl Changes for Stream {
    async fn next(&mut self) -> Result<Block> {
        let (block, is_behind) = self.deliveries.recv().await.ok_or_else(closed)??;
        self.is_behind = is_behind;
        Ok(block)
    }

    fn is_behind(&self) -> bool {
        self.is_behind
    }
}

fn closed() -> Error {
    Error::transient("the change stream was closed")
}

fn is_history_lost(fault: &Fault) -> bool {
    HISTORY_LOST.into_iter().any(|code| fault.is(code))
}

pub async fn open(mongo: &Mongo, start: Position, tables: &[(TableId, Table)]) -> Result<Stream> {
    let watchlist = Watchlist::new(tables)?;
    // A stream reports its own start as passed before it is, so it starts one tick early.
    let command = watchlist.command(Position(start.0.saturating_sub(1)))?;
    let batches = mongo.batches(command).await.map_err(|fault| match is_history_lost(&fault) {
        true => Error::failed(format!(
            "the {}'s oplog no longer holds the changes from {start} on; a larger one \
             (replSetResizeOplog) outlasts a longer interruption",
            mongo.role
        )),
        false => fault.error,
    })?;
    let (sender, deliveries) = mpsc::channel(1);
    let mut follower = Follower {
        mongo: mongo.clone(),
        sender,
        writer: BlockWriter::default(),
        unsent_bytes: 0,
        start,
        reached: start,
        open: None,
        window: BATCH_EVENTS,
        is_behind: false,
    };
    let mut reading = JoinSet::new();
    reading.spawn(async move {
        let Err(fault) = follower.run(batches, &watchlist).await;
        // Opening it again says what was lost, and what to do.
        let error = if is_history_lost(&fault) { closed() } else { fault.error };
        let _ = follower.sender.send(Err(error)).await;
    });
    Ok(Stream { deliveries, is_behind: false, _reading: reading })
}

struct Follower {
    mongo: Mongo,
    sender: mpsc::Sender<Delivery>,
    writer: BlockWriter,
    unsent_bytes: usize,
    start: Position,
    /// All transactions before this are written whole.
    reached: Position,
    /// The transaction that may have more events, and when it committed.
    open: Option<(Position, Option<i64>)>,
    /// How many changes have their documents looked up together.
    window: usize,
    is_behind: bool,
}

impl Follower {
    async fn run(
        &mut self,
        mut batches: Batches,
        watchlist: &Watchlist,
    ) -> Outcome<std::convert::Infallible> {
        loop {
            let is_urgent = self.mongo.urgency.is_raised();
            if self.open.is_some() && !self.is_behind && !is_urgent {
                tokio::time::sleep(REST).await;
            }
            let wait = if is_urgent || self.open.is_some() { SHORT_WAIT } else { IDLE_WAIT };
            let batch = batches.tail(BATCH_EVENTS, wait).await?.ok_or_else(closed)?;
            self.take(&batch, watchlist).await?;
            self.send().await?;
        }
    }

    async fn take(&mut self, batch: &Batch, watchlist: &Watchlist) -> Outcome<()> {
        let (events, mut changes, mut last) = (batch.documents()?, Vec::new(), None);
        self.is_behind = events.len() >= BATCH_EVENTS || batch.size() >= 8 * BLOCK_BYTES;
        for event in events {
            last = Some(watchlist.decode(event, &mut changes)?);
        }
        let mut rest = &changes[changes.partition_point(|change| change.time < self.start)..];
        while !rest.is_empty() {
            let (some, others) = rest.split_at(self.window.min(rest.len()));
            let Some(images) = lookup::images(&self.mongo, some).await? else {
                self.window = some.len().div_ceil(4);
                continue;
            };
            self.write(some, &images).await?;
            (rest, self.window) = (others, BATCH_EVENTS.min(self.window + self.window.div_ceil(4)));
        }
        // The token passes the last event, or comes without one, only at the end of the oplog.
        let scanned = token_time(batch.resume_token()?)?;
        if last.is_none_or(|last| last < scanned) {
            self.pass(scanned);
        }
        Ok(())
    }

    async fn write(&mut self, changes: &[Change<'_>], images: &Images) -> Outcome<()> {
        let (mut key, mut new_key, mut row) = (Vec::new(), Vec::new(), Vec::new());
        for (index, change) in changes.iter().enumerate() {
            self.enter(change)?;
            let (collection, table) = (change.collection, change.collection.id);
            key.clear();
            new_key.clear();
            row.clear();
            if let Some(document) = change.key {
                write_key(document, &mut key)?;
            }
            // A replacement may give `_id` another type, as long as the two are equal: 5 and 5.0.
            if let Some(document) = change.document.or(change.key) {
                write_key(document, &mut new_key)?;
            }
            if matches!(change.kind, Kind::Insert | Kind::Update) {
                match change.document.or_else(|| images.get(index, table, &key)) {
                    Some(document) => collection.layout.write_row(document, &mut row)?,
                    // Leaving it out would make a batch fold differently the next time it is read.
                    None => collection.write_unchanged(Row(&key), &mut row),
                }
            }
            self.unsent_bytes += key.len() + row.len();
            let (key, cells) = (Row(&key), Row(&row));
            self.writer.push(match change.kind {
                Kind::Insert => Event::Insert { table, key, row: cells },
                Kind::Update => {
                    Event::Update { table, old_key: key, key: Row(&new_key), row: cells }
                }
                Kind::Delete => Event::Delete { table, key },
                Kind::Replaced => Event::Reshaped { table },
            });
            if self.unsent_bytes >= BLOCK_BYTES {
                // Sending may wait, and need not hold a large document once more.
                row = Vec::new();
                self.send().await?;
            }
        }
        Ok(())
    }

    /// Begins the transaction of `change`, unless it is the open one.
    fn enter(&mut self, change: &Change<'_>) -> Result<()> {
        match self.open {
            Some((time, _)) if time == change.time => return Ok(()),
            Some((time, _)) => self.pass(time),
            None => {}
        }
        if change.time < self.reached {
            let (role, time) = (self.mongo.role, change.time);
            return Err(Error::failed(format!(
                "the {role} sent the change at {time} out of order"
            )));
        }
        self.writer.push(Event::Begin { id: change.time.0, position: change.time });
        self.open = Some((change.time, change.wall_micros));
        Ok(())
    }

    /// Records that no more events of `time` or before will come.
    fn pass(&mut self, time: Position) {
        if time >= self.reached {
            self.reached = Position(time.0 + 1);
            let committed_at_micros = self.open.take().and_then(|(_, wall_micros)| wall_micros);
            self.writer.boundary(Boundary { position: self.reached, committed_at_micros });
        }
    }

    async fn send(&mut self) -> Result<()> {
        self.unsent_bytes = 0;
        for block in self.writer.take() {
            self.sender.send(Ok((block, self.is_behind))).await.map_err(|_| closed())?;
        }
        Ok(())
    }
}
