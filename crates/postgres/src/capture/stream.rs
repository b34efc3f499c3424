//! The replication connection: one task reads and decodes, another reports progress.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use segue_core::{
    Acknowledge, Block, Changes, Checkpoint, Error, Position, Result, Table, TableId,
};
use segue_pgclient::{ReplicationReader, ReplicationWriter};
use segue_wire::replication::status_update;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::decode::Decoder;
use super::slot;
use crate::Postgres;
use crate::error::Classify;
use crate::session::{Purpose, Session};
use crate::visibility::Visibility;

const STATUS_INTERVAL: Duration = Duration::from_millis(200);
/// The server sends each message by itself, and pays for waking us each time. While it is busy
/// we stay asleep instead, and let the socket fill.
const BUSY_READ_BYTES: std::ops::Range<usize> = 2 << 10..512 << 10;
const BUSY_REST: Duration = Duration::from_millis(2);
/// Without a synchronous standby, a logged commit is visible within microseconds.
const IMMEDIATE_ATTEMPTS: u64 = 2;

pub async fn open(
    db: &Postgres,
    start: &Checkpoint,
    tables: &[(TableId, Table)],
) -> Result<(Box<dyn Changes>, Acknowledge)> {
    let mut connection = db.readers.connect(Purpose::Replication).await.classify(db.role)?;
    let slot = slot::claim(db, &mut connection, start).await?;
    connection.batch("SET wal_sender_timeout = '60s'").await.classify(db.role)?;
    let sql = format!(
        "START_REPLICATION SLOT {slot} LOGICAL {} (proto_version '1', publication_names '{}')",
        start.position, db.helpers.publication
    );
    let (reader, writer) = connection.copy_both(&sql).await.classify(db.role)?;

    // Until the first acknowledgement, zero tells the server nothing.
    let durable = Arc::new(AtomicU64::new(0));
    let (sender, blocks) = mpsc::channel(2);
    let decoder = Decoder::new(start.position, tables);
    let session = db.session().await?;
    let mut tasks = JoinSet::new();
    tasks.spawn(report(writer, durable.clone()));
    tasks.spawn(async move {
        if let Err(error) = read(reader, decoder, session, &sender).await {
            let _ = sender.send(Err(error)).await;
        }
    });
    let acknowledge = move |position: Position| {
        durable.fetch_max(position.0, Ordering::Relaxed);
    };
    Ok((Box::new(Stream { blocks, _tasks: tasks }), Arc::new(acknowledge)))
}

struct Stream {
    blocks: mpsc::Receiver<Result<Block>>,
    _tasks: JoinSet<()>,
}

#[async_trait]
impl Changes for Stream {
    async fn next(&mut self) -> Result<Block> {
        self.blocks.recv().await.unwrap_or_else(|| Err(Error::failed("the change stream ended")))
    }
}

/// Ends with the connection, whose failure the reading task reports.
async fn report(mut writer: ReplicationWriter, durable: Arc<AtomicU64>) {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64;
    let status = || status_update(Position(durable.load(Ordering::Relaxed)), now());
    while writer.send(&status()).await.is_ok() {
        tokio::time::sleep(STATUS_INTERVAL).await;
    }
}

async fn read(
    mut reader: ReplicationReader,
    mut decoder: Decoder,
    mut session: Session,
    blocks: &mpsc::Sender<Result<Block>>,
) -> Result<()> {
    let role = session.role();
    let mut visible = visibility(&mut session).await?;
    loop {
        let bytes = reader.fill().await.classify(role)?;
        while let Some(payload) = reader.next().classify(role)? {
            decoder.feed(payload).map_err(|_| {
                Error::failed(format!(
                    "{role}: the change stream holds a message that is not known"
                ))
            })?;
        }
        // A commit is logged before it is visible, by as long as a synchronous standby takes.
        let mut attempts = 0_u64;
        while !decoder.begun.iter().all(|xid| visible.sees(*xid)) {
            if attempts > IMMEDIATE_ATTEMPTS {
                tokio::time::sleep(Duration::from_millis((attempts / 10).min(100))).await;
            }
            attempts += 1;
            visible = visibility(&mut session).await?;
        }
        decoder.begun.clear();
        for block in decoder.take() {
            if blocks.send(Ok(block)).await.is_err() {
                return Ok(());
            }
        }
        if BUSY_READ_BYTES.contains(&bytes) {
            tokio::time::sleep(BUSY_REST).await;
        }
    }
}

async fn visibility(session: &mut Session) -> Result<Visibility> {
    session.queue(Visibility::QUERY, &[]);
    session.sync().await.classify(session.role())?[0].rows[0].text(0).parse()
}
