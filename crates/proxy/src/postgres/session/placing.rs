//! Chooses a statement's database when the route has scopes.
//!
//! `BEGIN` and `SET` come before we know where a transaction belongs. They run wherever the session
//! is and are remembered; if the first real statement belongs elsewhere, they are rolled back and
//! run again there.

use std::mem;

use segue_wire::protocol::backend::Status;

use super::names::Unresolved;
use super::requests::Halt;
use super::{Session, Step, shutting_down};
use crate::postgres::script::Script;
use crate::postgres::statement::Statement;
use crate::postgres::{Complaint, End, code};
use crate::sql::{Affinity, Effects, Relations, Sql, mask};
use crate::traffic::Parts;

const MAX_OPENING_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Transaction {
    /// From its first request until the server is idle and owes nothing.
    pub is_open: bool,
    /// It has done something that cannot be repeated elsewhere.
    is_bound: bool,
    used: Parts,
    /// All that it has done, while it is not bound.
    pub opening: Script,
    /// The same for the batch under way, with no Sync, for when that batch is the transaction.
    pub batch_opening: Script,
}

impl Session {
    pub(super) fn open_transaction(&mut self) {
        self.transaction.is_open = true;
        self.links[0].pins = None;
        self.links[0].catalog.renew();
    }

    pub(super) fn close_transaction(&mut self) {
        self.transaction = Transaction::default();
        self.exchange.end_transaction();
        if self.pass.layout.has_scopes() {
            if self.names.changed_relations {
                self.frontend.catalogs.expire();
            }
            self.doubts_routines =
                self.names.changed_relations || self.links[0].catalog.expire_if_old();
        }
        self.names.end_transaction(&self.pass.layout);
        self.pass.leave();
    }

    /// For Parse and Describe, which need the right server but leave nothing to roll back.
    pub(super) fn place_to_describe(&mut self, statement: &Statement) -> Result<(), Halt> {
        if !self.pass.layout.has_scopes() {
            return Ok(());
        }
        let parts = self.parts_of(&statement.effects, &statement.relations().bound(|_| None))?;
        self.go_to(statement.sql(), parts)
    }

    /// Tells whether the statement must be added to the transaction's opening.
    pub(super) fn place_to_run(
        &mut self,
        sql: Sql,
        effects: &Effects,
        relations: &Relations,
    ) -> Result<bool, Halt> {
        let parts = self.parts_of(effects, relations)?;
        self.go_to(sql, parts)?;
        self.record(sql, parts);

        let transaction = &mut self.transaction;
        let is_repeatable = relations.affinity == Affinity::Repeatable;
        let cannot_repeat = !effects.changes.is_empty()
            || transaction.opening.bytes.len() + sql.text.len() > MAX_OPENING_BYTES;
        transaction.used |= parts;
        if effects.inserts {
            self.names.last_insert = parts;
        }
        transaction.is_bound |= !parts.is_empty()
            || relations.affinity == Affinity::Stay
            || is_repeatable && cannot_repeat;
        if is_repeatable {
            // It may be a rollback to a savepoint.
            self.names.forget_changed();
        } else if relations.references.is_empty() && relations.affinity == Affinity::Rest {
            // It may call a routine that sets the path.
            let settings = &self.links[0].catalog.routines().settings;
            settings.iter().for_each(|name| self.names.note_setting(name));
        }
        Ok(is_repeatable && !transaction.is_bound)
    }

    /// The fast path serves large objects, which stay with the rest.
    pub(super) fn place_function_call(&mut self) -> Result<(), Halt> {
        if self.pass.layout.has_scopes() {
            let call = Sql { text: b"SELECT FROM large_objects", backslash_escapes: false };
            self.go_to(call, Parts::REST)?;
            self.record(call, Parts::REST);
            self.transaction.used |= Parts::REST;
            self.transaction.is_bound = true;
        }
        Ok(())
    }

    fn parts_of(&mut self, effects: &Effects, relations: &Relations) -> Result<Parts, Halt> {
        let executed =
            effects.executes.iter().filter_map(|it| self.portable.statements.get(it.as_bytes()));
        let mut all: Vec<_> = executed.map(|it| it.relations()).chain([relations]).collect();
        let mut next = 0;
        while let Some(&caller) = all.get(next) {
            for routine in caller
                .calls
                .iter()
                .filter_map(|it| self.links[0].catalog.routines().relations.get(it))
            {
                if !all.iter().any(|known| std::ptr::eq(*known, routine)) {
                    all.push(routine);
                }
            }
            next += 1;
        }
        let named =
            all.iter().try_fold(Parts::NONE, |parts, it| Ok(parts | self.parts_named_by(it)?));
        match named {
            Ok(Parts::NONE) if effects.recalls_id => Ok(self.names.last_insert),
            Ok(parts) => {
                // A driver asks about the types that it has just met, wherever that was.
                let prefers_rest = relations.affinity == Affinity::Rest && !effects.looks_up_types;
                let is_free = parts.is_empty() && !self.transaction.is_bound;
                Ok(if is_free && prefers_rest { Parts::REST } else { parts })
            }
            Err(Unresolved::Ask(step)) => Err(self.after_answers(step)),
            // While all is in one database it could be anything, and any hold applies to it.
            Err(Unresolved::Unknowable) if !self.pass.layout.is_split() => Ok(Parts::ALL),
            Err(Unresolved::Unknowable) => {
                let message = "the proxy cannot tell which database has this statement's tables";
                let hint =
                    "Spell out the names of tables and sequences, with their schemas, in UTF-8.";
                Err(Complaint::new(code::NOT_SUPPORTED, message).hint(hint).into())
            }
        }
    }

    fn parts_named_by(&self, relations: &Relations) -> Result<Parts, Unresolved> {
        if relations.is_opaque || !relations.name_parameters.is_empty() {
            return Err(Unresolved::Unknowable);
        }
        let mut parts = if relations.takes_advisory_lock { Parts::REST } else { Parts::NONE };
        for reference in &relations.references {
            // The route's names are in UTF-8.
            if reference.schema.iter().chain([&reference.name]).any(|it| it.contains('\u{fffd}')) {
                return Err(Unresolved::Unknowable);
            }
            parts |= self.resolve(reference)?;
        }
        Ok(parts)
    }

    fn go_to(&mut self, sql: Sql, parts: Parts) -> Result<(), Halt> {
        if parts.is_empty() {
            return Ok(());
        }
        let (database, is_bound) = (self.pass.layout.database_of(parts), self.transaction.is_bound);
        let is_here = database == Some(self.links[0].database);
        if is_here && self.pass.try_enter(parts) {
            Ok(())
        } else if database.is_none() || is_bound && !is_here {
            self.record(sql, parts);
            Err(split(if database.is_none() { "statement" } else { "transaction" }).into())
        } else {
            Err(self.after_answers(if is_bound { Step::Widen(parts) } else { Step::Begin(parts) }))
        }
    }

    fn record(&self, sql: Sql, parts: Parts) {
        let used = self.transaction.used;
        if parts.is_several() || !used.is_empty() && !used.covers(parts) {
            self.pass.board.splits.record(&self.pass.layout, mask(sql), parts, used);
        }
    }

    pub(super) async fn begin(&mut self, parts: Parts) -> Result<(), End> {
        let (mut opening, mut batch_opening) = (Script::default(), Script::default());
        if self.transaction.is_open {
            if self.exchange.within_batch {
                self.links[0].ask(&mut Script::default(), false).await?;
            }
            if self.has_failed() {
                return Ok(());
            }
            opening = mem::take(&mut self.transaction.opening);
            if self.links[0].status == Status::Idle {
                opening = Script::default();
                batch_opening = mem::take(&mut self.transaction.batch_opening);
            } else {
                self.links[0].ask(Script::default().query("ROLLBACK", &[]), false).await?;
            }
        }
        let sets_settings = self.watch.settings_changed;
        self.admit(parts).await?;
        self.open_transaction();
        if opening.groups > 0 {
            // What the opening sets was not there to be read when the session left.
            self.watch.settings_changed |= sets_settings;
            let link = &mut self.links[0];
            link.run(&opening).await?;
            link.prepared.remove(&b""[..]);
            if link.status == Status::Idle {
                let message = "the proxy could not begin this transaction on its server";
                return Err(End::fatal(code::CONNECTION_FAILURE, message));
            }
            self.transaction.opening = opening;
        } else if self.exchange.within_batch && !batch_opening.bytes.is_empty() {
            self.links[0].ask(&mut batch_opening, true).await?;
            self.transaction.batch_opening = batch_opening;
        }
        Ok(())
    }

    pub(super) async fn widen(&mut self, parts: Parts) -> Result<(), End> {
        self.exchange.refusal = tokio::select! {
            entered = self.pass.enter(parts) => (!entered).then(|| split("transaction")),
            () = self.handle.cancelled.notified() => Some(cancelled()),
        };
        if self.pass.is_evicted() { Err(shutting_down()) } else { Ok(()) }
    }
}

fn split(what: &str) -> Complaint {
    Complaint::new(code::NOT_SUPPORTED, format!("this {what} needs tables that are in different databases"))
        .hint("Some tables have been moved. Use them and the others in separate transactions, or move them together.")
}

pub fn aborted() -> Complaint {
    let message = "current transaction is aborted, commands ignored until end of transaction block";
    Complaint::new(code::FAILED_TRANSACTION, message)
}

pub fn cancelled() -> Complaint {
    Complaint::new(code::CANCELED, "canceling statement due to user request")
}
