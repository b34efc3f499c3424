//! Reading rows, at leisure or in a shared snapshot.

mod cell;
mod cursor;
mod give_way;
mod instant;
mod seats;
mod split;

use std::collections::VecDeque;

use async_trait::async_trait;
pub use cell::{cell_of, column_value, finish_cell, select_list};
use segue_core::{
    Cursor, Error, PACKED, Part, Position, Reader, Result, Row, RowChunk, Rows, Snapshot,
    Snapshots, Table, TransactionId,
};
pub use split::{read_bound, split};
use tokio::task::JoinSet;

use self::cursor::ByColumn;
pub use self::give_way::give_way;
use self::seats::{Seat, Seats};
use crate::MySql;
use crate::catalog::Class;
use crate::error::Classify;
use crate::script::{KEYS_PER_STATEMENT, Match, Script, batches};
use crate::session::Session;
use crate::sql::{enclosed, qualified};

const CHUNK_BYTES: usize = 256 << 10;
/// The warning with which a function gives NULL for a result beyond `max_allowed_packet`.
const RESULT_TOO_LARGE: &str = "1301";

#[async_trait]
impl Snapshots for MySql {
    fn latest(&self) -> Box<dyn Reader> {
        Box::new(Latest(self.clone()))
    }

    async fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        let (sessions, position) = instant::open(self).await?;
        Ok(Box::new(Instant { db: self.clone(), seats: Seats::new(sessions), position }))
    }
}

struct Latest(MySql);

#[async_trait]
impl Reader for Latest {
    async fn packed_rows(&self, table: &Table, part: &Part) -> Result<Box<dyn Rows>> {
        read(&self.0, Seat::alone(self.0.session().await?), table, part)
    }

    fn cursor<'a>(&'a self, table: &'a Table, field: &'a str) -> Result<Box<dyn Cursor + 'a>> {
        Ok(Box::new(ByColumn::new(&self.0, None, table, field)?))
    }
}

struct Instant {
    db: MySql,
    seats: Seats,
    /// Known only where there is a fence, and so a stream.
    position: Position,
}

#[async_trait]
impl Reader for Instant {
    async fn packed_rows(&self, table: &Table, part: &Part) -> Result<Box<dyn Rows>> {
        read(&self.db, self.seats.take().await?, table, part)
    }

    fn cursor<'a>(&'a self, table: &'a Table, field: &'a str) -> Result<Box<dyn Cursor + 'a>> {
        Ok(Box::new(ByColumn::new(&self.db, Some(&self.seats), table, field)?))
    }
}

impl Snapshot for Instant {
    fn contains(&self, transaction: TransactionId) -> bool {
        transaction < self.position.0
    }

    /// MySQL cannot hand a snapshot to another connection.
    fn name(&self) -> &str {
        ""
    }
}

/// Statements that each start with `head`, and that together cover `part`.
pub fn statements_for(
    session: &Session,
    head: &str,
    table: &Table,
    part: &Part,
    by: &Match<'_>,
) -> Result<VecDeque<Script>> {
    let start = || {
        let mut script = Script::new(session);
        script.begin(head);
        script
    };
    let mut script = start();
    match part {
        Part::Whole => script.push("TRUE"),
        Part::KeyRange { start, end } => {
            script.key_range(table, start.as_deref(), end.as_deref())?
        }
        Part::Keys(keys) => {
            let statement = |keys: &[segue_core::Key]| {
                let mut script = start();
                script.any_key(by, keys.iter().map(|key| Row(key)));
                script
            };
            let batches = batches(keys, KEYS_PER_STATEMENT, script.batch_bytes(), |key| key.len());
            return Ok(batches.map(statement).collect());
        }
        Part::Pages { .. } => return Err(Error::failed("MySQL cannot read a table by pages")),
    };
    Ok([script].into())
}

/// The start of a query, up to a last condition, and the classes of the cells that it yields.
fn select_rows(table: &Table) -> (String, Vec<Class>) {
    let (list, classes) = select_list(table);
    let filter = table.filter.as_deref().map_or("TRUE".to_owned(), enclosed);
    (format!("SELECT {list} FROM {} WHERE {filter} AND ", qualified(&table.name)), classes)
}

fn read(db: &MySql, mut seat: Seat, table: &Table, part: &Part) -> Result<Box<dyn Rows>> {
    let (head, classes) = select_rows(table);
    let queries = statements_for(seat.session(), &head, table, part, &Match::exact(table))?;
    Ok(Reading::start(db, seat, table, queries, classes))
}

struct Reading {
    watch: JoinSet<()>,
    /// Given up with the last row.
    seat: Option<Seat>,
    queries: VecDeque<Script>,
    classes: Vec<Class>,
    is_reading: bool,
}

impl Reading {
    fn start(
        db: &MySql,
        mut seat: Seat,
        table: &Table,
        queries: VecDeque<Script>,
        classes: Vec<Class>,
    ) -> Box<dyn Rows> {
        let watch = give_way(db, seat.session(), &table.name.name);
        Box::new(Self { watch, seat: Some(seat), queries, classes, is_reading: false })
    }
}

#[async_trait]
impl Rows for Reading {
    fn format(&self) -> &'static str {
        PACKED
    }

    async fn next(&mut self) -> Result<Option<RowChunk>> {
        let (mut bytes, mut rows) = (Vec::with_capacity(CHUNK_BYTES), 0);
        while let Some(seat) = self.seat.as_mut().filter(|_| bytes.len() < CHUNK_BYTES / 2) {
            let (session, classes) = (seat.session(), &self.classes);
            let role = session.role();
            if self.is_reading {
                let pack = |cells: &[Option<&[u8]>]| {
                    rows += 1;
                    let cells = classes.iter().zip(cells);
                    cells.for_each(|(class, value)| finish_cell(*class, *value, &mut bytes));
                };
                self.is_reading = session.read_rows(pack).await.classify(role)?;
                if !self.is_reading {
                    require_whole_values(session).await?;
                }
            } else if let Some(query) = self.queries.pop_front() {
                query.send_large_values(session).await?;
                session.start_query(query.text()).await.classify(role)?;
                self.is_reading = true;
            } else {
                self.watch.abort_all();
                seat.unlock().await?;
                self.seat = None;
            }
        }
        Ok((rows > 0).then(|| RowChunk { bytes: bytes.into(), rows }))
    }
}

pub async fn require_whole_values(session: &mut Session) -> Result<()> {
    let (role, warnings) = (session.role(), session.rows("SHOW WARNINGS").await?);
    let Some(warning) = warnings.iter().find(|it| it.text(1) == RESULT_TOO_LARGE) else {
        return Ok(());
    };
    let remedy = format!("raise the {role}'s max_allowed_packet");
    Err(Error::failed(format!("{role}: {}", warning.text(2))).hint(remedy))
}
