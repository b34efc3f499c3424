//! The replication connection: one task reads and decodes, another reports progress.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use segue_core::{
    Acknowledge, Block, Changes, Checkpoint, Error, Position, Result, Table, TableId,
};
use segue_pgclient::{ReplicationReader, ReplicationWriter};
use segue_wire::replication::{self, ServerMessage, status_update};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::bulk::Bulk;
use super::decode::Decoder;
use super::slot;
use crate::Postgres;
use crate::error::Classify;
use crate::session::{Purpose, Session};
use crate::sql::parse_position;
use crate::visibility::Visibility;

const STATUS_INTERVAL: Duration = Duration::from_millis(200);
/// The server sends each message by itself, and pays for a packet and a wake-up each time. While
/// it is busy we stay asleep instead. Once the socket is full, a message costs it a third.
const BUSY_READ_BYTES: std::ops::Range<usize> = 2 << 10..1 << 20;
const BUSY_REST: Duration = Duration::from_millis(1);
const BEHIND_REST: Duration = Duration::from_millis(20);
const BEHIND_BYTES: u64 = 4 << 20;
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
    let bulk = Bulk::open(db, &slot, start.position).await?;
    let sql = format!(
        "START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names '{}')",
        slot.name,
        bulk.as_ref().map_or(start.position, |bulk| bulk.end),
        db.helpers.publication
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
        if let Err(error) = read(bulk, reader, decoder, session, &sender).await {
            let _ = sender.send(Err(error)).await;
        }
    });
    let acknowledge = move |position: Position| {
        durable.fetch_max(position.0, Ordering::Relaxed);
    };
    Ok((Box::new(Stream { blocks, is_behind: false, _tasks: tasks }), Arc::new(acknowledge)))
}

struct Stream {
    blocks: mpsc::Receiver<Result<(Block, bool)>>,
    is_behind: bool,
    _tasks: JoinSet<()>,
}

#[async_trait]
impl Changes for Stream {
    async fn next(&mut self) -> Result<Block> {
        let ended = || Error::failed("the change stream ended");
        let (block, is_behind) = self.blocks.recv().await.ok_or_else(ended)??;
        self.is_behind = is_behind;
        Ok(block)
    }

    fn is_behind(&self) -> bool {
        self.is_behind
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
    mut bulk: Option<Bulk>,
    mut reader: ReplicationReader,
    mut decoder: Decoder,
    mut session: Session,
    blocks: &mpsc::Sender<Result<(Block, bool)>>,
) -> Result<()> {
    let role = session.role();
    let unknown =
        |_| Error::failed(format!("{role}: the change stream holds a message that is not known"));
    let (mut visible, mut log_end) = look(&mut session).await?;
    loop {
        let mut bytes = 0;
        if let Some(reading) = &mut bulk {
            if !reading.read(&mut decoder).await?.map_err(unknown)? {
                bulk = None;
            }
        } else {
            bytes = reader.fill().await.classify(role)?;
            while let Some(payload) = reader.next().classify(role)? {
                match replication::parse(payload).map_err(unknown)? {
                    ServerMessage::Data(data) => decoder.feed(data).map_err(unknown)?,
                    ServerMessage::Keepalive { sent } => decoder.pass(sent),
                }
            }
        }
        // A commit is logged before it is visible, by as long as a synchronous standby takes.
        let mut attempts = 0_u64;
        while !decoder.begun.iter().all(|xid| visible.sees(*xid)) {
            if attempts > IMMEDIATE_ATTEMPTS {
                tokio::time::sleep(Duration::from_millis((attempts / 10).min(100))).await;
            }
            attempts += 1;
            (visible, log_end) = look(&mut session).await?;
        }
        decoder.begun.clear();
        let is_behind = decoder.reached().0 + BEHIND_BYTES < log_end.0;
        for block in decoder.take() {
            if blocks.send(Ok((block, is_behind))).await.is_err() {
                return Ok(());
            }
        }
        if BUSY_READ_BYTES.contains(&bytes) {
            tokio::time::sleep(if is_behind { BEHIND_REST } else { BUSY_REST }).await;
        }
    }
}

/// What readers see now, and how far the log goes.
async fn look(session: &mut Session) -> Result<(Visibility, Position)> {
    session.queue(&format!("{}, pg_current_wal_flush_lsn()", Visibility::QUERY), &[]);
    let row = &session.sync().await.classify(session.role())?[0].rows[0];
    Ok((row.text(0).parse()?, parse_position(row.text(1))?))
}
