//! What a statement's text means for the session, in either protocol.

use std::mem;
use std::sync::Arc;

use segue_wire::protocol::backend::Status;
use segue_wire::protocol::frontend::{self, Parse};
use segue_wire::protocol::take_string;

use super::exchange::{Planned, Request};
use super::requests::{Halt, Original};
use super::{Session, Step};
use crate::lock;
use crate::postgres::End;
use crate::postgres::handle::Listening;
use crate::postgres::statement::Statement;
use crate::sql::{Change, Effects, Relations, Sql, TypeArguments};

impl Session {
    /// Only the server of the last insert knows its id, so that question is never held or moved.
    pub(super) fn recalls_id(&self, tag: u8, mut body: &[u8]) -> bool {
        let recalls = |text: &[u8]| Effects::of(self.sql(text)).recalls_id;
        match tag {
            frontend::QUERY => take_string(&mut body).is_ok_and(recalls),
            frontend::PARSE => Parse::decode(body).is_ok_and(|parse| recalls(parse.sql)),
            frontend::BIND => frontend::Bind::names(body).is_ok_and(|(_, name)| {
                self.portable.statements.get(name).is_some_and(|it| it.effects.recalls_id)
            }),
            _ => false,
        }
    }

    pub(super) fn query(&mut self, mut body: &[u8]) -> Result<Original, Halt> {
        let sql = self.sql(take_string(&mut body)?);
        let effects = Effects::of(sql);
        self.check(&effects)?;
        if self.pass.layout.has_scopes() && self.place_to_run(sql, &effects, &Relations::of(sql))? {
            self.transaction.opening.simple(sql.text);
        }
        self.note(&effects);
        self.recent.note(sql.text);
        self.plan(sql, &effects);
        self.forget_unnamed_statement();
        self.send(Request::Simple { looks_up_types: effects.looks_up_types });

        let link = &mut self.links[0];
        if !(effects.looks_up_types && link.catalog.types().translates()) {
            return Ok(Original::Forward);
        }
        let translated = link.catalog.types().sql_to_server(sql.text, &TypeArguments::of(sql));
        frontend::query(link.pipe.outbox.end(), &translated);
        Ok(Original::Drop)
    }

    pub(super) fn sql<'a>(&self, text: &'a [u8]) -> Sql<'a> {
        Sql { text, backslash_escapes: self.backslash_escapes }
    }

    /// What must hold before a statement with these effects runs.
    pub(super) fn check(&mut self, effects: &Effects) -> Result<(), Halt> {
        if effects.lifts_read_only && self.is_read_only() {
            return Err(self.read_only().into());
        }
        // The OID of a type that is not in the map yet could be one that the client knows otherwise.
        if effects.looks_up_types
            && !self.exchange.has_fresh_types
            && self.links[0].catalog.types().translates()
        {
            return Err(self.after_answers(Step::RecheckTypes));
        }
        Ok(())
    }

    pub(super) async fn recheck_types(&mut self) -> Result<(), End> {
        self.exchange.has_fresh_types = true;
        match self.links[0].status {
            Status::Failed => Ok(()),
            _ => {
                self.frontend.catalogs.recheck(&mut self.links[0], self.exchange.within_batch).await
            }
        }
    }

    /// Notes what a statement that is about to run may do to the session.
    pub(super) fn note(&mut self, effects: &Effects) {
        let executed =
            effects.executes.iter().filter_map(|it| self.portable.statements.get(it.as_bytes()));
        for effects in executed.map(|statement| &statement.effects).chain([effects]) {
            self.watch.note(effects);
            self.names.note(effects);
            if effects.changes_listening {
                *lock(&self.handle.listening) = Listening::Unprepared;
            }
            if let Some(pin) = effects.pin {
                lock(&self.handle.suspected_pins).insert(pin);
            }
        }
        self.doubts_types |=
            effects.looks_up_types && !mem::take(&mut self.exchange.has_fresh_types);
    }

    /// Tells whether later requests must wait for this statement's outcome.
    pub(super) fn plan(&mut self, sql: Sql, effects: &Effects) -> bool {
        self.exchange.planned.extend(effects.changes.iter().map(|change| match change {
            Change::Prepare { name, text } => {
                let sql = Sql { text: &sql.text[text.clone()], ..sql };
                Planned::Prepare(Arc::new(Statement::from_sql(name, sql)))
            }
            Change::Deallocate(name) => Planned::Deallocate(name.as_bytes().into()),
            Change::DeallocateAll => Planned::DeallocateAll,
        }));
        self.exchange.awaits_answers = effects.copies_in || !effects.changes.is_empty();
        self.exchange.awaits_answers
    }
}
