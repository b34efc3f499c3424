//! Trying statements to learn what an account may do.

use segue_core::Result;
use segue_mysqlclient::Error as ClientError;

use crate::MySql;
use crate::error::classify;
use crate::programs::quote_definer;
use crate::session::Session;
use crate::sql::quote_ident;

/// The account lacks a privilege on a table.
pub const DENIED: u16 = 1142;

/// A session that sees the grants as they are now, and waits little for locks.
pub async fn prober(db: &MySql) -> Result<Session> {
    let mut session = db.sibling(db.name()).session().await?;
    session.run("SET lock_wait_timeout = 5, innodb_lock_wait_timeout = 5").await?;
    Ok(session)
}

/// Returns the server's refusal, if it refuses for good.
pub async fn attempt(session: &mut Session, sql: impl AsRef<[u8]>) -> Result<Option<ClientError>> {
    let Err(error) = session.batch(sql).await else { return Ok(None) };
    let classified = classify(&error, session.role());
    if classified.is_transient() || error.ends_session() {
        Err(classified)
    } else {
        Ok(Some(error))
    }
}

/// The remedy that gives Segue's account `privileges` on the database.
pub async fn grant(db: &MySql, privileges: &str) -> Result<String> {
    grant_on(db, privileges, &format!("{}.*", quote_ident(db.name()))).await
}

pub async fn grant_on(db: &MySql, privileges: &str, object: &str) -> Result<String> {
    let account = db.server_session().await?.value("SELECT CURRENT_USER()").await?;
    let account = quote_definer(&account.unwrap_or_default());
    Ok(format!("on the {}: GRANT {privileges} ON {object} TO {account};", db.role))
}
