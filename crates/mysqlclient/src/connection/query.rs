//! Statements in the text protocol.

use bytes::Bytes;
use segue_wire::Malformed;
use segue_wire::mysql::{
    Done, HEADER_BYTES, MAX_FRAME_BYTES, command, first_frame, get_length, is_eof, split_row,
    status, tag,
};

use super::{Connection, Phase};
use crate::{Column, Error, Outcome, Result, Row};

/// How the answer to one statement starts.
pub(super) enum Head {
    Done(Outcome),
    Rows(Vec<Column>),
    FileWanted,
}

impl Connection {
    /// Runs statements separated by `;`, up to the first that fails.
    pub async fn batch(&mut self, sql: impl AsRef<[u8]>) -> Result<Vec<Outcome>> {
        self.send_query(sql.as_ref()).await?;
        self.remaining_outcomes().await
    }

    /// The rows of the last statement.
    pub async fn query(&mut self, sql: impl AsRef<[u8]>) -> Result<Vec<Row>> {
        Ok(self.batch(sql).await?.pop().unwrap_or_default().rows)
    }

    /// Runs up to the first statement that returns rows; [`Connection::read_rows`] takes those.
    pub async fn start_query(&mut self, sql: impl AsRef<[u8]>) -> Result<Vec<Column>> {
        self.send_query(sql.as_ref()).await?;
        while !self.is_ready() {
            match self.read_head().await? {
                Head::Done(_) => {}
                Head::Rows(columns) => {
                    self.phase = Phase::Rows { columns: columns.len() };
                    return Ok(columns);
                }
                Head::FileWanted => return Err(unwanted_file()),
            }
        }
        Ok(Vec::new())
    }

    /// Waits for rows, and hands over all that have arrived. Returns whether more may follow.
    pub async fn read_rows(&mut self, mut each: impl FnMut(&[Option<&[u8]>])) -> Result<bool> {
        if self.is_ready() {
            return Ok(false);
        }
        let Phase::Rows { columns } = self.phase else {
            return Err(Error::Protocol("no query is returning rows".into()));
        };
        match self.take_rows(columns, &mut each).await {
            Ok(None) => Ok(true),
            Ok(Some(last)) => {
                self.phase = Phase::Busy;
                self.conclude(&last)?;
                self.remaining_outcomes().await.map(|_| false)
            }
            Err(error) => {
                self.phase = Phase::Busy;
                Err(error)
            }
        }
    }

    pub(super) async fn send_query(&mut self, sql: &[u8]) -> Result<()> {
        self.request(&[&[command::QUERY], sql]).await
    }

    pub(super) async fn remaining_outcomes(&mut self) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        while !self.is_ready() {
            outcomes.push(match self.read_head().await? {
                Head::Done(outcome) => outcome,
                Head::Rows(columns) => self.collect_rows(columns).await?,
                Head::FileWanted => return Err(unwanted_file()),
            });
        }
        Ok(outcomes)
    }

    pub(super) async fn read_head(&mut self) -> Result<Head> {
        let packet = self.packets.read().await?;
        let count = match packet.first() {
            Some(&(tag::OK | tag::ERROR)) => return self.conclude(&packet).map(Head::Done),
            Some(&tag::LOCAL_FILE) => return Ok(Head::FileWanted),
            _ => get_length(&mut &packet[..])?,
        };
        let mut columns = Vec::new();
        loop {
            let packet = self.packets.read().await?;
            if packet.first() == Some(&tag::ERROR) {
                return Err(self.fail(&packet));
            } else if columns.len() as u64 == count {
                return if is_eof(&packet) {
                    Ok(Head::Rows(columns))
                } else {
                    Err(Malformed.into())
                };
            }
            columns.push(Column::decode(&packet)?);
        }
    }

    async fn collect_rows(&mut self, columns: Vec<Column>) -> Result<Outcome> {
        let mut rows = Vec::new();
        loop {
            let mut keep = |cells: &[Option<&[u8]>]| rows.push(Row::new(cells));
            if let Some(last) = self.take_rows(columns.len(), &mut keep).await? {
                return Ok(Outcome { columns, rows, ..self.conclude(&last)? });
            }
        }
    }

    /// Returns the packet that ends the rows, when that is the next one.
    async fn take_rows(
        &mut self,
        columns: usize,
        each: &mut impl FnMut(&[Option<&[u8]>]),
    ) -> Result<Option<Bytes>> {
        let first = self.packets.read().await?;
        if ends_rows(&first) {
            return Ok(Some(first));
        }
        let unread = self.packets.unread();
        let (mut row, mut used) = (&first[..], 0);
        let mut cells = Vec::with_capacity(columns);
        loop {
            split_row(row, &mut cells)?;
            if cells.len() != columns {
                return Err(Malformed.into());
            }
            each(&cells);
            match first_frame(&unread[used..]) {
                Some((_, next)) if next.len() < MAX_FRAME_BYTES && !ends_rows(next) => row = next,
                _ => break,
            }
            used += HEADER_BYTES + row.len();
        }
        self.packets.skip(used);
        Ok(None)
    }

    /// Takes in the OK, EOF or ERR packet that ends a statement.
    fn conclude(&mut self, packet: &[u8]) -> Result<Outcome> {
        if packet.first() == Some(&tag::ERROR) {
            return Err(self.fail(packet));
        }
        let Done { affected, status, warnings, info, .. } = Done::decode(packet)?;
        self.status = status;
        self.succeeded += 1;
        if status & status::MORE_RESULTS == 0 {
            self.phase = Phase::Ready;
        }
        let info = String::from_utf8_lossy(info).into_owned();
        Ok(Outcome { affected, warnings, info, ..Outcome::default() })
    }
}

fn ends_rows(packet: &[u8]) -> bool {
    is_eof(packet) || packet.first() == Some(&tag::ERROR)
}

fn unwanted_file() -> Error {
    Error::Protocol("the server asked for a local file, which is never read".into())
}
