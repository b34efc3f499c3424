//! Users' triggers and events, which must not act on the side that receives changes.
//!
//! MySQL has no replica role, so each gets a guard around its body until the fence is removed.

mod event;
mod trigger;

pub use event::{Event, events};
use segue_core::Result;
pub use trigger::{Trigger, triggers};

use crate::session::Session;
use crate::sql::{quote_ident, quote_literal};

/// Ends every guard. A body may end in a comment, so a new line comes first.
const GUARD_END: &str = "\n; END IF";

/// The settings that a view or stored program was created under, and keeps.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Context {
    /// Views have none.
    pub sql_mode: Option<String>,
    /// Only events have one.
    pub time_zone: Option<String>,
    pub charset: String,
    pub collation: String,
}

impl Context {
    /// The statement that puts these settings in force.
    pub fn enter(&self) -> String {
        let settings = [
            ("sql_mode", self.sql_mode.as_ref()),
            ("time_zone", self.time_zone.as_ref()),
            ("character_set_client", Some(&self.charset)),
            ("collation_connection", Some(&self.collation)),
        ];
        let set = |(name, value): (&str, Option<&String>)| {
            Some(format!("{name} = {}", quote_literal(value?)))
        };
        format!("SET {}", crate::sql::join(settings.into_iter().filter_map(set), ", "))
    }
}

/// `sql` in the character set in which the session now reads statements.
pub async fn encoded(session: &mut Session, sql: &str) -> Result<Vec<u8>> {
    if sql.is_ascii() {
        return Ok(sql.into());
    }
    let charset = session.value("SELECT @@character_set_client").await?.unwrap_or_default();
    if charset.starts_with("utf8") || charset == "binary" {
        return Ok(sql.into());
    }
    let text = crate::sql::quote_bytes(sql.as_bytes());
    let convert = format!("SELECT CAST(CONVERT(_utf8mb4 {text} USING {charset}) AS BINARY)");
    Ok(session.rows(convert).await?[0].bytes(0).unwrap_or_default().to_vec())
}

/// `user@host`, or a role's name, as the value of a `DEFINER` clause.
pub fn quote_definer(definer: &str) -> String {
    match definer.rsplit_once('@') {
        Some((role, "")) => quote_ident(role),
        Some((user, host)) => format!("{}@{}", quote_ident(user), quote_ident(host)),
        None => quote_ident(definer),
    }
}

/// Some servers keep the semicolon that ended the statement.
fn trim_body(body: &str) -> &str {
    body.trim_start().trim_end_matches(|c: char| c == ';' || c.is_ascii_whitespace())
}
