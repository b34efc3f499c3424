//! Statements that are sent at once, and the reading of results.

use std::mem;

use bytes::BytesMut;
use postgres_protocol::message::frontend;

use super::pipeline::encode_execution;
use super::{Connection, Param, State};
use crate::row::affected_rows;
use crate::{Error, Outcome, Result, Row};

impl Connection {
    /// Runs statements separated by semicolons, and returns one outcome for each.
    pub async fn batch(&mut self, sql: &str) -> Result<Vec<Outcome>> {
        self.send_simple(sql).await?;
        self.outcomes().await
    }

    /// Runs one statement in one round trip, leaving nothing prepared.
    pub async fn query(&mut self, sql: &str, params: &[&str]) -> Result<Vec<Row>> {
        let params: Vec<_> = params.iter().copied().map(Param::Text).collect();
        let mut request = BytesMut::new();
        frontend::parse("", sql, [], &mut request).map_err(Error::unsendable)?;
        encode_execution("", &params, &mut request).map_err(Error::unsendable)?;
        frontend::sync(&mut request);
        self.enter(State::Ready)?;
        self.wire.send(request).await?;
        Ok(self.outcomes().await?.pop().unwrap_or_default().rows)
    }

    /// Like [`Connection::query`], but anything other than one row is an error.
    pub async fn query_one(&mut self, sql: &str, params: &[&str]) -> Result<Row> {
        match <[Row; 1]>::try_from(self.query(sql, params).await?) {
            Ok([row]) => Ok(row),
            Err(rows) => Err(Error::Protocol(format!("expected one row, got {}", rows.len()))),
        }
    }

    pub(super) async fn send_simple(&mut self, sql: &str) -> Result<()> {
        let mut request = BytesMut::new();
        frontend::query(sql, &mut request).map_err(Error::unsendable)?;
        self.enter(State::Ready)?;
        self.wire.send(request).await
    }

    pub(super) async fn outcomes(&mut self) -> Result<Vec<Outcome>> {
        self.outcomes_with_copies(0).await
    }

    /// `copies` is how many COPY FROM STDIN have had their data sent; one more would hang.
    pub(super) async fn outcomes_with_copies(&mut self, mut copies: usize) -> Result<Vec<Outcome>> {
        let (mut outcomes, mut rows) = (Vec::new(), Vec::new());
        while let Some(frame) = self.reply().await? {
            let body = self.wire.inbox.body(&frame);
            match frame.tag {
                b'D' => rows.push(Row::decode(body).ok_or_else(|| Error::malformed("row"))?),
                b'C' | b'I' => {
                    if matches!(body, b"DISCARD ALL\0" | b"DEALLOCATE ALL\0") {
                        self.statements.invalidate();
                    }
                    let affected = affected_rows(body);
                    outcomes.push(Outcome { rows: mem::take(&mut rows), affected });
                }
                b'1' => self.statements.confirm_parse(),
                b'G' if copies > 0 => copies -= 1,
                // BindComplete, CloseComplete and RowDescription.
                b'2' | b'3' | b'T' => {}
                tag => return Err(Error::unexpected(tag)),
            }
        }
        Ok(outcomes)
    }
}
