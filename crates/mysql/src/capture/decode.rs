//! Groups the log's events into transactions, and gives each its position.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use segue_core::{Block, Boundary, Error, Position, Result};
use segue_wire::Malformed;
use segue_wire::binlog::{Event, GtidSet, Opening, Statement};

use super::journal::{Bookmark, Journal, lock};
use super::output::{Changes, Output};
use super::position::{Place, file_number};
use super::tables::Tables;

pub struct Decoder {
    pub tables: Tables,
    out: Output,
    journal: Arc<Mutex<Journal>>,
    /// What earlier streams delivered.
    delivered: GtidSet,
    start: Position,
    passed: GtidSet,
    position: Position,
    file: u64,
    open: Option<Opening>,
    xa_id: Vec<u8>,
    undecided: HashMap<Vec<u8>, (Position, Changes)>,
    /// Set by an incident outside any transaction, which the next one reports.
    had_incident: bool,
    /// The last transaction that has put out events.
    pub announced: Option<Place>,
}

pub fn damaged(_: Malformed) -> Error {
    Error::failed("the binary log holds an event that is damaged")
}

impl Decoder {
    pub fn new(start: &Bookmark, tables: Tables, journal: Arc<Mutex<Journal>>) -> Self {
        let passed = start.before_undecided.as_ref().unwrap_or(&start.passed).clone();
        Self {
            tables,
            out: Output::default(),
            journal,
            delivered: start.passed.clone(),
            start: Position(start.passed.count()),
            position: Position(passed.count()),
            passed,
            file: 0,
            open: None,
            xa_id: Vec::new(),
            undecided: HashMap::default(),
            had_incident: false,
            announced: None,
        }
    }

    pub fn passed(&self) -> &GtidSet {
        &self.passed
    }

    pub fn row_bytes(&self) -> usize {
        self.out.row_bytes()
    }

    pub fn take(&mut self) -> impl Iterator<Item = Block> + use<> {
        self.note_announced();
        self.tables.shrink();
        self.out.take()
    }

    /// Puts out a boundary, unless the open transaction or one yet to be read again will.
    pub fn repeat_position(&mut self) {
        if self.open.is_none() {
            self.reach(None);
        }
    }

    fn reach(&mut self, committed_at_micros: Option<i64>) {
        if self.position >= self.start {
            self.out.boundary(Boundary { position: self.position, committed_at_micros });
        }
    }

    fn note_announced(&mut self) {
        if let Some(open) = self.open.as_ref().filter(|_| self.out.has_announced()) {
            let (position, file, offset) = (self.position, self.file, open.offset.into());
            self.announced = Some(Place { position, file, offset });
        }
    }

    pub fn feed(&mut self, event: Event<'_>) -> Result<()> {
        let unexpected = |what: &str| Err(Error::failed(format!("the binary log holds {what}")));
        match event {
            Event::Annotation => {}
            Event::Rotate { file } => self.file = file_number(&String::from_utf8_lossy(file)),
            Event::Executed(executed) if self.passed.includes(&executed) => {}
            Event::Executed(_) => {
                return unexpected("a gap: gtid_purged was set, or a file is lost");
            }
            Event::Anonymous => {
                return unexpected("a transaction without a GTID: gtid_mode was off");
            }
            Event::Unknown { code } => {
                return unexpected(&format!("an event of unknown type {code}"));
            }
            Event::Open(opening) if self.passed.contains(&opening.gtid) => {
                return unexpected("GTIDs out of order, which gtid_strict_mode=ON prevents");
            }
            Event::Open(_) if self.open.is_some() => {
                return unexpected("an unfinished transaction");
            }
            Event::Open(opening) => self.begin(opening),
            Event::Incident if self.open.is_none() => self.had_incident = true,
            // MariaDB stands a comment in for an event that it does not send.
            Event::Query { sql, .. } if self.open.is_none() && sql.starts_with(b"#") => {}
            Event::Compressed(_) => return unexpected("a transaction that is compressed twice"),
            _ if self.open.is_none() => return unexpected("a change outside any transaction"),
            Event::Incident => {
                self.report_incident();
                self.end_statement();
            }
            Event::TableMap(map) => self.tables.map(&map).map_err(damaged)?,
            Event::Rows(rows) => self.tables.rows(&rows, &mut self.out).map_err(damaged)?,
            Event::Query { database, sql } => {
                self.statement(Statement::parse(&sql), database, &sql)
            }
            Event::Load { database, sql } => self.statement(Statement::Write, database, sql),
            Event::Commit | Event::XaPrepare { commits: true } => self.end(),
            Event::XaPrepare { commits: false } => self.prepare(),
        }
        self.out.weigh();
        Ok(())
    }

    fn begin(&mut self, opening: Opening) {
        self.out.begin(self.position, self.delivered.contains(&opening.gtid));
        if std::mem::take(&mut self.had_incident) {
            self.report_incident();
        }
        if opening.is_xa {
            self.out.begin_xa();
        }
        self.open = Some(opening);
    }

    fn report_incident(&mut self) {
        self.tables.doubt_all(&mut self.out, "the server reports that it failed to log a change");
    }

    fn statement(&mut self, statement: Statement, database: &[u8], sql: &[u8]) {
        let (tables, out) = (&self.tables, &mut self.out);
        match statement {
            Statement::Begin | Statement::XaStart => {
                if statement == Statement::XaStart {
                    out.begin_xa();
                }
                self.open.iter_mut().for_each(|open| open.has_begun = true);
            }
            Statement::Commit => self.end(),
            Statement::Rollback => {
                out.undo("was changed by a transaction that is logged although it rolled back");
                self.end();
            }
            Statement::Savepoint(name) => out.savepoint(name),
            Statement::RollbackTo(name) => out.roll_back_to(&name),
            Statement::XaEnd(id) => self.xa_id = id,
            Statement::XaCommit(id) => self.decide(&id, true),
            Statement::XaRollback(id) => self.decide(&id, false),
            Statement::Truncate(name) => tables.truncate(&name, database, out),
            Statement::Redefine(names) => {
                names.iter().for_each(|name| tables.redefine(name, database, out));
            }
            Statement::DropDatabase(name) if tables.naming.is_ours(name.as_bytes()) => {
                tables.doubt_all(out, "its database was dropped");
            }
            Statement::Write if tables.naming.is_ours(database) || tables.naming.is_in(sql) => {
                tables.doubt_all(out, "a session's binlog_format is not ROW");
            }
            Statement::DropDatabase(_) | Statement::Write | Statement::Harmless => {}
        }
        self.end_statement();
    }

    fn end_statement(&mut self) {
        if self.open.as_ref().is_some_and(|open| !open.has_begun) {
            self.end();
        }
    }

    fn prepare(&mut self) {
        let changes = self.out.prepare();
        // One that changes other tables counts too: its commit does not say that it is harmless.
        lock(&self.journal).prepare(self.passed.clone());
        self.undecided.insert(std::mem::take(&mut self.xa_id), (self.position, changes));
        self.end();
    }

    fn decide(&mut self, id: &[u8], commits: bool) {
        if let Some((prepared_at, changes)) = self.undecided.remove(id) {
            lock(&self.journal).decide(prepared_at, self.position);
            self.out.decide(changes, commits);
        } else if commits {
            let reason = "an XA transaction commits that was prepared before the stream began";
            self.tables.doubt_all(&mut self.out, reason);
        }
        self.end();
    }

    fn end(&mut self) {
        self.tables.end_transaction(&mut self.out);
        self.out.commit();
        self.note_announced();
        let Some(Opening { gtid, committed_at_micros, .. }) = self.open.take() else { return };
        self.passed.add(&gtid, 1);
        self.position = Position(self.passed.count());
        lock(&self.journal).pass(gtid, self.position);
        self.reach(Some(committed_at_micros));
    }
}
