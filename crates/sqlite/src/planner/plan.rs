//! Planning the steps between two files, and rehearsing them in memory.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;

use rusqlite::Connection;
use segue_core::findings::{blocker, warning};
use segue_core::{Accepted, Catalog, Finding, Job, Phase, Plan, Result, Step, Table};

use super::file::{self, Settings};
use super::{crossing, side};
use crate::Sqlite;
use crate::catalog::{self, Object, Schema, relation};
use crate::error::{Fault, Outcome};
use crate::sql::{column_list, quote_ident};

pub async fn make(source: &Sqlite, target: &Sqlite, job: Job, accepted: &Accepted) -> Result<Plan> {
    let mut plan = Plan::default();
    let mut exists = [None; 2];
    for (database, exists) in [source, target].into_iter().zip(&mut exists) {
        *exists = side::reach(database).await?.map_err(|why| plan.findings.push(why)).ok();
        if *exists == Some(true) {
            plan.findings.extend(side::examine(database, job).await?);
        }
    }
    plan.creates_target = exists[1] == Some(false);
    let file = |side: &Sqlite| side.path().metadata().ok().map(|it| (it.dev(), it.ino()));
    if exists[0].is_some() && file(source) == file(target) {
        let message = "the source and the target are the same file";
        plan.findings = vec![blocker("same-database", message, "name another file after --to")];
    } else if exists[0].is_some() {
        (plan.tables, plan.definitions) = (source.tables().await?, source.definitions().await?);
        let theirs = if exists[1] == Some(true) {
            supplied(source, target, job, &mut plan).await?;
            target.query(|connection, _| Schema::read(connection)).await?
        } else {
            Schema(Vec::new())
        };
        let accepted = accepted.clone();
        let script = source.query(move |c, this| script(c, this, &theirs, &accepted));
        let (steps, findings) = script.await?;
        plan.steps = steps;
        plan.findings.extend(findings);
    }
    plan.findings.sort_by_key(|finding| finding.severity);
    Ok(plan)
}

/// Checks the tables that the target has already.
async fn supplied(source: &Sqlite, target: &Sqlite, job: Job, plan: &mut Plan) -> Result<()> {
    let encoding = |connection: &Connection, _: &Sqlite| Ok(Settings::read(connection)?.encoding);
    let (ours, theirs) = tokio::try_join!(source.query(encoding), target.query(encoding))?;
    if ours != theirs {
        plan.findings.push(blocker(
            "encoding",
            format!("the source's text is in {ours}, and the target's in {theirs}"),
            "name a file that does not exist after --to",
        ));
    }
    let there = target.query(|connection, _| catalog::tables(connection, |_| true)).await?;
    for ours in &plan.tables {
        let Some(theirs) = there.iter().find(|table| table.name == ours.name) else { continue };
        plan.supplied.push(ours.name.clone());
        plan.findings.extend(unlike(ours, theirs, job));
        if target.has_rows(theirs).await? {
            let (table, name) = (&ours.name, quote_ident(&ours.name.name));
            plan.findings.push(blocker(
                format!("rows:{table}"),
                format!("{table} already holds rows on the target"),
                format!(
                    "use another target, or if its rows may go, on the target: DELETE FROM {name};"
                ),
            ));
        }
    }
    Ok(())
}

fn unlike(ours: &Table, theirs: &Table, job: Job) -> Option<Finding> {
    let (table, name) = (&ours.name, quote_ident(&ours.name.name));
    let let_segue = format!("DROP TABLE {name}; and let Segue create it");
    if let Err(error) = theirs.ordered_like(ours) {
        let remedy = format!("give it the source's columns, or on the target: {let_segue}");
        return Some(blocker(
            format!("columns:{table}"),
            format!("on the target, {error}"),
            remedy,
        ));
    }
    // `ANY` keeps every value as it is only in a strict table.
    let has_any = ours.columns.iter().any(|column| column.type_name.eq_ignore_ascii_case("ANY"));
    if has_any && relation(ours).strict && !relation(theirs).strict {
        let message = format!("{table} is not STRICT on the target, and would convert values");
        return Some(blocker(
            format!("columns:{table}"),
            message,
            format!("on the target: {let_segue}"),
        ));
    }
    let is_key = |unique: &catalog::Unique| {
        let is_part =
            |term: &catalog::Term| term.column.as_ref().is_some_and(|it| ours.key.contains(it));
        unique.condition.is_none()
            && unique.terms.len() == ours.key.len()
            && unique.terms.iter().all(is_part)
    };
    (job == Job::Move && ours.is_keyed() && !relation(theirs).uniques.iter().any(is_key)).then(
        || {
            let columns = column_list(ours.key.iter().map(String::as_str));
            let index = quote_ident(&format!("{}_key", table.name));
            blocker(
                format!("key:{table}"),
                format!("on the target, {table} lacks the source's key ({columns})"),
                format!("on the target: CREATE UNIQUE INDEX {index} ON {name} ({columns});"),
            )
        },
    )
}

/// Creates the selected objects, except those whose table or view `theirs` has.
fn script(
    connection: &Connection,
    source: &Sqlite,
    theirs: &Schema,
    accepted: &Accepted,
) -> Outcome<(Vec<Step>, Vec<Finding>)> {
    let schema = Schema::read(connection)?;
    let selected = schema.selected(connection, &source.selection);
    let crossing = crossing::check(connection, &schema, &selected)?;
    let is_left_behind = |object: &Object| {
        let id = crossing::trigger_id(object);
        accepted.covers(&id) && crossing.iter().any(|finding| finding.id == id)
    };
    let there: HashMap<_, _> = theirs.0.iter().map(|object| (object.label(), object)).collect();
    let (stand_in, mut steps, mut findings) = (file::stand_in(theirs)?, Vec::new(), Vec::new());
    // Triggers keep their order, which is the order in which they fire.
    for (kind, phase) in [
        ("table", Phase::Tables),
        ("index", Phase::Indexes),
        ("view", Phase::Constraints),
        ("trigger", Phase::Constraints),
    ] {
        for object in selected.iter().filter(|it| it.kind == kind && !is_left_behind(it)) {
            let (label, host) = (object.label(), object.host_name());
            if ["TABLE", "VIEW"].iter().any(|kind| there.contains_key(&format!("{kind} {host}"))) {
                if there.get(&label).is_none_or(|it| it.definition() != object.definition()) {
                    findings.push(warning(
                        format!("supplied:{label}"),
                        format!(
                            "the target keeps its own {host}, where {label} differs or is missing"
                        ),
                        format!("to get the source's, drop {host} on the target"),
                    ));
                }
                continue;
            }
            if let Err(error) = stand_in.execute_batch(&object.sql) {
                findings.push(blocker(
                    format!("object:{label}"),
                    format!("cannot create {label} on the target: {}", Fault::from(error)),
                    format!("drop or rename what is in its way, or {}", side::leave_out(&host)),
                ));
            }
            let (sql, undo) = (object.sql.clone(), Some(object.drop_statement()));
            steps.push(Step { phase, label, sql, undo, table: object.definition().table });
        }
    }
    Ok((steps, findings))
}
