//! What has to hold before writes change sides.

use segue_core::{Finding, Result, Role, Severity, Table};

use super::checks::{large_objects, lockout, role_drift, triggers};
use super::{one_side, refresh, roles, selected};
use crate::Postgres;

pub async fn check(
    from: &Postgres,
    to: &Postgres,
    tables: &[Table],
    way_back: bool,
) -> Result<Vec<Finding>> {
    // One after the other: side by side they would take the cores that the application is using.
    let mut findings = if way_back { no_way_back(from, to, tables).await? } else { Vec::new() };
    let mut harms = harms(from, to, tables).await?;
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
    let (users, known) = (roles::read(&mut here).await?, roles::read(&mut there).await?);
    let mut findings = lockout::check(&users, &known, to);
    findings.extend(role_drift::check(&users, &known, to));
    findings.extend(one_side::leaving(from, tables).await?);
    findings.extend(large_objects::at_switch(from, &users, &known));
    if to.role == Role::Source {
        findings.extend(refresh::stale_views(to).await?);
    }
    Ok(findings)
}

async fn no_way_back(from: &Postgres, to: &Postgres, tables: &[Table]) -> Result<Vec<Finding>> {
    let mut findings = one_side::writing(from, tables).await?;
    findings.extend(one_side::streaming(to).await?);
    Ok(findings.into_iter().map(segue_core::findings::of_way_back).collect())
}
