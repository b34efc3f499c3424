//! Tries the script in a scratch database, and reports what the target would refuse.

use std::collections::BTreeSet;

use segue_core::findings::blocker;
use segue_core::{Catalog, Finding, Phase, Result, Step, Table};

use super::program::{Program, in_order};
use super::script::Script;
use super::side::Scratch;
use crate::MySql;
use crate::catalog::details;
use crate::error::NO_SUCH_TABLE;
use crate::sql::table_name;

const SUPPLY: &str = "change it on the source, or create the table on the target yourself";

/// Gives the scratch database what the target has already and the script may use.
pub async fn borrow(scratch: &Scratch, target: &MySql) -> Result<()> {
    let objects = target.whole().objects().await?;
    let programs = Program::all(&objects, target.name(), None);
    for table in objects.plain.iter().filter(|object| object.kind == "TABLE") {
        scratch.attempt(&table.create).await?;
    }
    for program in in_order(programs.into_iter().filter(Program::is_named).collect()) {
        scratch
            .attempt(&format!("{};\n{}", program.context.enter(), program.create(false)))
            .await?;
    }
    Ok(())
}

/// `tables` are as the source has them.
pub(super) async fn tables(
    scratch: &Scratch,
    script: &Script<'_>,
    tables: &[Table],
) -> Result<Vec<Finding>> {
    let (mut findings, mut missing) = (Vec::new(), BTreeSet::new());
    for Step { phase, label, sql, table, .. } in script.table_steps(scratch.db.name()) {
        let Some(table) = table.filter(|table| !missing.contains(table)) else { continue };
        let Some(error) = scratch.attempt(&sql).await? else { continue };
        let message = format!("the target refuses {label}: {error}");
        findings.push(blocker(format!("create:{table}"), message, SUPPLY));
        missing.extend((phase == Phase::Tables).then_some(table));
    }
    // A server may take a definition and make something else of it.
    for twin in scratch.db.tables().await? {
        let is_ours = script.tables.iter().any(|(name, _)| *name == twin.name.name);
        let original = tables.iter().find(|table| is_ours && table.name == twin.name);
        if let Some(difference) = original.and_then(|table| difference(script, table, &twin)) {
            let message = format!("as the target would create it, {difference}");
            let remedy = "change the column on the source, or give it a type in a spec file";
            findings.push(blocker(format!("columns:{}", twin.name), message, remedy));
        }
    }
    Ok(findings)
}

fn difference(script: &Script<'_>, table: &Table, twin: &Table) -> Option<String> {
    if let Err(error) = twin.ordered_like(table) {
        return Some(error.message);
    }
    details(table).attributes.iter().zip(&details(twin).attributes).find_map(|(ours, theirs)| {
        let (wanted, found) =
            (script.port.collation(ours.collation.as_ref()?), theirs.collation.as_ref()?);
        let (table, column) = (&table.name, &ours.name);
        (wanted != found).then(|| format!("{table}.{column} has collation {found}, not {wanted}"))
    })
}

/// Returns a finding for each program that fails, with its label. `tables_failed` says that a
/// missing table has been reported already.
pub(super) async fn programs(
    scratch: &Scratch,
    script: &Script<'_>,
    tables_failed: bool,
) -> Result<Vec<(String, Finding)>> {
    let mut refused = Vec::new();
    for program in &script.programs {
        let step = script.program_step(&program.disabled(), scratch.db.name());
        let Some(error) = scratch.attempt(&step.sql).await? else { continue };
        if tables_failed && error.code() == Some(NO_SUCH_TABLE) {
            continue;
        }
        let finding = Finding::choice(
            format!("skip:{}", table_name(&program.name)),
            format!("the target refuses {}: {error}", step.label),
            "change it on the source, or give the target what it lacks",
            "leave it out of the target",
        );
        refused.push((step.label, finding));
    }
    Ok(refused)
}
