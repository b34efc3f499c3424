//! One task reads and decodes the log, and another prunes the notes of cascades.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use segue_core::{
    Acknowledge, Block, Changes, Checkpoint, Error, Position, Result, Role, Table, TableId,
};
use segue_wire::binlog::{Event, EventParser, Payload};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::cascade::{self, Cascades};
use super::columns::columns;
use super::decode::{Decoder, damaged};
use super::dump::{CANNOT_SEND, Dump};
use super::followed::Followed;
use super::journal::{Bookmark, lock};
use super::naming::Naming;
use super::position::{Horizon, executed};
use super::tables::Tables;
use crate::MySql;
use crate::catalog::details;
use crate::error::classify;
use crate::session::Session;

/// How much of the log makes a block, if that much has arrived.
const BLOCK_BYTES: usize = 1 << 20;
const BEHIND_TRANSACTIONS: u64 = 2000;

pub async fn open(
    db: &MySql,
    start: &Checkpoint,
    tables: &[(TableId, Table)],
) -> Result<(Box<dyn Changes>, Acknowledge)> {
    let role = db.role;
    let start: Bookmark =
        (start.bookmark.as_ref().and_then(|text| text.parse().ok())).ok_or_else(|| {
            Error::failed(format!("the place in the {role}'s binary log is not known"))
        })?;
    let mut session = db.session().await?;
    let executed = executed(&mut session).await?;
    if !executed.includes(&start.passed) {
        return Err(Error::failed(format!(
            "the {role} lacks transactions that were already applied, as after a restore or a \
             failover to a replica that was behind: it has {executed}, and applied were {}",
            start.passed
        )));
    }
    let tables = follow(db, &mut session, tables).await?;
    let journal = db.bookmarks.follow(&start);
    let decoder = Decoder::new(&start, tables, journal.clone());
    let dump = Dump::start(db.session().await?, decoder.passed()).await;
    let (dump, first) = dump.map_err(|error| interruption(&error, role))?;

    let (sender, blocks) = mpsc::channel(2);
    let horizon = Horizon::look(&mut session).await?;
    let marks = db.marks.subscribe();
    let mut reader = Reader { decoder, session, horizon, marks, unsent_bytes: 0, blocks: sender };
    let mut tasks = JoinSet::new();
    tasks.spawn(cascade::prune(db.clone()));
    tasks.spawn(async move {
        let Err(error) = reader.run(dump, first).await;
        let _ = reader.blocks.send(Err(error)).await;
    });
    let acknowledge = move |position: Position| lock(&journal).forget_before(position);
    Ok((Box::new(Stream { blocks, is_behind: false, _tasks: tasks }), Arc::new(acknowledge)))
}

async fn follow(db: &MySql, session: &mut Session, tables: &[(TableId, Table)]) -> Result<Tables> {
    let (mut followed, repeating) = (Vec::new(), cascade::logged_cycles(session).await?);
    for (id, table) in tables.iter().filter(|(_, table)| table.streamed) {
        let columns = columns(session, details(table)).await?;
        followed.push(Followed::new(*id, table, columns, repeating.contains(&table.name.name)));
    }
    let naming = Naming::of(db, session).await?;
    Ok(Tables::new(naming, followed, Cascades::new(db.helpers.clone())))
}

fn interruption(error: &segue_mysqlclient::Error, role: Role) -> Error {
    if error.code() == Some(CANNOT_SEND) {
        return Error::failed(format!(
            "the {role} no longer has the binary log that is needed: {error}"
        ));
    }
    classify(error, role)
}

struct Stream {
    blocks: mpsc::Receiver<Result<(Block, bool)>>,
    is_behind: bool,
    _tasks: JoinSet<()>,
}

#[async_trait]
impl Changes for Stream {
    async fn next(&mut self) -> Result<Block> {
        let (block, is_behind) = self.blocks.recv().await.ok_or_else(ended)??;
        self.is_behind = is_behind;
        Ok(block)
    }

    fn is_behind(&self) -> bool {
        self.is_behind
    }
}

fn ended() -> Error {
    Error::failed("the change stream ended")
}

struct Reader {
    decoder: Decoder,
    session: Session,
    horizon: Horizon,
    marks: watch::Receiver<()>,
    unsent_bytes: usize,
    blocks: mpsc::Sender<Result<(Block, bool)>>,
}

impl Reader {
    async fn run(&mut self, mut dump: Dump, mut event: Bytes) -> Result<std::convert::Infallible> {
        let role = self.session.role();
        // What the server cannot go on with, the next connection may get, or else says why not.
        let interrupted = |error: segue_mysqlclient::Error| match error.code() {
            Some(CANNOT_SEND) => Error::transient(format!("{role}: {error}")),
            _ => classify(&error, role),
        };
        let mut parser = EventParser::default();
        loop {
            match parser.parse(&event).map_err(damaged)? {
                Event::Compressed(payload) => {
                    let mut payload = Payload::new(payload).map_err(damaged)?;
                    while let Some(event) = payload.next_event().map_err(damaged)? {
                        let parsed = EventParser::default().parse(event).map_err(damaged)?;
                        self.feed(parsed, event.len()).await?;
                    }
                }
                parsed => self.feed(parsed, event.len()).await?,
            }
            event = match dump.buffered().map_err(interrupted)? {
                Some(event) => event,
                None => loop {
                    self.send().await?;
                    tokio::select! {
                        event = dump.next() => break event.map_err(interrupted)?,
                        Ok(()) = self.marks.changed() => self.decoder.repeat_position(),
                    }
                },
            };
        }
    }

    async fn feed(&mut self, event: Event<'_>, bytes: usize) -> Result<()> {
        self.unsent_bytes += bytes;
        self.decoder.feed(event).map_err(|error| error.context(self.session.role()))?;
        if self.unsent_bytes.max(self.decoder.row_bytes()) >= BLOCK_BYTES {
            self.send().await?;
        }
        Ok(())
    }

    async fn send(&mut self) -> Result<()> {
        self.unsent_bytes = 0;
        let blocks = self.decoder.take();
        if let Some(place) = self.decoder.announced.take() {
            self.horizon.wait_for(&mut self.session, place).await?;
        }
        let reached = self.decoder.passed().count();
        let is_behind = reached + BEHIND_TRANSACTIONS < self.horizon.position().0;
        for block in blocks {
            self.blocks.send(Ok((block, is_behind))).await.map_err(|_| ended())?;
        }
        Ok(())
    }
}
