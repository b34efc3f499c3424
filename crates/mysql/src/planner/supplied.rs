//! Whether the tables that the target already has can stand in for the source's.

use segue_core::findings::{blocker, warning};
use segue_core::{Catalog, Finding, Job, Plan, Result, Table};

use super::side;
use crate::MySql;
use crate::catalog::details;
use crate::sql::{column_list, qualified, quote_ident};

pub async fn check(target: &MySql, job: Job, plan: &mut Plan) -> Result<()> {
    let mut theirs = target.tables().await?;
    theirs.retain(|table| plan.tables.iter().any(|ours| ours.name == table.name));
    for ours in &plan.tables {
        let Some(theirs) = theirs.iter().find(|table| table.name == ours.name) else { continue };
        plan.supplied.push(ours.name.clone());
        plan.findings.extend(difference(ours, theirs, job));
    }
    plan.findings.extend(side::check_empty(target, &theirs).await?);
    plan.findings.extend(side::check_writing(target, &theirs).await?);
    plan.findings.extend(match job {
        Job::Copy => side::check_untriggered(target, &theirs).await?,
        Job::Move => side::check_guarding(target).await?,
    });
    Ok(())
}

/// Routines and later tables take their database's collation.
pub async fn other_collation(target: &MySql, wanted: &str) -> Result<Option<Finding>> {
    let found = target.session().await?.value("SELECT @@collation_database").await?;
    Ok(found.filter(|found| found != wanted).map(|found| {
        let name = quote_ident(target.name());
        warning(
            "collation",
            format!("the target database has the collation {found}, which its routines will use"),
            format!("on the target: ALTER DATABASE {name} COLLATE {wanted};"),
        )
    }))
}

fn difference(ours: &Table, theirs: &Table, job: Job) -> Option<Finding> {
    let (table, name) = (&ours.name, qualified(&ours.name));
    if let Err(error) = theirs.ordered_like(ours) {
        let remedy = format!(
            "on the target, give it the source's columns\nor: DROP TABLE {name}; and let Segue create it"
        );
        return Some(blocker(
            format!("columns:{table}"),
            format!("on the target, {error}"),
            remedy,
        ));
    }
    let has_key = details(theirs).indexes.iter().any(|index| index.is_unique_on(&ours.key));
    (job == Job::Move && ours.is_keyed() && !has_key).then(|| {
        let columns = column_list(ours.key.iter().map(String::as_str));
        blocker(
            format!("key:{table}"),
            format!("on the target, {table} lacks the source's key ({columns})"),
            format!("on the target: ALTER TABLE {name} ADD UNIQUE ({columns});"),
        )
    })
}
