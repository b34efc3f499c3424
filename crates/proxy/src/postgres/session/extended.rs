//! The requests of the extended protocol.
//!
//! A statement counts as prepared or closed as soon as the request is sent, because pipelined
//! requests build on it. A request that fails or is skipped is undone.

use std::sync::Arc;

use segue_wire::Malformed;
use segue_wire::protocol::frontend::{self, Bind, Parse, Target};
use segue_wire::protocol::take_string;

use super::Session;
use super::exchange::{Portal, Request};
use super::requests::{Halt, MAX_SHORT_BYTES, NEEDS_BYTES, Original};
use crate::postgres::link::Prepared;
use crate::postgres::script::text;
use crate::postgres::statement::Statement;
use crate::sql::{Affinity, Effects};

impl Session {
    pub(super) fn parse(&mut self, body: &[u8]) -> Result<Original, Halt> {
        let Parse { name, sql, types } = Parse::decode(body)?;
        let statement = Arc::new(Statement::parsed(name, self.sql(sql), types));
        self.place_to_describe(&statement)?;
        self.recent.note(sql);
        let replaced = self.portable.statements.insert(statement.name.clone(), statement.clone());
        let link = &mut self.links[0];
        link.prepared.insert(statement.name.clone(), Prepared::Statement(statement.id));
        let translates = link.catalog.types().translates();
        if translates {
            statement.encode(link.catalog.types(), link.pipe.outbox.end());
        }
        self.send(Request::Parse { statement, replaced, hidden: false });
        Ok(if translates { Original::Drop } else { Original::Forward })
    }

    /// Values stream through unread, unless they may hold OIDs or belong to the session's state.
    pub(super) fn bind(&mut self, arrived: &[u8], is_whole: bool) -> Result<Original, Halt> {
        let (portal, name) = match Bind::names(arrived) {
            Err(Malformed) if !is_whole && arrived.len() < MAX_SHORT_BYTES => {
                return Err(NEEDS_BYTES);
            }
            names => names?,
        };
        let Some(statement) = self.portable.statements.get(name).cloned() else {
            self.exchange.set_portal(portal, None);
            return Ok(self.send(Request::Bind));
        };
        let (effects, has_scopes) = (&statement.effects, self.pass.layout.has_scopes());
        // With scopes, the server is not chosen yet.
        let may_translate =
            self.pass.layout.is_split() || self.links[0].catalog.types().translates();
        let needs_values = may_translate && !statement.is_plain()
            || !effects.setting_parameters.is_empty()
            || has_scopes && statement.relations().affinity == Affinity::Repeatable
            || has_scopes && !statement.relations().name_parameters.is_empty();
        if needs_values && !is_whole {
            return Err(NEEDS_BYTES);
        }
        let bind = needs_values.then(|| Bind::decode(arrived)).transpose()?;
        let settings = bind.as_ref().map(|bind| setting_names(effects, bind)).unwrap_or_default();
        if self.is_read_only() && settings.iter().any(|name| Effects::guards_read_only(name)) {
            return Err(self.read_only().into());
        }
        self.check(effects)?;
        let bound = bind
            .as_ref()
            .filter(|_| has_scopes)
            .map(|bind| statement.relations().bound(|index| bind.values.get(index)?.as_deref()));
        if has_scopes
            && self.place_to_run(
                statement.sql(),
                effects,
                bound.as_ref().unwrap_or(statement.relations()),
            )?
            && let Some(bind) = bind.clone()
        {
            let types = statement.declared_types().to_vec();
            self.transaction.batch_opening.bound(statement.sql().text, types.clone(), bind.clone());
            self.transaction.opening.bound(statement.sql().text, types, bind).sync();
        }

        self.note(effects);
        for name in &settings {
            self.watch.note_setting(name);
            self.names.note_setting(name);
        }
        self.prepare_if_missing(&statement);
        self.send(Request::Bind);
        let link = &mut self.links[0];
        let Some(mut bind) = bind.filter(|_| link.catalog.types().translates()) else {
            self.exchange.set_portal(portal, Some(Portal { statement, formats: None }));
            return Ok(Original::Forward);
        };
        statement.translate_values(link.catalog.types(), &mut bind);
        bind.encode(link.pipe.outbox.end());
        let formats = Some(Arc::new(bind.result_formats));
        self.exchange.set_portal(portal, Some(Portal { statement, formats }));
        Ok(Original::Drop)
    }

    pub(super) fn describe(&mut self, body: &[u8]) -> Result<Original, Halt> {
        let statement = match Target::decode(body)? {
            Target::Portal(name) => self.exchange.portal(name).map(|it| it.statement.clone()),
            Target::Statement(name) => {
                let statement = self.portable.statements.get(name).cloned();
                if let Some(statement) = &statement {
                    self.place_to_describe(statement)?;
                    self.prepare_if_missing(statement);
                }
                statement
            }
        };
        Ok(self.send(Request::Describe(statement)))
    }

    pub(super) fn execute(&mut self, body: &[u8]) -> Result<Original, Halt> {
        let portal = self.exchange.portal(take_string(&mut { body })?).cloned();
        let statement = portal.as_ref().map(|portal| &portal.statement);
        let is_awaited = statement.is_some_and(|it| self.plan(it.sql(), &it.effects));
        self.send(Request::Execute(portal));
        Ok(if is_awaited {
            self.send_with_flush(frontend::EXECUTE, body)
        } else {
            Original::Forward
        })
    }

    pub(super) fn close(&mut self, body: &[u8]) -> Result<Original, Halt> {
        let removed = match Target::decode(body)? {
            Target::Statement(name) => {
                self.links[0].prepared.remove(name);
                self.portable.statements.remove(name)
            }
            Target::Portal(name) => {
                self.exchange.set_portal(name, None);
                None
            }
        };
        Ok(self.send(Request::Close { removed, hidden: false }))
    }

    /// Takes back a request that `failed`, or else was skipped after another's failure.
    pub(super) fn undo(&mut self, request: Request, failed: bool) {
        let statements = &mut self.portable.statements;
        let name = match request {
            Request::Parse { statement, replaced, hidden } => {
                let is_current =
                    statements.get(&statement.name).is_some_and(|it| it.id == statement.id);
                if is_current && !hidden {
                    statements.remove(&statement.name);
                    // The server drops the unnamed statement before it parses the next one.
                    let kept = replaced.filter(|it| !(failed && it.name.is_empty()));
                    statements.extend(kept.map(|it| (it.name.clone(), it)));
                }
                statement.name.clone()
            }
            Request::Close { removed: Some(statement), .. } => {
                statements.entry(statement.name.clone()).or_insert(statement).name.clone()
            }
            _ => return,
        };
        if statements.contains_key(&name) {
            self.links[0].prepared.insert(name, Prepared::Unknown);
        } else {
            self.links[0].prepared.remove(&name);
        }
    }

    /// If it cannot be prepared, the client gets that error for the request that follows.
    fn prepare_if_missing(&mut self, statement: &Arc<Statement>) {
        let (link, wanted) = (&mut self.links[0], Prepared::Statement(statement.id));
        if statement.from_sql || link.prepared.get(&statement.name) == Some(&wanted) {
            return;
        }
        link.prepared.insert(statement.name.clone(), wanted);
        frontend::close(link.pipe.outbox.end(), Target::Statement(&statement.name));
        statement.encode(link.catalog.types(), link.pipe.outbox.end());
        self.send(Request::Close { removed: None, hidden: true });
        self.send(Request::Parse { statement: statement.clone(), replaced: None, hidden: true });
    }
}

fn setting_names(effects: &Effects, bind: &Bind) -> Vec<String> {
    let values = effects.setting_parameters.iter().filter_map(|&it| bind.values.get(it)?.as_ref());
    values.map(|name| text(name).to_ascii_lowercase()).collect()
}
