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
    let mut findings = Vec::new();
    if way_back {
        findings.extend(side::check_writing(from, tables).await?);
        findings.extend(side::check_streaming(to).await?);
        findings = findings.into_iter().map(of_way_back).collect();
    }
    let mut harms = accounts::lockouts(from, to).await?;
    // Going back is the emergency exit, which other people's troubles must not bar.
    if from.role == Role::Target {
        harms.iter_mut().for_each(|finding| finding.severity = Severity::Warning);
    }
    findings.extend(harms);
    Ok(findings)
}
