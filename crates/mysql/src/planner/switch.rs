//! What has to hold before writes change sides.

use segue_core::findings::of_way_back;
use segue_core::{Finding, Result, Role, Severity, Table};

use super::{accounts, side};
use crate::MySql;

pub async fn check(
    from: &MySql,
    to: &MySql,
    tables: &[Table],
    way_back: bool,
) -> Result<Vec<Finding>> {
    let mut findings = if way_back { no_way_back(from, to, tables).await? } else { Vec::new() };
    let mut harms = accounts::lockouts(from, to).await?;
    // Going back is the emergency exit, which other people's troubles must not bar.
    if from.role == Role::Target {
        harms.iter_mut().for_each(|finding| finding.severity = Severity::Warning);
    }
    findings.extend(harms);
    Ok(findings)
}

/// Finds what would keep changes from flowing back, once writes have gone to `to`.
pub async fn no_way_back(from: &MySql, to: &MySql, tables: &[Table]) -> Result<Vec<Finding>> {
    let mut findings = side::check_writing(from, tables).await?;
    if findings.is_empty() {
        findings.extend(side::check_guarding(from).await?);
    }
    findings.extend(side::check_streaming(to).await?);
    Ok(findings.into_iter().map(of_way_back).collect())
}
