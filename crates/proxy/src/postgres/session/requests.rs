//! From the client to the server: framing, transaction boundaries and refusals.

use std::mem;
use std::ops::ControlFlow::{self, Break, Continue};

use segue_wire::Malformed;
use segue_wire::protocol::frontend::{self, Parse};
use segue_wire::protocol::{HEADER_BYTES, Header, MAX_BODY_BYTES};

use super::exchange::Request;
use super::{Pause, Session, Step};
use crate::postgres::pipe::Buffer;
use crate::postgres::script::{OWN_NAME, Script};
use crate::postgres::{Complaint, End, code};
use crate::traffic::Parts;

/// SQL must be read whole. Parameters, rows and COPY data are not.
const MAX_SQL_BYTES: usize = 128 << 20;
/// The server's own limit for messages that hold only names.
pub const MAX_SHORT_BYTES: usize = 10_000;
/// A syntax error, so it fails in any state and touches nothing.
const REFUSED: &[u8] = b"refused by the proxy";

/// Why a request is not forwarded now.
pub enum Halt {
    Pause(Pause),
    Refuse(Complaint),
    End(End),
}

impl From<Malformed> for Halt {
    fn from(malformed: Malformed) -> Self {
        Self::End(malformed.into())
    }
}

impl From<Complaint> for Halt {
    fn from(complaint: Complaint) -> Self {
        Self::Refuse(complaint)
    }
}

/// What becomes of the client's own bytes.
#[derive(PartialEq, Eq)]
pub enum Original {
    Forward,
    Drop,
}

pub const NEEDS_BYTES: Halt = Halt::Pause(Pause::NeedsBytes);
const WAITS: Halt = Halt::Pause(Pause::Waits);

impl Session {
    pub(super) fn forward_requests(&mut self) -> Result<Pause, End> {
        let mut inbox = mem::take(&mut self.client.inbox);
        let pause = loop {
            if let Break(pause) = self.forward_some(&mut inbox)? {
                break pause;
            }
        };
        self.client.inbox = inbox;
        Ok(pause)
    }

    fn forward_some(&mut self, inbox: &mut Buffer) -> Result<ControlFlow<Pause>, End> {
        if self.links.first().is_some_and(|link| link.pipe.outbox.is_full()) {
            return Ok(Break(Pause::Waits));
        }
        if inbox.is_empty() {
            return Ok(Break(Pause::NeedsBytes));
        }
        if self.exchange.request_bytes_left == 0 {
            let Some(header) = Header::peek(inbox.unread())? else {
                return Ok(Break(Pause::NeedsBytes));
            };
            check_length(header)?;
            let arrived = header.body(inbox.unread()).unwrap_or(&inbox.unread()[HEADER_BYTES..]);
            let original = match self.request(header, arrived) {
                Ok(original) => original,
                Err(Halt::Pause(pause)) => return Ok(Break(pause)),
                Err(Halt::Refuse(complaint)) => self.refuse(header.tag, complaint),
                Err(Halt::End(end)) => return Err(end),
            };
            self.exchange.request_bytes_left = header.message_bytes();
            self.exchange.drops_request = original == Original::Drop;
        }
        let link = self.links.first_mut().filter(|_| !self.exchange.drops_request);
        inbox.pass(&mut self.exchange.request_bytes_left, link.map(|link| &mut link.pipe.outbox));
        Ok(Continue(()))
    }

    /// Changes nothing that matters if it halts, since it is then called again.
    fn request(&mut self, header: Header, arrived: &[u8]) -> Result<Original, Halt> {
        let exchange = &mut self.exchange;
        if exchange.is_copying_in {
            return self.copy_in(header, arrived);
        }
        if exchange.awaits_answers && !exchange.requests.is_empty() || exchange.is_crowded() {
            return Err(WAITS);
        }
        exchange.awaits_answers = false;
        exchange.planned.clear();
        let is_whole = arrived.len() == header.body_bytes;
        match header.tag {
            frontend::TERMINATE => return Err(Halt::End(End::Quiet)),
            // What is left of a COPY that failed, which the server would ignore too.
            frontend::COPY_DATA | frontend::COPY_DONE | frontend::COPY_FAIL => {
                return Ok(Original::Drop);
            }
            frontend::FLUSH if exchange.within_batch => return Ok(Original::Forward),
            frontend::FLUSH => return Ok(Original::Drop),
            tag if exchange.is_skipping && tag != frontend::SYNC => return Ok(Original::Drop),
            frontend::BIND | frontend::FUNCTION_CALL => {}
            _ if !is_whole => return Err(NEEDS_BYTES),
            _ => {}
        }
        if !exchange.within_batch {
            self.start_batch(header.tag, arrived)?;
        }
        if let Some(complaint) =
            self.exchange.refusal.take().filter(|_| header.tag != frontend::SYNC)
        {
            return Err(complaint.into());
        }

        let original = match header.tag {
            frontend::QUERY => self.query(arrived)?,
            frontend::PARSE => self.parse(arrived)?,
            frontend::BIND => self.bind(arrived, is_whole)?,
            frontend::DESCRIBE => self.describe(arrived)?,
            frontend::EXECUTE => self.execute(arrived)?,
            frontend::CLOSE => self.close(arrived)?,
            frontend::FUNCTION_CALL => {
                self.place_function_call()?;
                self.send(Request::Simple { looks_up_types: false })
            }
            _ => {
                self.exchange.is_skipping = false;
                self.send(Request::Sync)
            }
        };
        self.exchange.within_batch = !ends_batch(header.tag);
        Ok(original)
    }

    /// Whether a server acts on a Sync during COPY depends on how far it had read when it failed.
    /// So it gets none, and the count of answers stays certain.
    fn copy_in(&mut self, header: Header, arrived: &[u8]) -> Result<Original, Halt> {
        match header.tag {
            frontend::COPY_DATA => Ok(Original::Forward),
            frontend::COPY_FAIL if arrived.len() < header.body_bytes => Err(NEEDS_BYTES),
            frontend::COPY_DONE | frontend::COPY_FAIL => {
                (self.exchange.is_copying_in, self.exchange.awaits_answers) = (false, true);
                Ok(self.send_with_flush(header.tag, arrived))
            }
            frontend::SYNC | frontend::FLUSH => Ok(Original::Drop),
            frontend::TERMINATE => Err(Halt::End(End::Quiet)),
            _ => Err(Halt::End(End::fatal(
                code::PROTOCOL_VIOLATION,
                "unexpected message during COPY",
            ))),
        }
    }

    fn start_batch(&mut self, tag: u8, arrived: &[u8]) -> Result<(), Halt> {
        let has_scopes = self.pass.layout.has_scopes();
        self.transaction.batch_opening = Script::default();
        if self.transaction.is_open {
            // Only the answers tell whether a pipelined batch starts a new transaction.
            let must_know = has_scopes || self.is_wanted || !self.pass.is_calm();
            return if must_know && !self.exchange.requests.is_empty() {
                Err(WAITS)
            } else {
                Ok(())
            };
        }
        let parts = if has_scopes { Parts::NONE } else { Parts::REST };
        let may_stay = self.has_active_link
            && (self.is_tidy && self.pass.try_begin(parts) || self.recalls_id(tag, arrived));
        if !may_stay {
            return Err(Halt::Pause(Pause::For(Step::Begin(parts))));
        }
        self.open_transaction();
        Ok(())
    }

    pub(super) fn send(&mut self, request: Request) -> Original {
        self.exchange.requests.push_back(request);
        Original::Forward
    }

    /// For a request whose answer is awaited, which the server would keep until the next Sync.
    pub(super) fn send_with_flush(&mut self, tag: u8, body: &[u8]) -> Original {
        let out = self.links[0].pipe.outbox.end();
        segue_wire::protocol::write(out, tag, |out| out.extend_from_slice(body));
        frontend::signal(out, frontend::FLUSH);
        Original::Drop
    }

    /// Takes `step` now if the server owes nothing, or else waits until it does not.
    pub(super) fn after_answers(&mut self, step: Step) -> Halt {
        if self.exchange.requests.is_empty() {
            return Halt::Pause(Pause::For(step));
        }
        frontend::signal(self.links[0].pipe.outbox.end(), frontend::FLUSH);
        self.exchange.awaits_answers = true;
        WAITS
    }

    fn refuse(&mut self, tag: u8, complaint: Complaint) -> Original {
        let (is_simple, out) = (ends_batch(tag), self.links[0].pipe.outbox.end());
        if is_simple {
            frontend::query(out, REFUSED);
            self.forget_unnamed_statement();
        } else {
            Parse { name: OWN_NAME, sql: REFUSED, types: Vec::new() }.encode(out);
        }
        self.send(Request::Refused { complaint: Box::new(complaint), is_simple });
        (self.exchange.within_batch, self.exchange.awaits_answers) = (!is_simple, true);
        Original::Drop
    }

    /// As a server does at every simple query.
    pub(super) fn forget_unnamed_statement(&mut self) {
        if !self.portable.statements.is_empty() {
            self.portable.statements.remove(&b""[..]);
            self.links[0].prepared.remove(&b""[..]);
        }
    }
}

fn ends_batch(tag: u8) -> bool {
    matches!(tag, frontend::SYNC | frontend::QUERY | frontend::FUNCTION_CALL)
}

fn check_length(header: Header) -> Result<(), End> {
    let limit = match header.tag {
        frontend::QUERY | frontend::PARSE => MAX_SQL_BYTES,
        frontend::BIND | frontend::COPY_DATA | frontend::FUNCTION_CALL => MAX_BODY_BYTES,
        frontend::CLOSE | frontend::DESCRIBE | frontend::EXECUTE | frontend::COPY_FAIL => {
            MAX_SHORT_BYTES
        }
        frontend::SYNC | frontend::FLUSH | frontend::COPY_DONE | frontend::TERMINATE => 0,
        tag => {
            return Err(End::fatal(
                code::PROTOCOL_VIOLATION,
                format!("invalid frontend message type {tag}"),
            ));
        }
    };
    if header.body_bytes <= limit {
        return Ok(());
    }
    let message =
        format!("a message of {} bytes is over the proxy's limit of {limit}", header.body_bytes);
    Err(End::fatal(code::LIMIT_EXCEEDED, message))
}
