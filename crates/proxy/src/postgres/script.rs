//! Statements that the proxy runs on a client's connection, unseen by the client.
//!
//! They use a statement and a portal of their own: a simple query would destroy the client's
//! unnamed ones.

use std::borrow::Cow;

use segue_wire::protocol::frontend::{self, Bind, Formats, Parse, Target};

use super::Complaint;

pub const OWN_NAME: &[u8] = b"segue proxy";

#[derive(Default)]
pub struct Script {
    pub bytes: Vec<u8>,
    /// How many ReadyForQuery it will be answered with.
    pub groups: usize,
    /// The same for CloseComplete, if nothing fails.
    pub closes: usize,
}

impl Script {
    /// Results come in binary, so every column should be `text`, `name` or `bytea`.
    pub fn query(&mut self, sql: impl AsRef<[u8]>, values: &[&[u8]]) -> &mut Self {
        let values = values.iter().map(|value| Some(Cow::Borrowed(*value))).collect();
        let bind = Bind { values, result_formats: Formats(vec![1]), ..Bind::default() };
        self.bound(sql.as_ref(), Vec::new(), bind)
    }

    pub fn bound(&mut self, sql: &[u8], types: Vec<u32>, bind: Bind) -> &mut Self {
        // One that failed has left its name behind.
        self.close(Target::Statement(OWN_NAME));
        Parse { name: OWN_NAME, sql, types }.encode(&mut self.bytes);
        Bind { portal: OWN_NAME, statement: OWN_NAME, ..bind }.encode(&mut self.bytes);
        frontend::execute(&mut self.bytes, OWN_NAME);
        self.close(Target::Portal(OWN_NAME)).close(Target::Statement(OWN_NAME))
    }

    pub fn simple(&mut self, sql: &[u8]) {
        frontend::query(&mut self.bytes, sql);
        self.groups += 1;
    }

    pub fn close(&mut self, target: Target) -> &mut Self {
        frontend::close(&mut self.bytes, target);
        self.closes += 1;
        self
    }

    /// Ends a group of statements that fail together.
    pub fn sync(&mut self) -> &mut Self {
        frontend::signal(&mut self.bytes, frontend::SYNC);
        self.groups += 1;
        self
    }
}

/// NULL reads as empty.
pub type Row = Vec<Vec<u8>>;

/// The outcome of one group.
pub type Answer = Result<Vec<Row>, Complaint>;

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
