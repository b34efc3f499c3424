//! What each command needs before it is passed on, and what it leaves behind.

use std::borrow::Cow;

use bytes::{Buf, Bytes};
use segue_core::TrafficType;
use segue_wire::Malformed;
use segue_wire::mysql::{command, status};

use super::Session;
use super::replies::Relayed;
use crate::lock;
use crate::mysql::Stop;
use crate::mysql::pins::Pins;
use crate::mysql::state::Portable;
use crate::sql::mysql::{Effects, Sql};
use crate::traffic::Parts;

/// A longer opening binds the transaction to its server.
const MAX_OPENING_STATEMENTS: usize = 64;

impl Session {
    pub(super) async fn serve(&mut self, request: Bytes) -> Result<(), Stop> {
        let (&kind, mut body) = request.split_first().ok_or(Malformed)?;
        match kind {
            command::QUERY => self.query(request.slice(1..)).await,
            command::EXECUTE => self.execute(body).await,
            command::PREPARE => Box::pin(self.prepare(body)).await,
            command::SEND_LONG_DATA => self.keep_long_data(&request),
            command::CLOSE => self.close_statement(body).await,
            command::RESET => Box::pin(self.reset_statement(body)).await,
            command::FETCH => Box::pin(self.fetch(body)).await,
            command::QUIT => Err(Stop::Gone),
            command::INIT_DB => Box::pin(self.select(&String::from_utf8_lossy(body))).await,
            command::RESET_CONNECTION => Box::pin(self.reset()).await,
            command::PROCESS_KILL => {
                let id = body.try_get_u32_le().map_err(Malformed::from)?;
                Box::pin(self.query(format!("KILL {id}").into())).await
            }
            command::PING | command::STATISTICS | command::SET_OPTION | command::FIELD_LIST => {
                self.enter_anywhere().await?;
                self.active()?.packets().queue_command(&[&request]);
                if kind == command::FIELD_LIST {
                    return self.relay_list().await;
                }
                if self.relay_packet().await? && kind == command::SET_OPTION {
                    self.portable.option = Some(request.to_vec());
                }
                Ok(())
            }
            command::CHANGE_USER => {
                Err(Stop::unsupported("the proxy cannot change a session's user; connect again"))
            }
            _ => Err(Stop::unsupported(
                "the proxy does not carry this command; connect to the server directly",
            )),
        }
    }

    pub(super) fn sql<'a>(&self, text: &'a [u8]) -> Sql<'a> {
        Sql { text, backslash_escapes: self.status() & status::NO_BACKSLASH_ESCAPES == 0 }
    }

    /// `sql` with the name that the route's database has on the active server.
    pub(super) fn localised<'a>(&self, sql: Sql<'a>) -> Cow<'a, [u8]> {
        let name = self.link.as_ref().map_or("", |link| &link.name);
        if !self.names.differ_from(name) {
            return sql.text.into();
        }
        sql.with_database(name, |other| other != name.as_bytes() && self.names.knows(other))
    }

    async fn query(&mut self, text: Bytes) -> Result<(), Stop> {
        let sql = self.sql(&text);
        let effects = Effects::of(sql);
        if let Some((id, only_query)) = effects.kill {
            let victim = lock(&self.frontend.handles).get(&id).cloned();
            if let Some(victim) = victim {
                Box::pin(victim.kill(&self.handle.account, only_query)).await?;
                return self.send_done().await;
            }
        }
        match &effects.uses {
            Some(name) if effects.is_single() => return Box::pin(self.select(name)).await,
            Some(name) => {
                self.portable.selected = self.names.select(name).map_err(Stop::Refused)?.0
            }
            None => {}
        }
        self.place(sql, &effects).await?;
        let localised = self.localised(sql);
        let sent = match self.portable.recalled.filter(|_| effects.recalls) {
            Some(recalled) => self.sql(&localised).with_recalled(recalled),
            None => Cow::Borrowed(&*localised),
        };
        self.active()?.packets().queue_command(&[&[command::QUERY], &sent]);
        self.relay_statement(&text, &effects).await.map(drop)
    }

    /// Relays the answer to a statement that has been queued, and follows what it did.
    pub(super) async fn relay_statement(
        &mut self,
        text: &[u8],
        effects: &Effects,
    ) -> Result<Relayed, Stop> {
        let was_in_transaction = self.active()?.is_in_transaction();
        (self.portable.is_stale, self.portable.recalled) = (true, None);
        let relayed = self.relay_results().await?;
        for (statement, change) in &effects.changes {
            self.pins.note(change, *statement < relayed.succeeded, &mut self.portable);
        }
        if !effects.changes.is_empty() {
            *lock(&self.handle.suspected_pins) = self.pins.list();
        }
        let link = self.link.as_mut().ok_or(Stop::Gone)?;
        if effects.sets_access_mode {
            link.guard(&self.handle.account).await?;
        }
        let is_in_transaction = link.is_in_transaction();
        if effects.does_more_than_open {
            if !is_in_transaction && (was_in_transaction || effects.does_work) {
                self.opening.clear();
            }
        } else if self.opening.len() == MAX_OPENING_STATEMENTS {
            self.used = if self.used.is_empty() { Parts::ALL } else { self.used };
        } else if relayed.succeeded > 0 {
            self.opening.push(Bytes::copy_from_slice(text));
        }
        Ok(relayed)
    }

    /// For a command that names no table.
    async fn enter_anywhere(&mut self) -> Result<(), Stop> {
        self.place(self.sql(b""), &Effects::default()).await
    }

    async fn select(&mut self, name: &str) -> Result<(), Stop> {
        let (selected, traffic) = self.names.select(name).map_err(Stop::Refused)?;
        if ![TrafficType::Primary, self.handle.account.traffic].contains(&traffic) {
            return Err(Stop::unsupported(
                "a session keeps the type of traffic that it logged in with",
            ));
        }
        self.enter_anywhere().await?;
        let link = self.active()?;
        let name = selected.name(&link.name).unwrap_or_default().to_owned();
        link.packets().queue_command(&[&[command::INIT_DB], name.as_bytes()]);
        if self.relay_packet().await? {
            self.portable.selected = selected;
        }
        Ok(())
    }

    async fn reset(&mut self) -> Result<(), Stop> {
        self.enter_anywhere().await?;
        let link = self.link.as_mut().ok_or(Stop::Gone)?;
        link.command(&[&[command::RESET_CONNECTION]]).await?;
        link.guard(&self.handle.account).await?;
        (link.prepared, link.cursors) = Default::default();
        (self.statements, self.opening, self.parked) = Default::default();
        (self.pins, self.portable) = (Pins::default(), Portable::after_reset(&self.portable));
        lock(&self.handle.suspected_pins).clear();
        self.handle.spares.clear();
        self.send_done().await
    }
}
