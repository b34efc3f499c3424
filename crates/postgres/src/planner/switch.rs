//! What has to hold before writes change sides.

use segue_core::{Finding, Result, Role, Severity, Table};

use super::checks::{
    capture, large_objects, lockout, neighbours, replica_role, role_drift, triggers,
    virtual_columns, writes,
};
use super::{refresh, roles, selected};
use crate::Postgres;
use crate::catalog::relation;

pub async fn check(
    from: &Postgres,
    to: &Postgres,
    tables: &[Table],
    way_back: bool,
) -> Result<Vec<Finding>> {
    let way_back =
        async { if way_back { no_way_back(from, to, tables).await } else { Ok(vec![]) } };
    let (mut findings, mut harms) = tokio::try_join!(way_back, harms(from, to, tables))?;
    // Going back is the emergency exit, which other people's troubles must not bar.
    if from.role == Role::Target {
        harms.iter_mut().for_each(|finding| finding.severity = Severity::Warning);
    }
    findings.extend(harms);
    Ok(findings)
}

pub async fn firing_twice(receiving: &Postgres) -> Result<Vec<Finding>> {
    let (relations, mut session) = tokio::try_join!(receiving.relations(), receiving.session())?;
    triggers::check(receiving, &mut session, &selected(receiving, &relations)).await
}

async fn harms(from: &Postgres, to: &Postgres, tables: &[Table]) -> Result<Vec<Finding>> {
    let (mut here, mut there) = tokio::try_join!(from.session(), to.session())?;
    let (users, known) = tokio::try_join!(roles::read(&mut here), roles::read(&mut there))?;
    let relations: Vec<_> = tables.iter().map(relation).collect();
    let mut findings = lockout::check(&users, &known, to);
    findings.extend(role_drift::check(&users, &known, to));
    findings.extend(neighbours::consumers(from, &mut here, &relations).await?);
    findings.extend(neighbours::subscriptions(&mut here, &relations).await?);
    findings.extend(neighbours::jobs(&mut here).await?);
    findings.extend(large_objects::at_switch(from, &users, &known));
    if to.role == Role::Source {
        findings.extend(refresh::stale_views(to).await?);
    }
    Ok(findings)
}

async fn no_way_back(from: &Postgres, to: &Postgres, tables: &[Table]) -> Result<Vec<Finding>> {
    let takes_changes = async {
        // Pooled connections would not show defaults that have changed since they were opened.
        let mut session = from.sibling(from.config.database()).writers.get().await?;
        let relations: Vec<_> = tables.iter().map(relation).collect();
        let mut findings = writes::check(&mut session, &relations).await?;
        findings.extend(replica_role::check(&mut session).await?);
        findings.extend(triggers::check(from, &mut session, &relations).await?);
        if from.role == Role::Source {
            findings.extend(neighbours::all_tables(from, &mut session).await?);
        }
        Ok(findings)
    };
    let gives_changes = async {
        let mut findings = capture::check(to).await?;
        if to.session().await?.server_version() >= 18 {
            findings.extend(virtual_columns::check(to.role, &selected(to, &to.relations().await?)));
        }
        Ok(findings)
    };
    let (mut findings, more): (Vec<_>, Vec<_>) = tokio::try_join!(takes_changes, gives_changes)?;
    findings.extend(more);
    Ok(findings.into_iter().map(capture::of_way_back).collect())
}
