//! Where client and server stand in the protocol: what has been asked and not yet answered.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use segue_wire::protocol::frontend::Formats;

use crate::postgres::Complaint;
use crate::postgres::statement::{Name, Statement};
use crate::postgres::types::Column;

/// Far more than a server answers in one buffer, so waiting at this many cannot stall it.
const MAX_REQUESTS: usize = 16_384;
const IDLE_CAPACITY: usize = 16;

#[derive(Default)]
pub struct Exchange {
    pub requests: VecDeque<Request>,
    /// Extended messages have been sent since the last Sync.
    pub within_batch: bool,
    /// After an error, the server ignores all until the next Sync.
    pub is_skipping: bool,
    /// What comes next depends on the answers so far.
    pub awaits_answers: bool,
    pub is_copying_in: bool,
    /// How much of the message in transit is still to come, each way.
    pub request_bytes_left: usize,
    pub reply_bytes_left: usize,
    /// Whether the request in transit is being dropped.
    pub drops_request: bool,
    /// What to answer the next request with, instead of running it.
    pub refusal: Option<Complaint>,
    /// The next request looks up types, and they have just been read.
    pub has_fresh_types: bool,
    /// What the running SQL does to prepared statements, as far as it succeeds.
    pub planned: VecDeque<Planned>,
    /// How to translate the rows that are arriving.
    pub rows: Option<Rows>,
    unnamed_portal: Option<Portal>,
    portals: HashMap<Box<[u8]>, Portal>,
}

/// A `hidden` request is the proxy's own, and the client does not see its answer.
pub enum Request {
    Parse {
        statement: Arc<Statement>,
        replaced: Option<Arc<Statement>>,
        hidden: bool,
    },
    Close {
        removed: Option<Arc<Statement>>,
        hidden: bool,
    },
    Bind,
    Describe(Option<Arc<Statement>>),
    Execute(Option<Portal>),
    Sync,
    /// A query or a function call, which ends with ReadyForQuery even if it fails.
    Simple {
        looks_up_types: bool,
    },
    /// Something that fails was sent instead, so that the transaction fails as it should.
    Refused {
        complaint: Box<Complaint>,
        is_simple: bool,
    },
}

pub enum Planned {
    Prepare(Arc<Statement>),
    Deallocate(Name),
    DeallocateAll,
}

#[derive(Clone)]
pub struct Portal {
    pub statement: Arc<Statement>,
    /// Known only if its rows may need translating.
    pub formats: Option<Arc<Formats>>,
}

pub struct Rows {
    pub columns: Arc<[Column]>,
    pub formats: Arc<Formats>,
}

impl Exchange {
    pub fn is_crowded(&self) -> bool {
        self.requests.len() >= MAX_REQUESTS
    }

    pub fn portal(&self, name: &[u8]) -> Option<&Portal> {
        if name.is_empty() { self.unnamed_portal.as_ref() } else { self.portals.get(name) }
    }

    pub fn set_portal(&mut self, name: &[u8], portal: Option<Portal>) {
        match portal {
            _ if name.is_empty() => self.unnamed_portal = portal,
            Some(portal) => _ = self.portals.insert(name.into(), portal),
            None => _ = self.portals.remove(name),
        }
    }

    pub fn answered(&mut self) -> Option<Request> {
        self.rows = None;
        self.requests.pop_front()
    }

    pub fn end_transaction(&mut self) {
        self.unnamed_portal = None;
        self.portals.clear();
        self.requests.shrink_to(IDLE_CAPACITY);
    }
}

impl Rows {
    /// `None` if the rows can stream through as they are.
    pub fn to_translate(columns: Arc<[Column]>, formats: Arc<Formats>) -> Option<Self> {
        let holds_oids = |(index, column): (usize, &Column)| match column {
            Column::Plain => false,
            Column::Typed(_) => formats.is_binary(index),
            Column::TypeOids => true,
        };
        columns.iter().enumerate().any(holds_oids).then_some(Self { columns, formats })
    }
}
