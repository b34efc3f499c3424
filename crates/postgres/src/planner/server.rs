//! Reaching a side, and what it says of itself.

use segue_core::findings::blocker;
use segue_core::{Finding, Result, Role, shell_word};
use segue_pgclient::Error as ClientError;
use serde::Deserialize;

use super::database;
use crate::Postgres;
use crate::error::{UNKNOWN_DATABASE, classify};
use crate::session::Session;

const OLDEST_VERSION: u32 = 13;

#[derive(Debug, Deserialize)]
pub struct Server {
    #[serde(skip)]
    pub version: u32,
    /// Whether the database of the URL is there. If not, the rest describes only the server.
    #[serde(skip)]
    pub has_database: bool,
    #[serde(skip)]
    pub pooled: bool,
    pub account: String,
    pub superuser: bool,
    pub bypasses_row_security: bool,
    pub standby: bool,
    process: i32,
}

impl Server {
    /// The inner error is why nothing more can be learnt about this side.
    pub async fn reach(db: &Postgres) -> Result<Result<Self, Finding>> {
        let (connected, has_database) = match db.readers.try_get().await {
            Err(error) if db.role == Role::Target && error.code() == Some(UNKNOWN_DATABASE) => {
                (database::maintenance(db).await, false)
            }
            connected => (connected, true),
        };
        let mut session = match connected {
            Ok(session) => session,
            Err(error) => return Ok(Err(unreachable(db, &error))),
        };
        let (role, version) = (db.role, session.server_version());
        if version < OLDEST_VERSION {
            return Ok(Err(blocker(
                format!("version:{role}"),
                format!("the {role} runs PostgreSQL {version}"),
                format!("upgrade it to {OLDEST_VERSION} or newer"),
            )));
        }
        Ok(Ok(Self { has_database, ..Self::describe(&mut session).await? }))
    }

    async fn describe(session: &mut Session) -> Result<Self> {
        let sql = "
            SELECT rolname AS account, rolsuper AS superuser, pg_backend_pid() AS process,
                   rolsuper OR rolbypassrls AS bypasses_row_security, pg_is_in_recovery() AS standby
            FROM pg_roles WHERE rolname = current_user";
        let server: Self = session.records(sql, &[]).await?.remove(0);
        // A pooler greets its clients with a process id of its own making.
        let pooled = server.process != session.backend_pid();
        Ok(Self { version: session.server_version(), pooled, ..server })
    }
}

fn unreachable(db: &Postgres, error: &ClientError) -> Finding {
    let (role, address) = (db.role, db.config.redacted());
    let psql = format!("psql {}", shell_word(&address));
    let refused = matches!(error, ClientError::Auth(_))
        || error.code().is_some_and(|code| code.starts_with("28") || code == "42501");
    let (kind, remedy) = if refused {
        let remedy = "give the right user and password (in the URL, PGPASSWORD or ~/.pgpass), \
                      and let them in with pg_hba.conf and GRANT CONNECT";
        ("login", format!("{remedy}; try it with: {psql}"))
    } else if error.code() == Some(UNKNOWN_DATABASE) {
        let list =
            format!("psql -l {}", shell_word(&db.config.with_database("postgres").redacted()));
        ("database", format!("correct the database's name in the URL; list them with: {list}"))
    } else {
        ("connect", format!("correct the URL or start the server; try it with: {psql}"))
    };
    let message = format!("cannot connect to {address}: {}", classify(error, role));
    blocker(format!("{kind}:{role}"), message, remedy)
}
