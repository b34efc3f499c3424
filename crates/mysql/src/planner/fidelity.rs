//! What would arrive altered, or not at all, although the target takes every step.

use std::collections::{BTreeMap, BTreeSet};

use segue_core::findings::{blocker, some_of, warning};
use segue_core::{Finding, Job, Result, Table};

use super::program::Program;
use super::script::Script;
use super::text::edit::tokens;
use crate::MySql;
use crate::catalog::details;
use crate::sql::{qualified, table_name};

pub async fn check(
    source: &MySql,
    target: &MySql,
    script: &Script<'_>,
    tables: &[Table],
) -> Result<Vec<Finding>> {
    let created = |table: &&Table| script.tables.iter().any(|(name, _)| *name == table.name.name);
    let created: Vec<_> = tables.iter().filter(created).collect();
    let mut findings = collations(script);
    findings.extend(dynamic_sql(script, target.name()));
    if source.session().await?.is_mariadb() {
        findings.extend(created.iter().filter_map(|table| misprinted(script, table)));
    }
    findings.extend(settings(source, target, &created).await?);
    Ok(findings)
}

/// Finds the events that run on the source, and would not on the target.
pub async fn idle_events(
    source: &MySql,
    target: &MySql,
    script: &Script<'_>,
    job: Job,
) -> Result<Option<Finding>> {
    let events = script.programs.iter().filter(|it| it.is_enabled_event());
    let events: Vec<_> = events.map(Program::label).collect();
    let schedules = "@@event_scheduler = 'ON'";
    if events.is_empty()
        || !source.session().await?.holds(schedules).await?
        || target.server_session().await?.holds(schedules).await?
    {
        return Ok(None);
    }
    let message =
        format!("the target's event scheduler is off, so {} would not run", some_of(&events));
    let fix = "on the target: SET GLOBAL event_scheduler = ON; and set it in its configuration";
    Ok(Some(match job {
        Job::Move => Finding::choice("event-scheduler", message, fix, "move them all the same"),
        Job::Copy => warning("event-scheduler", message, fix),
    }))
}

fn collations(script: &Script<'_>) -> Vec<Finding> {
    let mut users = BTreeMap::<_, BTreeSet<_>>::new();
    for (name, parts) in &script.tables {
        for clause in parts.body.iter().chain([&parts.options]) {
            for collation in script.port.substituted(clause) {
                users.entry(collation).or_default().insert(table_name(name).to_string());
            }
        }
    }
    let finding = |(collation, tables): (String, BTreeSet<String>)| {
        let (tables, other) = (some_of(&Vec::from_iter(tables)), script.port.collation(&collation));
        Finding::choice(
            format!("collation:{collation}"),
            format!("the target lacks the collation {collation}, which is used in {tables}"),
            "create those tables on the target yourself, with a collation of your choice",
            format!("use {other}, which sorts and compares a few characters otherwise"),
        )
    };
    users.into_iter().map(finding).collect()
}

fn dynamic_sql(script: &Script<'_>, database: &str) -> Vec<Finding> {
    let (renaming, old) = (script.renaming(database), script.source_database);
    let stale =
        script.programs.iter().filter(|it| renaming.misses(&it.create(false), it.sql_mode()));
    let finding = |program: &Program| {
        Finding::choice(
            format!("database-name:{}", table_name(&program.name)),
            format!("{} has the database's name {old} in a string", program.label()),
            format!("take the name out on the source, or call the target {old} too"),
            format!("keep the string, so that as SQL it would still reach {old}"),
        )
    };
    stale.map(finding).collect()
}

/// MariaDB prints definitions in three-byte UTF-8, with a stand-in for whatever does not fit.
fn misprinted(script: &Script<'_>, table: &Table) -> Option<Finding> {
    let (_, parts) = script.tables.iter().find(|(name, _)| *name == table.name.name)?;
    let mut columns = details(table).attributes.iter().zip(&parts.body);
    let (column, _) = columns.find(|(column, clause)| {
        let is_wide = matches!(column.charset.as_deref(), Some("utf8mb4" | "utf16" | "utf32"));
        let tokens = tokens(clause, "");
        let default =
            tokens.windows(2).find(|pair| pair[0].is("DEFAULT")).map_or("", |pair| pair[1].text);
        clause.contains(char::REPLACEMENT_CHARACTER) || (is_wide && default.contains('?'))
    })?;
    let (table, column) = (&table.name, &column.name);
    Some(Finding::choice(
        format!("misprinted:{table}"),
        format!("the source may not print the default of {table}.{column} as it is"),
        "if it holds an emoji or raw bytes, create the table on the target yourself",
        "take it as printed, where '?' is just that",
    ))
}

async fn settings(source: &MySql, target: &MySql, tables: &[&Table]) -> Result<Vec<Finding>> {
    let folds = "SELECT @@lower_case_table_names";
    let mut there = target.server_session().await?;
    let (ours, theirs) = (source.session().await?.value(folds).await?, there.value(folds).await?);
    let names = |is_affected: fn(&Table) -> bool| -> Vec<_> {
        tables.iter().filter(|table| is_affected(table)).map(|it| qualified(&it.name)).collect()
    };
    let mut findings = Vec::new();
    let mixed = names(|table| table.name.name != table.name.name.to_lowercase());
    if theirs.as_deref() == Some("1") && !mixed.is_empty() {
        findings.push(blocker(
            "name-case",
            format!("the target would turn {} into lower case", some_of(&mixed)),
            "use a target with lower_case_table_names=0, or rename them in a spec file",
        ));
    } else if theirs.as_deref() == Some("0") && ours != theirs {
        findings.push(warning(
            "name-case",
            "the source ignores the case of tables' names, and the target does not",
            "spell them as they are stored, or use a target with lower_case_table_names=1",
        ));
    }
    let keyless = names(|table| details(table).indexes.iter().all(|index| index.name != "PRIMARY"));
    let adds_keys = "SHOW VARIABLES LIKE 'sql_generate_invisible_primary_key'";
    if !keyless.is_empty() && there.rows(adds_keys).await?.iter().any(|row| row.flag(1)) {
        findings.push(blocker(
            "generated-key",
            format!("the target would add a key column to {}", some_of(&keyless)),
            "on the target: SET GLOBAL sql_generate_invisible_primary_key = OFF;",
        ));
    }
    Ok(findings)
}
