//! The checks and steps that need only one side, whatever engine the other has.

mod access;
mod cleanup;
mod database;
mod helpers;
mod probe;
mod tables;

pub use access::{check_empty, check_writing};
pub use cleanup::{cleanup_step, drop_steps, retire_steps};
pub use database::{Scratch, collations, create_database, drop_database_if_empty, object_labels};
pub use helpers::{
    check_creating, check_guarding, check_untriggered, fenced_tables, lacks_to_define,
};
pub use probe::{DENIED, grant};
use segue_core::findings::blocker;
use segue_core::{Catalog, Examination, Finding, Job, Result, Role, Selection};
use segue_mysqlclient::Error as ClientError;

use crate::MySql;
use crate::catalog::describe;
use crate::error::UNKNOWN_DATABASE;
use crate::session::Session;

/// Runs the checks that need no other side.
pub async fn examine(db: &MySql, job: Job) -> Result<Examination> {
    let unusable = |finding| Examination { findings: vec![finding], ..Examination::default() };
    let (mut session, exists) = match db.readers.try_get().await {
        Ok(session) => (session, true),
        Err(error) if error.code() == Some(UNKNOWN_DATABASE) && db.role == Role::Target => {
            (db.server_session().await?, false)
        }
        Err(error) => return Ok(unusable(unreachable(db, &error))),
    };
    if let Some(finding) = unfit_server(&mut session, job).await? {
        return Ok(unusable(finding));
    }
    let mut findings = Vec::new();
    if db.role == Role::Source {
        let all = describe(&mut session).await?;
        findings.extend(tables::check(db, &all, job).await?);
        findings.extend(access::check_reading(db, &db.tables().await?).await?);
        if job == Job::Move {
            findings.extend(check_streaming(db).await?);
        }
    }
    if exists && (job == Job::Move || db.role == Role::Target) {
        findings.extend(check_creating(db, job).await?);
    }
    Ok(Examination { findings, usable: true, exists })
}

/// Finds what keeps this side from streaming its changes.
pub async fn check_streaming(db: &MySql) -> Result<Vec<Finding>> {
    crate::capture::check(db).await
}

fn unreachable(db: &MySql, error: &ClientError) -> Finding {
    let (kind, remedy) = match (error, error.code()) {
        (_, Some(UNKNOWN_DATABASE)) => ("database", "correct the database's name in its URL"),
        (_, Some(1044)) => ("login", "grant the account its privileges on that database"),
        (ClientError::Auth(_), _) | (_, Some(1045 | 1130 | 1698)) => {
            ("login", "correct the account and password in its URL, MYSQL_PWD or ~/.my.cnf")
        }
        _ => ("connect", "check its host, port and TLS options, and that it is running"),
    };
    let (role, address) = (db.role, db.config.address());
    blocker(
        format!("{kind}:{role}"),
        format!("cannot use the {role} at {address}: {error}"),
        remedy,
    )
}

async fn unfit_server(session: &mut Session, job: Job) -> Result<Option<Finding>> {
    let (role, rows) = (session.role(), session.rows("SELECT VERSION(), @@read_only").await?);
    let (version, is_read_only) = (rows[0].text(0), rows[0].flag(1));
    let numbers: Vec<u32> = version.split('.').take(2).map_while(|it| it.parse().ok()).collect();
    let oldest = if session.is_mariadb() { [10, 6] } else { [8, 0] };
    Ok(if numbers[..] < oldest[..] {
        let message = format!("the {role} has version {version}");
        Some(blocker(format!("version:{role}"), message, "upgrade it to MySQL 8.0 or MariaDB 10.6"))
    } else {
        (is_read_only && (job == Job::Move || role == Role::Target)).then(|| {
            let remedy = format!(
                "give the URL of its primary, or on the {role}: SET GLOBAL read_only = OFF;"
            );
            blocker(format!("read-only:{role}"), format!("the {role} is read-only"), remedy)
        })
    })
}

impl MySql {
    /// The same database, with nothing left out.
    pub(crate) fn whole(&self) -> Self {
        Self { selection: Selection::default(), ..self.clone() }
    }

    /// Another database of this server, or this one, on new connections.
    fn sibling(&self, database: &str) -> Self {
        let config = self.config.with_database(Some(database));
        Self::from_config(config, self.role, self.helpers.clone(), self.selection.clone())
    }
}
