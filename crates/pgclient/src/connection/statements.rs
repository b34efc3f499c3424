//! Remembers which statements the server has prepared.

use std::collections::{HashMap, VecDeque};
use std::{io, sync::Arc};

use bytes::BytesMut;
use postgres_protocol::message::frontend;

const CAPACITY: usize = 4_000;

#[derive(Default)]
pub(super) struct Statements {
    names: HashMap<Arc<str>, String>,
    /// Each Parse not answered yet, in order; `None` is the unnamed statement.
    unconfirmed: VecDeque<Option<Arc<str>>>,
    next_id: u64,
    stale: bool,
}

impl Statements {
    pub fn contains(&self, sql: &str) -> bool {
        self.names.contains_key(sql)
    }

    /// The name to bind, after encoding a Parse if the statement needs one.
    pub fn prepare(&mut self, sql: &str, request: &mut BytesMut) -> io::Result<&str> {
        if !self.names.contains_key(sql) {
            if self.names.len() >= CAPACITY {
                frontend::parse("", sql, [], request)?;
                self.unconfirmed.push_back(None);
                return Ok("");
            }
            let name = format!("segue_{}", self.next_id);
            self.next_id += 1;
            frontend::parse(&name, sql, [], request)?;
            let sql = Arc::<str>::from(sql);
            self.unconfirmed.push_back(Some(sql.clone()));
            self.names.insert(sql, name);
        }
        Ok(&self.names[sql])
    }

    /// Empties a full or stale cache. Must open a pipeline, where no error can skip the Close.
    pub fn make_room(&mut self, request: &mut BytesMut) -> io::Result<()> {
        if self.stale || self.names.len() >= CAPACITY {
            self.stale = false;
            self.names.drain().try_for_each(|(_, name)| frontend::close(b'S', &name, request))?;
        }
        Ok(())
    }

    pub fn invalidate(&mut self) {
        self.stale = true;
    }

    pub fn confirm_parse(&mut self) {
        self.unconfirmed.pop_front();
    }

    /// Drops the statements whose Parse failed, was skipped or was never sent.
    pub fn forget_unconfirmed(&mut self) {
        for sql in self.unconfirmed.drain(..).flatten() {
            self.names.remove(&sql);
        }
    }
}
