use segue_core::{Error, Result};

use super::{Context, GUARD_END, encoded, quote_definer, trim_body};
use crate::catalog::show_create;
use crate::helpers::Helpers;
use crate::lexer::split_after;
use crate::session::Session;
use crate::sql::quote_ident;

const LISTING: &str = "SELECT event_name, definer FROM information_schema.events
    WHERE event_schema = DATABASE() ORDER BY 1";
/// If the fence cannot be read, the event runs, and the fence's triggers judge its writes.
const GUARD_START: &str = "BEGIN DECLARE _segue_is_open BOOL DEFAULT TRUE; \
    BEGIN DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END; SELECT is_open INTO _segue_is_open FROM ";

#[derive(Debug, Clone)]
pub struct Event {
    pub name: String,
    /// `user@host`.
    pub definer: String,
    pub context: Context,
    /// The statement that creates it, from `CREATE` to `DO`.
    pub head: String,
    /// As the user wrote it.
    pub body: String,
    /// The fence that its guard reads, if it has one now.
    pub guarded_by: Option<String>,
}

pub async fn events(session: &mut Session) -> Result<Vec<Event>> {
    let rows = session.rows(LISTING).await?;
    let names: Vec<_> = rows.iter().map(|row| ("EVENT", row.text(0))).collect();
    let mut events = Vec::new();
    for (row, (create, context)) in rows.iter().zip(show_create(session, &names).await?) {
        let unreadable = || Error::failed(format!("cannot read event {}", row.text(0)));
        let (head, body) = split_after(&create, &["DO"]).ok_or_else(unreadable)?;
        let body = trim_body(body);
        let guard = unguarded(body);
        events.push(Event {
            name: row.text(0).to_owned(),
            definer: row.text(1).to_owned(),
            context: context.ok_or_else(unreadable)?,
            head: head.to_owned(),
            body: guard.map_or(body, |(_, body)| body).to_owned(),
            guarded_by: guard.map(|(fence, _)| fence.to_owned()),
        });
    }
    Ok(events)
}

/// The fence and the user's own body.
fn unguarded(body: &str) -> Option<(&str, &str)> {
    let (guard, body) = body.strip_prefix(GUARD_START)?.split_once('\n')?;
    Some((guard.split_once(';')?.0, body.strip_suffix("; END")?.strip_suffix(GUARD_END)?))
}

impl Event {
    /// A body that does nothing while the workflow's fence is closed.
    pub fn guarded_body(&self, helpers: &Helpers) -> String {
        let (fence, body) = (&helpers.fence, &self.body);
        format!("{GUARD_START}{fence}; END; IF _segue_is_open THEN\n{body}{GUARD_END}; END")
    }

    /// Gives it another body. The session is left with other settings.
    pub async fn rewrite(&self, session: &mut Session, body: &str) -> Result<()> {
        let (definer, name) = (quote_definer(&self.definer), quote_ident(&self.name));
        session.discard();
        session.run(self.context.enter()).await?;
        let sql =
            encoded(session, &format!("ALTER DEFINER = {definer} EVENT {name} DO {body}")).await?;
        session.run(sql).await.map(drop)
    }
}
