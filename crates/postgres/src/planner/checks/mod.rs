//! The checks, and which of them each job needs.

mod access;
pub mod capture;
pub mod connection;
pub mod crossing;
mod encoding;
mod extension_tables;
mod helper_schema;
pub mod large_objects;
pub mod lockout;
pub mod neighbours;
pub mod replica_role;
pub mod role_drift;
mod selection;
pub mod sequences;
pub mod supplied;
pub mod triggers;
mod unlogged;
mod user_mappings;
pub mod virtual_columns;
pub mod writes;

use segue_core::findings::for_later;
use segue_core::{Finding, Job, Result, Role};

use super::plan::Side;
use super::selected;
use super::server::Server;
use crate::Postgres;
use crate::catalog::Relation;
use crate::session::Session;
use crate::sql::array;

/// What a side must allow, whatever its tables.
pub async fn of_server(db: &Postgres, server: &Server, job: Job) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    if job == Job::Copy && db.role == Role::Source {
        return Ok(findings);
    }
    let mut session = db.writers.get().await?;
    findings.extend(helper_schema::check(db, &mut session, server, job).await?);
    if job == Job::Move {
        let (replica, capture) =
            tokio::try_join!(replica_role::check(&mut session), capture::check(db))?;
        let replica = Vec::from_iter(replica);
        let (now, later) =
            if db.role == Role::Source { (capture, replica) } else { (replica, capture) };
        findings.extend(now);
        findings.extend(later.into_iter().map(segue_core::findings::of_way_back).map(for_later));
    }
    Ok(findings)
}

pub async fn of_source(
    db: &Postgres,
    session: &mut Session,
    server: &Server,
    relations: &[Relation],
    job: Job,
) -> Result<Vec<Finding>> {
    let tables = selected(db, relations);
    let mut findings = selection::check(&db.selection, relations);
    findings.extend(access::check(session, server, &tables, job).await?);
    findings.extend(large_objects::of_source(db, session, server, job).await?);
    findings.extend(extension_tables::check(session).await?);
    findings.extend(user_mappings::check(session).await?);
    if job == Job::Move {
        findings.extend(triggers::check(db, session, &tables).await?);
        findings.extend(virtual_columns::check(db.role, &tables));
        findings.extend(unlogged::check(&tables));
        findings.extend(capture::unbounded_log(session).await?);
        findings.extend(neighbours::subscriptions(session, &tables).await?);
        let consumers = neighbours::consumers(db, session, &tables).await?;
        findings
            .extend(consumers.into_iter().chain(neighbours::jobs(session).await?).map(for_later));
    }
    Ok(findings)
}

/// `pairs` are those of the source's `tables` that the target has too.
pub async fn of_pair(
    from: &Side<'_>,
    to: &Side<'_>,
    tables: &[&Relation],
    pairs: &[(&Relation, &Relation)],
    job: Job,
) -> Result<Vec<Finding>> {
    let (mut here, mut there) = tokio::try_join!(from.db.session(), to.db.writers.get())?;
    let mut findings = Vec::from_iter(encoding::check(&from.locale, &to.locale, to));
    findings.extend(large_objects::of_target(to));
    if job == Job::Move {
        let is_supplied = |table: &Relation| pairs.iter().any(|(ours, _)| ours.id == table.id);
        let created: Vec<_> = tables.iter().copied().filter(|table| !is_supplied(table)).collect();
        findings.extend(access::once_created(&mut here, to.server, &created).await?);
    }
    if pairs.is_empty() {
        return Ok(findings);
    }
    let supplied: Vec<_> = pairs.iter().map(|(_, theirs)| *theirs).collect();
    findings.extend(supplied::shapes(pairs, job));
    findings.extend(supplied::rows(&mut there, &supplied).await?);
    findings.extend(access::check(&mut there, to.server, &supplied, job).await?);
    findings.extend(triggers::check(to.db, &mut there, &supplied).await?);
    findings.extend(sequences::of_supplied(&mut here, &mut there, pairs).await?);
    if job == Job::Copy {
        findings.extend(replica_role::check(&mut there).await?);
    }
    findings.extend(writes::check(&mut there, &supplied).await?);
    Ok(findings)
}

/// As a parameter of type `oid[]`.
fn ids(relations: &[&Relation]) -> String {
    array(relations.iter().map(|relation| relation.id.to_string()))
}
