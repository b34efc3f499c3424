//! Many statements in one round trip.

use std::{io, mem};

use bytes::BytesMut;
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend::{self, BindError, CopyData};

use super::copy::COPY_MESSAGE_BYTES;
use super::{Connection, State};
use crate::{Error, Outcome, Result};

/// A statement's parameter. The server infers its type, so write casts in the SQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Param<'a> {
    Null,
    Text(&'a str),
    Binary(&'a [u8]),
}

#[derive(Default)]
pub(super) struct Pipeline {
    request: BytesMut,
    items: usize,
    copies: usize,
    /// The first item that could not be encoded; `sync` reports it and sends nothing.
    failure: Option<io::Error>,
}

impl Pipeline {
    pub fn is_empty(&self) -> bool {
        self.items == 0
    }
}

impl Connection {
    /// Adds a statement for the next [`Connection::sync`]. Each SQL text is prepared once.
    pub fn queue(&mut self, sql: &str, params: &[Param]) {
        if let Err(error) = self.encode_statement(sql, params) {
            self.pipeline.failure.get_or_insert(error);
        }
        self.pipeline.items += 1;
    }

    pub fn has_prepared(&self, sql: &str) -> bool {
        self.statements.contains(sql)
    }

    /// Adds a `COPY … FROM STDIN` with all its data.
    pub fn queue_copy_in(&mut self, sql: &str, data: &[u8]) {
        self.queue(sql, &[]);
        self.pipeline.copies += 1;
        for piece in data.chunks(COPY_MESSAGE_BYTES) {
            match CopyData::new(piece) {
                Ok(message) => message.write(&mut self.pipeline.request),
                Err(error) => _ = self.pipeline.failure.get_or_insert(error),
            }
        }
        frontend::copy_done(&mut self.pipeline.request);
    }

    /// Runs what is queued and returns one outcome for each item. The first error skips the rest.
    pub async fn sync(&mut self) -> Result<Vec<Outcome>> {
        let pipeline = mem::take(&mut self.pipeline);
        let result = self.run(pipeline).await;
        self.statements.forget_unconfirmed();
        // A statement is gone, or DDL has changed the type of its result.
        if result.as_ref().is_err_and(|error| matches!(error.code(), Some("26000" | "0A000"))) {
            self.statements.invalidate();
        }
        result
    }

    async fn run(&mut self, mut pipeline: Pipeline) -> Result<Vec<Outcome>> {
        if let Some(error) = pipeline.failure {
            return Err(Error::unsendable(error));
        }
        self.enter(State::Ready)?;
        frontend::sync(&mut pipeline.request);
        self.wire.send(pipeline.request).await?;
        let outcomes = self.outcomes_with_copies(pipeline.copies).await?;
        if outcomes.len() != pipeline.items {
            return Err(Error::malformed("reply to a pipeline"));
        }
        Ok(outcomes)
    }

    fn encode_statement(&mut self, sql: &str, params: &[Param]) -> io::Result<()> {
        if self.pipeline.is_empty() {
            self.statements.make_room(&mut self.pipeline.request)?;
        }
        let name = self.statements.prepare(sql, &mut self.pipeline.request)?;
        encode_execution(name, params, &mut self.pipeline.request)
    }
}

/// Encodes Bind and Execute, asking for results as text.
pub(super) fn encode_execution(name: &str, params: &[Param], out: &mut BytesMut) -> io::Result<()> {
    let formats = params.iter().map(|param| i16::from(matches!(param, Param::Binary(_))));
    let encode_value = |param: &Param, out: &mut BytesMut| {
        match param {
            Param::Null => return Ok(IsNull::Yes),
            Param::Text(text) => out.extend_from_slice(text.as_bytes()),
            Param::Binary(bytes) => out.extend_from_slice(bytes),
        }
        Ok(IsNull::No)
    };
    frontend::bind("", name, formats, params, encode_value, [], out).map_err(
        |error| match error {
            BindError::Conversion(error) => io::Error::other(error),
            BindError::Serialization(error) => error,
        },
    )?;
    frontend::execute("", 0, out)
}
