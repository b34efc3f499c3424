//! Large objects belong to no table, so neither the stream nor the fence knows them.

use segue_core::findings::{blocker, some_of};
use segue_core::{Finding, Job, Result};

use crate::Postgres;
use crate::planner::plan::Side;
use crate::planner::roles::Roles;
use crate::planner::server::Server;
use crate::session::Session;
use crate::sql::quote_ident;

pub async fn of_source(
    db: &Postgres,
    session: &mut Session,
    server: &Server,
    job: Job,
) -> Result<Vec<Finding>> {
    let sql = "
        SELECT pg_get_userbyid(lomowner), bool_and(pg_has_role(lomowner, 'USAGE') OR EXISTS (
            SELECT FROM aclexplode(lomacl) a WHERE a.privilege_type = 'SELECT'
              AND CASE a.grantee WHEN 0 THEN true ELSE pg_has_role(a.grantee, 'USAGE') END))
        FROM pg_largeobject_metadata GROUP BY 1";
    let owners = session.rows(sql, &[]).await?;
    let everything = db.selection.is_everything();
    let mut findings = Vec::new();
    if !owners.is_empty() && (job == Job::Move || !everything) {
        findings.push(unfenced(db));
    }
    let account = quote_ident(&server.account);
    for owner in owners.iter().filter(|owner| everything && !owner.flag(1)) {
        let (id, owner) = (owner.text(0), quote_ident(owner.text(0)));
        findings.push(blocker(
            format!("read-large-objects:{id}"),
            format!("{account} may not read the large objects of {owner}"),
            format!("on the source: GRANT {owner} TO {account};"),
        ));
    }
    Ok(findings)
}

/// Carrying makes the sides equal, which would delete the target's own.
pub fn of_target(target: &Side) -> Option<Finding> {
    let has_some = target.roles.values().any(|role| role.owns_large_objects);
    (has_some && target.db.selection.is_everything()).then(|| {
        blocker(
            "target-large-objects",
            "the target already holds large objects",
            "use another database, or delete them on the target: \
             SELECT lo_unlink(oid) FROM pg_largeobject_metadata;",
        )
    })
}

pub fn at_switch(from: &Postgres, here: &Roles, there: &Roles) -> Option<Finding> {
    let users: Vec<_> = here.values().filter(|role| role.has_large_objects).collect();
    let mut finding = (!users.is_empty()).then(|| unfenced(from))?;
    let is_lost = |name: &&String| {
        there.get(*name).is_none_or(|role| here[*name].owns_large_objects && !role.ours)
    };
    let lost: Vec<_> = users.iter().map(|role| &role.name).filter(is_lost).collect();
    if from.selection.is_everything() && !lost.is_empty() {
        finding.message += &format!("; they cannot be given or granted to {}", some_of(&lost));
    }
    Some(finding)
}

fn unfenced(db: &Postgres) -> Finding {
    if db.selection.is_everything() {
        Finding::choice(
            "large-objects",
            format!("the {} has large objects, and the fence cannot stop writes to them", db.role),
            "turn them into bytea columns first",
            "have them compared and carried inside the pause, which grows with their size; \
             you must then see to it that nothing writes them on the closed side",
        )
    } else {
        Finding::choice(
            "large-objects",
            format!(
                "the {} has large objects, which do not go with a selection of tables",
                db.role
            ),
            "take the whole database",
            "leave them behind",
        )
    }
}
