//! From the server to the client: matches each reply to its request, and translates OIDs.

use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll};

use segue_wire::protocol::backend::{self, Status};
use segue_wire::protocol::frontend::Formats;
use segue_wire::protocol::{HEADER_BYTES, Header};

use super::Session;
use super::exchange::{Planned, Portal, Request, Rows};
use super::requests::Original;
use crate::postgres::End;
use crate::postgres::link::{Prepared, ends_session};
use crate::postgres::pipe::Buffer;
use crate::postgres::types::{Column, is_nested_or_custom};

impl Session {
    /// Tells whether it stopped because the client has yet to take what it was given.
    pub(super) fn relay_replies(&mut self, cx: &mut Context) -> Result<bool, End> {
        while self.has_active_link && !self.client.outbox.is_full() {
            let mut inbox = mem::take(&mut self.links[0].pipe.inbox);
            while !self.client.outbox.is_full() && self.forward_reply(&mut inbox)? {}
            let pipe = &mut self.links[0].pipe;
            pipe.inbox = inbox;
            if self.client.outbox.is_full()
                || pipe.poll_fill(cx).map_err(|_| End::server_lost())?.is_pending()
            {
                break;
            }
        }
        let has_other_links = self.links.len() > usize::from(self.has_active_link);
        if has_other_links && self.exchange.reply_bytes_left == 0 && !self.client.outbox.is_full() {
            self.watch_other_links(cx)?;
        }
        Ok(self.client.outbox.is_full())
    }

    fn watch_other_links(&mut self, cx: &mut Context) -> Result<(), End> {
        for index in (usize::from(self.has_active_link)..self.links.len()).rev() {
            let link = &mut self.links[index];
            if let Poll::Ready(end) = link.poll_unasked(cx) {
                // Any other can be opened again with nothing lost.
                if link.is_home || !link.channels.is_empty() {
                    return Err(end);
                }
                self.links.remove(index);
            }
        }
        self.deliver_notifications();
        Ok(())
    }

    /// Tells whether there was enough to go on with.
    fn forward_reply(&mut self, inbox: &mut Buffer) -> Result<bool, End> {
        if inbox.is_empty() {
            return Ok(false);
        }
        if self.exchange.reply_bytes_left == 0 {
            let Some(header) = Header::peek(inbox.unread())? else { return Ok(false) };
            let streams = match header.tag {
                backend::DATA_ROW => !self.translates_rows(),
                tag => matches!(tag, backend::COPY_DATA | backend::FUNCTION_RESULT),
            };
            if !streams {
                let Some(message) = inbox.unread().get(..header.message_bytes()) else {
                    return Ok(false);
                };
                if self.reply(header.tag, message)? == Original::Forward {
                    self.client.outbox.end().extend_from_slice(message);
                }
                inbox.consume(header.message_bytes());
                return Ok(true);
            }
            self.exchange.reply_bytes_left = header.message_bytes();
        }
        inbox.pass(&mut self.exchange.reply_bytes_left, Some(&mut self.client.outbox));
        Ok(true)
    }

    fn reply(&mut self, tag: u8, message: &[u8]) -> Result<Original, End> {
        let body = &message[HEADER_BYTES..];
        match tag {
            backend::PARSE_COMPLETE | backend::BIND_COMPLETE | backend::CLOSE_COMPLETE => {
                if let Some(
                    Request::Parse { hidden: true, .. } | Request::Close { hidden: true, .. },
                ) = self.exchange.answered()
                {
                    return Ok(Original::Drop);
                }
            }
            backend::NO_DATA => self.described(None),
            backend::PARAMETER_DESCRIPTION => return self.parameter_description(body),
            backend::ROW_DESCRIPTION => return self.row_description(message),
            backend::DATA_ROW => return self.row(body),
            backend::COMMAND_COMPLETE | backend::EMPTY_QUERY | backend::PORTAL_SUSPENDED => {
                self.carry_out_plan(body);
                self.exchange.rows = None;
                if matches!(self.exchange.requests.front(), Some(Request::Execute(_))) {
                    self.exchange.answered();
                }
            }
            backend::COPY_IN => self.exchange.is_copying_in = true,
            backend::ERROR => return self.error(message),
            backend::PARAMETER_STATUS => {
                let (name, value) = self.links[0].note_parameter(body)?;
                // It may have been set by a routine.
                self.watch.note_reported();
                return self.report(name, value).map(|()| Original::Drop);
            }
            backend::READY => {
                let status = Status::decode(body)?;
                self.links[0].status = status;
                self.exchange.answered();
                if status == Status::Idle
                    && self.exchange.requests.is_empty()
                    && !self.exchange.within_batch
                {
                    self.close_transaction();
                }
            }
            _ => {}
        }
        Ok(Original::Forward)
    }

    fn error(&mut self, message: &[u8]) -> Result<Original, End> {
        let body = &message[HEADER_BYTES..];
        if ends_session(body) {
            self.client.outbox.end().extend_from_slice(message);
            return Err(End::Quiet);
        }
        if backend::error_field(body, b'C') == segue_core::FENCED.as_bytes() {
            self.pass.board.freshness.doubt();
        }
        let exchange = &mut self.exchange;
        exchange.is_copying_in = false;
        let (original, skips) = match exchange.requests.front() {
            Some(Request::Refused { complaint, is_simple }) => {
                complaint.encode("ERROR", self.client.outbox.end());
                (Original::Drop, !is_simple)
            }
            Some(Request::Simple { .. } | Request::Sync) | None => (Original::Forward, false),
            Some(_) => (Original::Forward, true),
        };
        if skips {
            let sync = exchange.requests.iter().position(|it| matches!(it, Request::Sync));
            (exchange.is_skipping, exchange.rows) = (sync.is_none(), None);
            exchange.within_batch |= exchange.is_skipping;
            let skipped = exchange.requests.drain(..sync.unwrap_or(exchange.requests.len()));
            for (index, request) in Vec::from_iter(skipped).into_iter().enumerate().rev() {
                self.undo(request, index == 0);
            }
        }
        Ok(original)
    }

    /// Follows `PREPARE`, `DEALLOCATE` and `DISCARD ALL`, which no rollback undoes.
    fn carry_out_plan(&mut self, command: &[u8]) {
        if self.exchange.planned.is_empty()
            || !matches!(
                command,
                b"PREPARE\0" | b"DEALLOCATE\0" | b"DEALLOCATE ALL\0" | b"DISCARD ALL\0"
            )
        {
            return;
        }
        let (statements, prepared) = (&mut self.portable.statements, &mut self.links[0].prepared);
        match self.exchange.planned.pop_front() {
            Some(Planned::Prepare(statement)) => {
                prepared.insert(statement.name.clone(), Prepared::Statement(statement.id));
                statements.insert(statement.name.clone(), statement);
            }
            Some(Planned::Deallocate(name)) => {
                prepared.remove(&name);
                statements.remove(&name);
            }
            Some(Planned::DeallocateAll) | None => {
                prepared.retain(|name, _| name.is_empty());
                statements.retain(|name, _| name.is_empty());
            }
        }
    }

    fn parameter_description(&mut self, body: &[u8]) -> Result<Original, End> {
        let map = self.links[0].catalog.types();
        let mut types = backend::decode_parameter_types(body)?;
        for oid in &mut types {
            self.doubts_types |= !map.knows(*oid);
            *oid = map.to_client(*oid);
        }
        backend::parameter_types(self.client.outbox.end(), &types);
        if let Some(Request::Describe(Some(statement))) = self.exchange.requests.front() {
            statement.describe_parameters(types);
        }
        Ok(Original::Drop)
    }

    fn row_description(&mut self, message: &[u8]) -> Result<Original, End> {
        let body = &message[HEADER_BYTES..];
        let looks_up_types = match self.exchange.requests.front() {
            Some(Request::Simple { looks_up_types }) => *looks_up_types,
            Some(Request::Describe(Some(statement))) => statement.effects.looks_up_types,
            _ => false,
        };
        let mut may_hold_oids = looks_up_types;
        backend::each_field(body, |field| may_hold_oids |= is_nested_or_custom(field.type_oid))?;
        if !may_hold_oids {
            self.described(None);
            return Ok(Original::Forward);
        }

        let (map, out) = (self.links[0].catalog.types(), self.client.outbox.end());
        let body_start = out.len() + HEADER_BYTES;
        out.extend_from_slice(message);
        let (mut columns, mut formats) = (Vec::new(), Vec::new());
        backend::each_field(body, |field| {
            self.doubts_types |= !map.knows(field.type_oid);
            let oid = map.to_client(field.type_oid).to_be_bytes();
            out[body_start + field.type_offset..][..4].copy_from_slice(&oid);
            columns.push(map.column(field, looks_up_types));
            formats.push(field.format);
        })?;
        if matches!(self.exchange.requests.front(), Some(Request::Describe(_))) {
            self.described(Some(columns.into()));
        } else if map.translates() {
            self.exchange.rows = Rows::to_translate(columns.into(), Arc::new(Formats(formats)));
        }
        Ok(Original::Drop)
    }

    fn described(&mut self, columns: Option<Arc<[Column]>>) {
        if let Some(Request::Describe(statement)) = self.exchange.requests.front() {
            statement.iter().for_each(|statement| statement.describe_columns(columns.clone()));
            self.exchange.answered();
        }
    }

    fn translates_rows(&mut self) -> bool {
        if let Some(Request::Execute(Some(Portal { statement, formats }))) =
            self.exchange.requests.front_mut()
            && let Some(formats) = formats.take()
        {
            self.exchange.rows = statement.columns().and_then(|it| Rows::to_translate(it, formats));
        }
        self.exchange.rows.is_some()
    }

    fn row(&mut self, body: &[u8]) -> Result<Original, End> {
        let Some(rows) = &self.exchange.rows else { return Ok(Original::Forward) };
        let mut values = backend::decode_row(body)?;
        for (index, (value, &column)) in values.iter_mut().zip(rows.columns.iter()).enumerate() {
            if let Some(value) = value {
                self.links[0].catalog.types().value_to_client(
                    column,
                    rows.formats.is_binary(index),
                    value,
                );
            }
        }
        backend::row(self.client.outbox.end(), &values);
        Ok(Original::Drop)
    }
}
