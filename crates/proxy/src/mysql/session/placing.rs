//! Chooses a statement's database.
//!
//! With scopes, `BEGIN` and `SET` come before we know where a transaction belongs. They run
//! wherever the session is, and again on the server that its first real statement needs.

use segue_core::TrafficType;
use segue_wire::mysql::Failure;

use super::moving::interrupted;
use super::{Session, shutting_down};
use crate::mysql::Stop;
use crate::mysql::names::Selected;
use crate::sql::mysql::{Change, Effects, Sql};
use crate::traffic::Parts;

impl Session {
    /// Makes the active link the one that must run `sql`, waiting if a switch holds it.
    pub(super) async fn place(&mut self, sql: Sql<'_>, effects: &Effects) -> Result<(), Stop> {
        let traffic = self.handle.account.traffic;
        if effects.starts_writing && traffic != TrafficType::Primary {
            let message = format!(
                "{traffic} traffic must stay read-only; to write, connect without the suffix"
            );
            return Err(Stop::Refused(Failure::new(1792, "25006", message)));
        }
        // Only the server that ran the last statement can tell about it.
        if effects.recalls
            && !effects.does_work
            && effects.changes.is_empty()
            && self.link.is_some()
        {
            return Ok(());
        }
        let parts = match self.used.is_empty() {
            true => self.admit(|session| session.parts_of(sql, effects)).await?,
            false => self.parts_of(sql, effects),
        };
        if self.pass.layout.has_scopes() && !parts.is_empty() {
            self.widen(sql, parts).await?;
        }
        self.used |= parts;
        Ok(())
    }

    async fn widen(&mut self, sql: Sql<'_>, parts: Parts) -> Result<(), Stop> {
        let (layout, used) = (&self.pass.layout, self.used);
        let spans = parts.is_several() || !used.is_empty() && !used.covers(parts);
        if spans && parts != Parts::ALL && used != Parts::ALL {
            self.pass.board.splits.record(layout, sql.mask(), parts, used);
        }
        let database = layout.database_of(parts).ok_or_else(|| split("statement"))?;
        if database != self.active()?.database {
            return Err(split("transaction"));
        }
        let has_entered = self.pass.try_enter(parts)
            || tokio::select! {
                has_entered = self.pass.enter(parts) => has_entered,
                () = self.handle.cancelled.notified() => return Err(interrupted()),
            };
        match has_entered {
            true => Ok(()),
            false if self.pass.is_evicted() => Err(shutting_down()),
            false => Err(split("transaction")),
        }
    }

    fn parts_of(&self, sql: Sql, effects: &Effects) -> Parts {
        let layout = &self.pass.layout;
        if !layout.has_scopes() {
            return Parts::REST;
        }
        // While all is in one database, a routine could use anything, and any hold applies to it.
        if effects.is_opaque && !layout.is_split() {
            return Parts::ALL;
        }
        // What cannot move lives with the rest.
        let pins = |(_, change): &(_, Change)| {
            matches!(change, Change::Lock(_) | Change::Unlock(_) | Change::UnlockAll)
        };
        let mut parts = if effects.is_opaque || effects.changes.iter().any(pins) {
            Parts::REST
        } else {
            Parts::NONE
        };
        for table in sql.tables() {
            let is_routed = match &table.database {
                Some(database) => self.names.knows(database.as_bytes()),
                None => self.portable.selected == Selected::Routed,
            };
            let scope = layout
                .scope_of("", &table.name)
                .or_else(|| layout.scope_of("", &table.name.to_lowercase()));
            parts |= scope.filter(|_| is_routed).unwrap_or(Parts::REST);
        }
        // A function may write, so it cannot be rolled back and forgotten like a `BEGIN`.
        let may_work = effects.does_work || sql.text.contains(&b'(') && !effects.recalls;
        if parts.is_empty() && self.used.is_empty() && may_work { Parts::REST } else { parts }
    }
}

fn split(what: &str) -> Stop {
    Stop::unsupported(format!(
        "this {what} needs tables that are in different databases; use those that have moved and \
         the others in separate transactions, or move them together"
    ))
}
