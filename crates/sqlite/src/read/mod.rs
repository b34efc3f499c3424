//! Reading rows. SQLite cannot share a snapshot between connections, so one thread serves all the
//! reads of a snapshot in turns, and a read whose consumer is busy holds up no other.

mod cursor;
pub mod query;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rusqlite::Connection;
use segue_core::{
    Cursor, Error, Key, PACKED, Part, Position, Reader, Result, Row, RowChunk, Rows, Snapshot,
    Snapshots, Table, TransactionId,
};
use tokio::sync::{mpsc, oneshot};

use self::cursor::ByColumn;
use crate::error::Outcome;
use crate::sql::quote_ident;
use crate::{Sqlite, capture, cell, journal};

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 2;
const WRITER_CHECK_INTERVAL: Duration = Duration::from_millis(20);

#[async_trait]
impl Snapshots for Sqlite {
    fn latest(&self) -> Box<dyn Reader> {
        Box::new(Latest(self.clone()))
    }

    async fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        Ok(Box::new(Instant::open(self).await?))
    }
}

fn ended() -> Error {
    Error::transient("the snapshot has ended")
}

struct Latest(Sqlite);

#[async_trait]
impl Reader for Latest {
    async fn packed_rows(&self, table: &Table, part: &Part) -> Result<Box<dyn Rows>> {
        self.0.snapshot().await?.packed_rows(table, part).await
    }

    fn cursor<'a>(&'a self, table: &'a Table, field: &'a str) -> Result<Box<dyn Cursor + 'a>> {
        Ok(Box::new(ByColumn::new(&self.0, None, table, field)?))
    }
}

struct Instant {
    database: Sqlite,
    /// The end of the log.
    position: Position,
    requests: mpsc::UnboundedSender<Request>,
}

impl Instant {
    async fn open(database: &Sqlite) -> Result<Self> {
        let (requests, requested) = mpsc::unbounded_channel();
        let (report, began) = oneshot::channel();
        let (served, runtime) = (database.clone(), tokio::runtime::Handle::current());
        std::thread::spawn(move || runtime.block_on(serve(&served, report, requested)));
        let position = began.await.map_err(|_| ended())??;
        Ok(Self { database: database.clone(), position, requests })
    }

    /// Runs `sql` once with each packed row of `parameters`.
    fn request(&self, sql: String, parameters: Vec<Key>) -> Result<Box<dyn Rows>> {
        let (chunks, received) = mpsc::channel(CHUNKS_AHEAD);
        self.requests.send(Request { sql, parameters, chunks }).map_err(|_| ended())?;
        Ok(Box::new(Chunks(Some(received))))
    }
}

impl Snapshot for Instant {
    fn contains(&self, transaction: TransactionId) -> bool {
        transaction < self.position.0
    }

    fn name(&self) -> &str {
        ""
    }
}

#[async_trait]
impl Reader for Instant {
    async fn packed_rows(&self, table: &Table, part: &Part) -> Result<Box<dyn Rows>> {
        let condition =
            query::condition(table, part).map_err(|fault| fault.classify(self.database.role))?;
        let keys = if let Part::Keys(keys) = part { keys.clone() } else { vec![Key::default()] };
        self.request(query::select(table, &quote_ident(&table.name.name), &condition), keys)
    }

    fn cursor<'a>(&'a self, table: &'a Table, field: &'a str) -> Result<Box<dyn Cursor + 'a>> {
        Ok(Box::new(ByColumn::new(&self.database, Some(self), table, field)?))
    }
}

type Delivery = Result<Option<RowChunk>>;

/// Empty once the last chunk has been taken.
struct Chunks(Option<mpsc::Receiver<Delivery>>);

#[async_trait]
impl Rows for Chunks {
    fn format(&self) -> &'static str {
        PACKED
    }

    async fn next(&mut self) -> Delivery {
        let Some(chunks) = &mut self.0 else { return Ok(None) };
        let chunk = chunks.recv().await.ok_or_else(ended)??;
        if chunk.is_none() {
            self.0 = None;
        }
        Ok(chunk)
    }
}

struct Request {
    sql: String,
    parameters: Vec<Key>,
    chunks: mpsc::Sender<Delivery>,
}

/// Holds one snapshot until nobody can ask for rows, and all that were asked for are delivered.
async fn serve(
    database: &Sqlite,
    report: oneshot::Sender<Result<Position>>,
    mut requested: mpsc::UnboundedReceiver<Request>,
) {
    let role = database.role;
    let begun = database.pool.lend().and_then(|connection| {
        let begin = || -> Outcome<_> {
            connection.execute_batch("BEGIN")?;
            Ok((journal::is_wal(&connection)?, capture::end(&connection, &database.helpers)?))
        };
        begin().map(|facts| (connection, facts)).map_err(|fault| fault.classify(role))
    });
    let _ = report.send(begun.as_ref().map(|(_, (_, end))| *end).map_err(Error::clone));
    let Ok((connection, (is_wal, _))) = begun else { return };

    let mut consumers = Vec::new();
    let mut reads = FuturesUnordered::new();
    let mut checks = tokio::time::interval(WRITER_CHECK_INTERVAL);
    let mut takes_requests = true;
    while takes_requests || !reads.is_empty() {
        tokio::select! {
            biased;
            _ = checks.tick(), if !is_wal => if journal::has_waiting_writer(database.path()) {
                drop(reads);
                drop(connection);
                return give_way(database, consumers, requested).await;
            },
            request = requested.recv(), if takes_requests => match request {
                Some(request) => {
                    consumers.retain(|it: &mpsc::Sender<Delivery>| !it.is_closed());
                    consumers.push(request.chunks.clone());
                    reads.push(async {
                        let request = request;
                        let last = read(&connection, &request).await.map(|()| None);
                        let _ = request.chunks.send(last.map_err(|it| it.classify(role))).await;
                    });
                }
                None => takes_requests = false,
            },
            Some(()) = reads.next() => {}
        }
    }
}

/// Tells all who read, or will, why the snapshot was given up.
async fn give_way(
    database: &Sqlite,
    consumers: Vec<mpsc::Sender<Delivery>>,
    mut requested: mpsc::UnboundedReceiver<Request>,
) {
    let role = database.role;
    let error =
        Error::failed(format!("the {role} is being written, and reading it would block that"))
            .hint(format!("on the {role}: PRAGMA journal_mode = WAL;"));
    let tell = |consumer: mpsc::Sender<Delivery>| {
        let error = error.clone();
        tokio::spawn(async move { consumer.send(Err(error)).await.is_ok() })
    };
    consumers.into_iter().for_each(|consumer| drop(tell(consumer)));
    while let Some(request) = requested.recv().await {
        tell(request.chunks);
    }
}

async fn read(connection: &Connection, request: &Request) -> Outcome<()> {
    let Request { sql, parameters, chunks } = request;
    let mut statement = connection.prepare_cached(sql)?;
    let width = statement.column_count();
    let fresh = || Vec::with_capacity(CHUNK_BYTES + CHUNK_BYTES / 16);
    let (mut bytes, mut rows) = (fresh(), 0);
    let send = async |bytes: Vec<u8>, rows| {
        let chunk = RowChunk { bytes: bytes.into(), rows };
        chunks.send(Ok(Some(chunk))).await.map_err(|_| ended())?;
        tokio::task::yield_now().await;
        Result::<()>::Ok(())
    };
    for key in parameters {
        cell::bind(&mut statement, Row(key))?;
        let mut found = statement.raw_query();
        while let Some(values) = found.next()? {
            cell::pack(values, 0..width, &mut bytes);
            rows += 1;
            if bytes.len() >= CHUNK_BYTES {
                send(std::mem::replace(&mut bytes, fresh()), std::mem::take(&mut rows)).await?;
            }
        }
    }
    if rows > 0 {
        send(bytes, rows).await?;
    }
    Ok(())
}
