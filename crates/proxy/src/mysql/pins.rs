//! The state of a session that cannot move.

use std::collections::BTreeSet;

use super::Stop;
use super::link::Link;
use super::state::Portable;
use crate::sql::mysql::Change;

/// Of each kind. Beyond that the proxy stops tracking, and the session cannot move.
const MAX_NAMES: usize = 1_000;
const TEMPORARY_TABLE: &str = "a temporary table";
pub const NAMED_LOCK: &str = "a lock from GET_LOCK";

/// What the session's statements suggest.
#[derive(Default)]
pub struct Pins {
    temporary_tables: BTreeSet<Vec<u8>>,
    locks: BTreeSet<Vec<u8>>,
    /// Those whose names the proxy has not seen.
    unnamed_locks: usize,
    pub locks_tables: bool,
    handlers: BTreeSet<String>,
    /// Prepared from a variable.
    unknown_statements: BTreeSet<String>,
    has_overflowed: bool,
}

impl Pins {
    /// Follows a statement. One that failed may have done a part of its work.
    pub fn note(&mut self, change: &Change, has_succeeded: bool, portable: &mut Portable) {
        match change.clone() {
            Change::Variable(name) => self.has_overflowed |= !add(&mut portable.variables, name),
            Change::TemporaryTable(name) => {
                self.has_overflowed |= !add(&mut self.temporary_tables, name)
            }
            Change::Lock(Some(name)) => self.has_overflowed |= !add(&mut self.locks, name),
            _ if !has_succeeded => {}
            Change::Lock(None) => self.unnamed_locks += 1,
            Change::Unlock(Some(name)) => drop(self.locks.remove(&name)),
            Change::Unlock(None) => self.unnamed_locks = self.unnamed_locks.saturating_sub(1),
            Change::UnlockAll => self.forget_locks(),
            Change::TableLocks(locks) => self.locks_tables = locks,
            Change::Handler(name, true) => drop(self.handlers.insert(name)),
            Change::Handler(name, false) => drop(self.handlers.remove(&name)),
            Change::Role(sql) => portable.role = Some(sql),
            Change::Prepare(name, Some(sql)) => {
                self.unknown_statements.remove(&name);
                portable.statements.insert(name, sql);
            }
            Change::Prepare(name, None) => {
                portable.statements.remove(&name);
                self.unknown_statements.insert(name);
            }
            Change::Deallocate(name) => {
                portable.statements.remove(&name);
                self.unknown_statements.remove(&name);
            }
        }
    }

    pub fn list(&self) -> Vec<&'static str> {
        let kinds = [
            (!self.temporary_tables.is_empty(), TEMPORARY_TABLE),
            (!self.locks.is_empty() || self.unnamed_locks > 0, NAMED_LOCK),
            (self.locks_tables, "LOCK TABLES"),
            (!self.handlers.is_empty(), "an open HANDLER"),
            (!self.unknown_statements.is_empty(), "a statement prepared from a variable"),
            (
                self.has_overflowed,
                "more variables, locks or temporary tables than the proxy tracks",
            ),
        ];
        kinds.into_iter().filter_map(|(is_there, kind)| is_there.then_some(kind)).collect()
    }

    /// Forgets the tables and locks that the server says are gone.
    pub async fn check(&mut self, link: &mut Link) -> Result<(), Stop> {
        for name in self.temporary_tables.clone() {
            let is_there =
                match link.connection.query([b"SHOW CREATE TABLE ", &name[..]].concat()).await {
                    Ok(rows) => rows.iter().any(|row| row.text(1).starts_with("CREATE TEMPORARY")),
                    Err(error) if error.ends_session() => return Err(error.into()),
                    Err(_) => false,
                };
            self.temporary_tables.retain(|other| is_there || *other != name);
        }
        for name in self.locks.clone() {
            let sql = [b"SELECT IS_USED_LOCK(", &name[..], b") = CONNECTION_ID() LIMIT 1"].concat();
            let is_held = link
                .connection
                .query(sql)
                .await
                .is_ok_and(|rows| rows.iter().any(|row| row.flag(0)));
            self.locks.retain(|other| is_held || *other != name);
        }
        Ok(())
    }

    pub fn forget_locks(&mut self) {
        (self.locks, self.unnamed_locks) = Default::default();
    }
}

/// Tells whether `name` is in the set afterwards.
fn add(names: &mut BTreeSet<Vec<u8>>, name: Vec<u8>) -> bool {
    names.contains(&name) || names.len() < MAX_NAMES && names.insert(name)
}
