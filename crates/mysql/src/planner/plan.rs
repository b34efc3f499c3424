//! Studies each side, and then both together.

use segue_core::findings::{blocker, from_error};
use segue_core::{Catalog, Job, Plan, Result};

use super::pair::Pair;
use super::side;
use super::text::port::{Crossing, Port};
use crate::MySql;

pub async fn make(source: &MySql, target: &MySql, job: Job) -> Result<Plan> {
    let (from, to) = tokio::try_join!(side::examine(source, job), side::examine(target, job))?;
    let mut plan = Plan { creates_target: to.usable && !to.exists, ..Plan::default() };
    if from.usable && to.exists && same_database(source, target).await? {
        let message = "the source and the target are the same database";
        plan.findings.push(blocker(
            "same-database",
            message,
            "name another database or server with --to",
        ));
        return Ok(plan);
    }
    plan.findings.extend([from.findings, to.findings].concat());
    if from.usable {
        match source.objects().await {
            Ok(objects) => {
                plan.definitions = objects.definitions(source.name());
                plan.tables = source.tables().await?;
                if to.usable {
                    Pair { source, target, job, objects: &objects }.study(&mut plan).await?;
                }
            }
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => {
                let remedy = side::grant(source, "SELECT, SHOW VIEW").await?;
                plan.findings.push(from_error("read:definitions", error, &remedy));
            }
        }
    }
    plan.findings.sort_by_key(|finding| finding.severity);
    Ok(plan)
}

/// Addresses can differ for one server, and identifiers be equal for clones. Locks do not lie.
async fn same_database(source: &MySql, target: &MySql) -> Result<bool> {
    let (mut here, mut there) = tokio::try_join!(source.session(), target.session())?;
    let lock = format!("LEFT(CONCAT('segue_{:x}', SHA2(DATABASE(), 256)), 64)", fastrand::u64(..));
    here.discard();
    here.run(format!("DO GET_LOCK({lock}, 0)")).await?;
    there.holds(&format!("IS_USED_LOCK({lock}) IS NOT NULL")).await
}

/// How definitions get from one server to the other, and the collation of a new target database.
pub async fn port_between(source: &MySql, target: &MySql) -> Result<(Port, String)> {
    let (mut here, mut there) = tokio::try_join!(source.session(), target.server_session())?;
    let crossing = match (here.is_mariadb(), there.is_mariadb()) {
        (true, false) => Crossing::ToMySql,
        (false, true) => Crossing::ToMariaDb,
        _ => Crossing::SameFamily,
    };
    let (ours, theirs) =
        tokio::try_join!(side::collations(&mut here), side::collations(&mut there))?;
    let port = Port::new(crossing, &ours, &theirs);
    let collation = here.value("SELECT @@collation_database").await?.unwrap_or_default();
    let collation = port.collation(&collation).to_owned();
    Ok((port, collation))
}
