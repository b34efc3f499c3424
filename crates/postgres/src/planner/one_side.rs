//! The checks that hold whatever engine the other side has.

use segue_core::findings::{blocker, from_error};
use segue_core::{Examination, Finding, Job, Result, Role, Table};

use super::checks::{self, capture, connection, neighbours, replica_role, triggers, writes};
use super::database::{self, Locale, Scratch};
use super::selected;
use super::server::Server;
use crate::Postgres;
use crate::catalog::relation;
use crate::dump::Program;
use crate::error::Classify;
use crate::sql::quote_ident;

pub async fn examine(db: &Postgres, job: Job) -> Result<Examination> {
    let unusable = |finding| Ok(Examination { findings: vec![finding], ..Examination::default() });
    let server = match Server::reach(db).await? {
        Ok(server) => server,
        Err(finding) => return unusable(finding),
    };
    if let Some(finding) = connection::standby(db, &server, job) {
        return unusable(finding);
    }
    let mut findings = Vec::from_iter(connection::pooler(db, &server));
    if server.has_database {
        findings.extend(checks::of_server(db, &server, job).await?);
        let mut session = db.session().await?;
        if db.role == Role::Source {
            let relations = db.relations().await?;
            findings.extend(checks::of_source(db, &mut session, &server, &relations, job).await?);
        } else {
            findings.extend(lacks_characters(db, &Locale::read(&mut session).await?));
        }
    } else {
        let scratch = match stand_in(db).await? {
            Ok(scratch) => scratch,
            Err(finding) => return unusable(finding),
        };
        let found = checks::of_server(&scratch.db, &server, job).await;
        scratch.remove().await?;
        findings.extend(found?);
    }
    Ok(Examination { findings, usable: true, exists: server.has_database })
}

pub async fn dumping(db: &Postgres) -> Result<Option<Finding>> {
    let server = match Server::reach(db).await? {
        Ok(server) => server,
        Err(finding) => return Ok(Some(finding)),
    };
    let error = Program::for_server(server.version).await.err();
    Ok(error.map(|error| from_error(format!("pg-dump:{}", db.role), error, "fix that")))
}

fn lacks_characters(db: &Postgres, locale: &Locale) -> Option<Finding> {
    (locale.encoding != "UTF8").then(|| {
        blocker(
            "encoding",
            format!("{} has the encoding {}, not UTF8", db.config.database(), locale.encoding),
            "name a database that does not exist, and Segue creates it",
        )
    })
}

/// An empty database made as the missing target would be, or why there can be none.
pub async fn stand_in(target: &Postgres) -> Result<Result<Scratch, Finding>> {
    let mut session = database::maintenance(target).await.classify(target.role)?;
    match Scratch::create(target, &Locale::for_unicode(&mut session).await?).await {
        Err(error) if error.is_transient() => Err(error),
        made => Ok(made.map_err(|error| {
            let account = quote_ident(target.config.user());
            blocker(
                "create-database",
                format!("cannot create the target database: {error}"),
                format!("on the target: ALTER ROLE {account} CREATEDB;\nor create it yourself"),
            )
        })),
    }
}

pub async fn writing(db: &Postgres, tables: &[Table]) -> Result<Vec<Finding>> {
    // Pooled connections would not show defaults that have changed since they were opened.
    let mut session = db.sibling(db.config.database()).writers.get().await?;
    let relations: Vec<_> = tables.iter().map(relation).collect();
    let mut findings = writes::check(&mut session, &relations).await?;
    findings.extend(replica_role::check(&mut session).await?);
    findings.extend(triggers::check(db, &mut session, &relations).await?);
    if db.role == Role::Source {
        findings.extend(neighbours::all_tables(db, &mut session).await?);
    }
    Ok(findings)
}

pub async fn streaming(db: &Postgres) -> Result<Vec<Finding>> {
    let mut findings = capture::check(db).await?;
    if db.session().await?.server_version() >= 18 {
        let relations = db.relations().await?;
        findings.extend(checks::virtual_columns::check(db.role, &selected(db, &relations)));
    }
    Ok(findings)
}

pub async fn leaving(db: &Postgres, tables: &[Table]) -> Result<Vec<Finding>> {
    let (mut session, relations) =
        (db.session().await?, Vec::from_iter(tables.iter().map(relation)));
    let mut findings = neighbours::consumers(db, &mut session, &relations).await?;
    findings.extend(neighbours::subscriptions(&mut session, &relations).await?);
    findings.extend(neighbours::jobs(&mut session).await?);
    Ok(findings)
}
