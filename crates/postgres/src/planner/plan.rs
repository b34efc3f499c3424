//! Studying both sides at once, then planning and rehearsing the steps between them.

use std::collections::{BTreeMap, BTreeSet};

use segue_core::findings::{blocker, from_error};
use segue_core::{Accepted, Finding, Job, Plan, Result, Role};

use super::checks::{self, crossing, supplied};
use super::database::{Locale, Scratch};
use super::rehearsal::rehearse;
use super::roles::{self, Roles};
use super::script::{DATABASE_ACL, Inputs, PUBLIC_ACL, Script};
use super::server::Server;
use super::{large_objects, selected};
use crate::Postgres;
use crate::catalog::Relation;
use crate::dump::{Dump, Object, Program};
use crate::sql::quote_ident;

/// What is known of one database.
pub struct Side<'a> {
    pub db: &'a Postgres,
    pub server: &'a Server,
    pub locale: Locale,
    pub relations: Vec<Relation>,
    pub roles: Roles,
    /// `None` if a finding says why there is none.
    pub dump: Option<Dump>,
}

pub async fn make(
    source: &Postgres,
    target: &Postgres,
    job: Job,
    accepted: &Accepted,
) -> Result<Plan> {
    let mut plan = Plan::default();
    let (source_server, target_server) =
        tokio::try_join!(Server::reach(source), Server::reach(target))?;
    let mut usable = |db: &Postgres, reached: Result<Server, Finding>| {
        let server = reached.map_err(|finding| plan.findings.push(finding)).ok()?;
        plan.findings.extend(checks::connection::pooler(db, &server));
        let standby = checks::connection::standby(db, &server, job);
        standby.map(|finding| plan.findings.push(finding)).is_none().then_some(server)
    };
    let (source_server, target_server) =
        (usable(source, source_server), usable(target, target_server));
    plan.creates_target = target_server.as_ref().is_some_and(|server| !server.has_database);

    let target_exists = target_server.is_some() && !plan.creates_target;
    if source_server.is_some() && target_exists {
        let same = checks::connection::same_database(source, target).await?;
        if let Some(finding) = same {
            plan.findings.push(finding);
            return Ok(plan);
        }
    }
    // Neither branch is cancelled, so that a scratch database is always dropped.
    let (from, scratch) = tokio::join!(
        study(source, source_server.as_ref(), job),
        stand_in(source, source_server.as_ref(), target, target_server.as_ref())
    );
    let scratch = scratch?.and_then(|made| made.map_err(|why| plan.findings.push(why)).ok());
    let rest = async {
        let server = target_server.as_ref().filter(|_| target_exists || scratch.is_some());
        let to = study(scratch.as_ref().map_or(target, |scratch| &scratch.db), server, job).await?;
        let [from, to] = [from?, to].map(|studied| {
            let (side, findings) = studied?;
            plan.findings.extend(findings);
            Some(side)
        });
        match from {
            Some(from) => pair(from, to.as_ref(), target, job, accepted, &mut plan).await,
            None => Ok(()),
        }
    };
    let result = rest.await;
    if let Some(scratch) = scratch {
        scratch.remove().await?;
    }
    plan.findings.sort_by_key(|finding| finding.severity);
    result.map(|()| plan)
}

/// A scratch database, or why there can be none, if the target has to be created.
async fn stand_in(
    source: &Postgres,
    source_server: Option<&Server>,
    target: &Postgres,
    target_server: Option<&Server>,
) -> Result<Option<Result<Scratch, Finding>>> {
    let (Some(_), Some(server @ Server { has_database: false, .. })) =
        (source_server, target_server)
    else {
        return Ok(None);
    };
    let locale = Locale::read(&mut source.session().await?).await?;
    match Scratch::create(target, &locale).await {
        Err(error) if error.is_transient() => Err(error),
        made => Ok(Some(made.map_err(|error| {
            let create = locale.create_statement(target.config.database(), server.version);
            let account = quote_ident(&server.account);
            blocker(
                "create-database",
                format!("cannot create the target database: {error}"),
                format!(
                    "on the target: ALTER ROLE {account} CREATEDB;\n\
                     or create it yourself, with a locale that the server has: \
                     {create} OWNER {account};"
                ),
            )
        }))),
    }
}

/// Describes a side, and runs the checks that need no other.
async fn study<'a>(
    db: &'a Postgres,
    server: Option<&'a Server>,
    job: Job,
) -> Result<Option<(Side<'a>, Vec<Finding>)>> {
    let Some(server) = server else { return Ok(None) };
    let dump = async {
        let dumped = match Program::for_server(server.version).await {
            Ok(_) if server.has_database => Dump::take(db).await,
            program => program.map(|_| Dump::default()),
        };
        match dumped {
            Err(error) if error.is_transient() => Err(error),
            dumped => Ok(dumped),
        }
    };
    let catalog = async {
        let relations = db.relations().await?;
        let mut session = db.session().await?;
        let (locale, roles) = (Locale::read(&mut session).await?, roles::read(&mut session).await?);
        let findings = match db.role {
            Role::Source => checks::of_source(db, &mut session, server, &relations, job).await?,
            Role::Target => Vec::new(),
        };
        Ok((Side { db, server, locale, relations, roles, dump: None }, findings))
    };
    let (dump, (mut side, mut findings), of_server) =
        tokio::try_join!(dump, catalog, checks::of_server(db, server, job))?;
    findings.extend(of_server);
    match dump {
        Ok(dump) => side.dump = Some(dump),
        Err(error) => findings.push(from_error(format!("pg-dump:{}", db.role), error, "fix that")),
    }
    Ok(Some((side, findings)))
}

async fn pair(
    from: Side<'_>,
    to: Option<&Side<'_>>,
    target: &Postgres,
    job: Job,
    accepted: &Accepted,
    plan: &mut Plan,
) -> Result<()> {
    let selection = &from.db.selection;
    let tables = selected(from.db, &from.relations);
    if let Some(to) = to {
        let pairs = supplied::pairs(&tables, &to.relations);
        let leaves = pairs.iter().filter(|(ours, _)| !ours.partitioned);
        plan.supplied = leaves.map(|(ours, _)| ours.name.clone()).collect();
        plan.findings.extend(checks::of_pair(&from, to, &tables, &pairs, job).await?);
    }
    if let Some(dump) = &from.dump {
        let scope = dump.scope(selection, &from.relations);
        plan.definitions = dump.definitions(&scope);
        plan.findings.extend(checks::sequences::unreadable(&from, dump, &scope).await?);
        let (scope, crossings) = crossing::cut(dump, scope, selection);
        plan.findings.extend(crossings);
        if let Some((to, Some(target_dump))) = to.map(|to| (to, &to.dump)) {
            let wanted = wanted(dump, &scope, target_dump);
            plan.findings.extend(supplied::other_definitions(dump, &scope, target_dump));
            let script = Script::build(&Inputs {
                dump,
                wanted: &wanted,
                source_roles: &from.roles,
                whole_database: selection.is_everything(),
                target: to.server,
                target_database: target.config.database(),
                target_dump,
                target_roles: &to.roles,
                target_tablespaces: &tablespaces(to.db).await?,
            });
            let mut failures = script.given_up(accepted);
            rehearse(to.db, &script.tasks, &mut failures).await?;
            let (steps, findings) = script.conclude(&failures, &to.server.account);
            plan.steps = steps;
            plan.findings.extend(findings);
            if selection.is_everything() && from.roles.values().any(|r| r.owns_large_objects) {
                plan.steps.push(large_objects::undo_step());
            }
        }
    }
    let leaves = from.relations.into_iter().filter(|relation| !relation.partitioned);
    let leaves = leaves.filter(|relation| selection.includes(relation.lineage()));
    plan.tables = leaves.map(Relation::into_table).collect();
    Ok(())
}

/// For each object, whether it is in `scope` and neither it nor its host is on the target.
fn wanted(dump: &Dump, scope: &[bool], target: &Dump) -> Vec<bool> {
    let there: BTreeMap<&str, &Object> = target.objects.iter().map(|o| (&*o.name, o)).collect();
    let is_supplied = |place: usize| {
        let mut chain = std::iter::successors(Some(place), |&place| dump.objects[place].host);
        chain.any(|place| {
            let object = &dump.objects[place];
            let Some(theirs) = there.get(object.name.as_str()) else { return false };
            // Every target has these, so having them says nothing of what the user wants.
            let is_given_acl = [PUBLIC_ACL, DATABASE_ACL].contains(&object.name.as_str());
            !(object.is_built_in() || (is_given_acl && theirs.entry.sql != object.entry.sql))
        })
    };
    (0..scope.len()).map(|place| scope[place] && !is_supplied(place)).collect()
}

async fn tablespaces(db: &Postgres) -> Result<BTreeSet<String>> {
    let sql = "SELECT spcname FROM pg_tablespace WHERE has_tablespace_privilege(oid, 'CREATE')
               OR oid = (SELECT dattablespace FROM pg_database WHERE datname = current_database())";
    let rows = db.session().await?.rows(sql, &[]).await?;
    Ok(rows.iter().map(|row| row.text(0).to_owned()).collect())
}
