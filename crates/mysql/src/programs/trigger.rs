use segue_core::{Error, Result};
use segue_mysqlclient::Row;
use xxhash_rust::xxh3::xxh3_64;

use super::{Context, GUARD_END, encoded, quote_definer, trim_body};
use crate::catalog::show_create;
use crate::error::Classify;
use crate::helpers::{PREFIX, WRITER_VARIABLE, is_helper};
use crate::lexer::split_after;
use crate::session::Session;
use crate::sql::{quote_bytes, quote_ident, unhex};

const LISTING: &str = "
    SELECT trigger_name, event_object_table, action_timing, event_manipulation, definer
    FROM information_schema.triggers WHERE trigger_schema = DATABASE() ORDER BY action_order";
const NO_SUCH_NEIGHBOUR: u16 = 3011;
const STAND_IN: &str = "standin";

#[derive(Debug, Clone)]
pub struct Trigger {
    pub name: String,
    pub table: String,
    /// `BEFORE` or `AFTER`.
    pub timing: String,
    /// `INSERT`, `UPDATE` or `DELETE`.
    pub event: String,
    /// `user@host`.
    pub definer: String,
    pub context: Context,
    /// As the user wrote it.
    pub body: String,
    /// Whether it has a guard now; `None` if a crash has left only its stand-in.
    is_guarded: Option<bool>,
    has_stand_in: bool,
    /// The trigger that fires after it, which may be one of Segue's.
    next: Option<String>,
}

/// The users' triggers on the tables that are `wanted`, table by table in the order of firing.
pub async fn triggers(
    session: &mut Session,
    wanted: impl Fn(&str) -> bool,
) -> Result<Vec<Trigger>> {
    let is_stand_in =
        |name: &str| name.strip_prefix(PREFIX).is_some_and(|n| n.starts_with(STAND_IN));
    let all = session.rows(LISTING).await?;
    let next = |row: &Row| {
        let alike =
            all.iter().filter(|it| (1..=3).all(|column| it.text(column) == row.text(column)));
        alike.skip_while(|it| it.text(0) != row.text(0)).nth(1).map(|it| it.text(0).to_owned())
    };
    let mut rows: Vec<_> = all.iter().collect();
    rows.retain(|row| wanted(row.text(1)) && (!is_helper(row.text(0)) || is_stand_in(row.text(0))));
    rows.sort_by(|a, b| [1, 2, 3].map(|n| a.text(n)).cmp(&[1, 2, 3].map(|n| b.text(n))));
    // The catalog's own copy of a body has lost its quoting.
    let names: Vec<_> = rows.iter().map(|row| ("TRIGGER", row.text(0))).collect();
    let mut triggers: Vec<Trigger> = Vec::new();
    for (row, (create, context)) in rows.iter().zip(show_create(session, &names).await?) {
        let unreadable = || Error::failed(format!("cannot read trigger {}", row.text(0)));
        let (_, body) = split_after(&create, &["FOR", "EACH", "ROW"]).ok_or_else(unreadable)?;
        let body = trim_body(body);
        let (name, body, is_guarded) = if is_stand_in(row.text(0)) {
            let (name, body) = stood_in_for(body).ok_or_else(unreadable)?;
            (name, body, None)
        } else {
            (
                row.text(0).to_owned(),
                unguarded(body).unwrap_or(body),
                Some(unguarded(body).is_some()),
            )
        };
        match triggers.last_mut().filter(|last| last.name == name) {
            Some(original) => original.has_stand_in = true,
            None => triggers.push(Trigger {
                name,
                table: row.text(1).to_owned(),
                timing: row.text(2).to_owned(),
                event: row.text(3).to_owned(),
                definer: row.text(4).to_owned(),
                context: context.ok_or_else(unreadable)?,
                body: body.to_owned(),
                is_guarded,
                has_stand_in: is_guarded.is_none(),
                next: next(row),
            }),
        }
    }
    Ok(triggers)
}

fn guard_start() -> String {
    format!("IF {WRITER_VARIABLE} IS NULL THEN\n")
}

fn unguarded(body: &str) -> Option<&str> {
    body.strip_prefix(&guard_start())?.strip_suffix(GUARD_END)
}

/// The name and the body of the trigger that a stand-in with this body was made for.
fn stood_in_for(body: &str) -> Option<(String, &str)> {
    let (condition, guarded) = body.strip_suffix(GUARD_END)?.split_once('\n')?;
    let name = unhex(condition.split('\'').nth(1)?)?;
    Some((String::from_utf8(name).ok()?, unguarded(guarded)?))
}

impl Trigger {
    /// A body that does nothing for Segue's writer, and the same as before for everyone else.
    pub fn guarded_body(&self) -> String {
        format!("{}{}{GUARD_END}", guard_start(), self.body)
    }

    /// What follows `CREATE [DEFINER = ..]` in the statement that creates it with `body`.
    pub fn definition(&self, body: &str) -> String {
        self.named(&self.name, "", body)
    }

    fn named(&self, name: &str, order: &str, body: &str) -> String {
        let (name, table) = (quote_ident(name), quote_ident(&self.table));
        format!(
            "TRIGGER {name} {} {} ON {table} FOR EACH ROW {order}{body}",
            self.timing, self.event
        )
    }

    pub fn is_settled_as(&self, guarded: bool) -> bool {
        self.is_guarded == Some(guarded) && !self.has_stand_in
    }

    /// Adds or removes the guard. The session is left with other settings.
    pub async fn rewrite(&self, session: &mut Session, guarded: bool) -> Result<()> {
        let body = if guarded { self.guarded_body() } else { self.body.clone() };
        let definer = format!("DEFINER = {}", quote_definer(&self.definer));
        session.discard();
        session.run(self.context.enter()).await?;
        if !session.is_mariadb() {
            return self.replace_in_steps(session, &definer, &body).await;
        }
        let order = self.next.as_ref().map(|next| format!("PRECEDES {} ", quote_ident(next)));
        let trigger = self.named(&self.name, &order.unwrap_or_default(), &body);
        let sql = encoded(session, &format!("CREATE OR REPLACE {definer} {trigger}")).await?;
        session.run_politely(sql).await
    }

    /// MySQL cannot replace a trigger, so it is dropped and created under the table's lock. A crash
    /// between the two would lose it, were it not for a stand-in that acts while it is missing.
    async fn replace_in_steps(
        &self,
        session: &mut Session,
        definer: &str,
        body: &str,
    ) -> Result<()> {
        let name = quote_ident(&self.name);
        let stand_in = format!("{PREFIX}{STAND_IN}{:x}", xxh3_64(self.name.as_bytes()));
        let mut steps = Vec::new();
        if !self.has_stand_in {
            let body = format!(
                "IF NOT EXISTS (SELECT 1 FROM information_schema.triggers WHERE trigger_schema = \
                 DATABASE() AND CAST(trigger_name AS BINARY) = {}) THEN\n{}{GUARD_END}",
                quote_bytes(self.name.as_bytes()),
                self.guarded_body()
            );
            let trigger = self.named(&stand_in, &format!("FOLLOWS {name} "), &body);
            steps.push(format!("CREATE {definer} {trigger}"));
        }
        let trigger = self.named(&self.name, &format!("PRECEDES {stand_in} "), body);
        steps.extend([
            format!("DROP TRIGGER IF EXISTS {name}"),
            format!("CREATE {definer} {trigger}"),
            format!("DROP TRIGGER {stand_in}"),
            "UNLOCK TABLES".to_owned(),
        ]);
        let lock = format!("LOCK TABLES {} WRITE", quote_ident(&self.table));
        let lock = encoded(session, &lock).await?;
        // The server ends the session, and with it the lock, if this process freezes.
        session.run("SET wait_timeout = 2").await?;
        session.run_politely(lock).await?;
        for step in steps {
            let step = encoded(session, &step).await?;
            // Having just locked the parent of a cascade, MySQL 9 overlooks its triggers once.
            match session.batch(&step).await {
                Err(error) if error.code() == Some(NO_SUCH_NEIGHBOUR) => session.run(step).await?,
                result => result.classify(session.role())?,
            };
        }
        Ok(())
    }
}
