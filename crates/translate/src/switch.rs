//! What has to hold before writes change sides, between two engines.

use segue_core::findings::of_way_back;
use segue_core::{Designer, Direction, Finding, Kind, Result, Role, Severity, Table};

use crate::Translator;

/// The side that changes leave, and the side that they reach.
fn sides(translator: &Translator, direction: Direction) -> (&dyn Designer, &dyn Designer) {
    match direction.from() {
        Role::Source => (&*translator.source, &*translator.target),
        Role::Target => (&*translator.target, &*translator.source),
    }
}

pub async fn check(
    translator: &Translator,
    direction: Direction,
    tables: &[Table],
    way_back: bool,
) -> Result<Vec<Finding>> {
    let (from, to) = sides(translator, direction);
    let mut findings = Vec::new();
    if way_back {
        findings.extend(from.check_writing(tables).await?);
        findings.extend(to.check_streaming().await?);
        findings = findings.into_iter().map(of_way_back).collect();
    }
    let mut harms = from.check_leaving(tables).await?;
    // Going back is the emergency exit, which other people's troubles must not bar.
    if direction == Direction::Reverse {
        harms.iter_mut().for_each(|finding| finding.severity = Severity::Warning);
    }
    findings.extend(harms);
    if direction == Direction::Forward {
        findings.extend(inexact_references(translator).await?);
    }
    Ok(findings)
}

/// Segue's writer checks no foreign key, so rows that have a parent only under the source's
/// collation may have arrived since the keys were added.
async fn inexact_references(translator: &Translator) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    let (design, moved) =
        tokio::try_join!(translator.target.design(), translator.moved_names(Role::Target))?;
    for table in design.tables.iter().filter(|table| moved.contains(&table.name)) {
        let is_text = |name: &String| {
            table
                .column(name)
                .is_some_and(|it| matches!(it.kind, Kind::Text { .. }) && it.equality.is_exact())
        };
        for key in table.foreign_keys.iter().filter(|key| key.columns.iter().any(is_text)) {
            let Some(values) = translator.target.stray_row(&table.name, key).await? else {
                continue;
            };
            let (label, columns) = (table.label("FOREIGN KEY", &key.name), key.columns.join(", "));
            findings.push(Finding::choice(
                format!("stray:{label}"),
                format!("on the target, {label} does not hold: {columns} = {values} has no exact match in {}", key.parent),
                "on the source, spell it as its parent does",
                "keep the row as it is",
            ));
        }
    }
    Ok(findings)
}

pub async fn check_receiving(
    translator: &Translator,
    direction: Direction,
) -> Result<Vec<Finding>> {
    let (_, to) = sides(translator, direction);
    let (mut tables, moved) =
        tokio::try_join!(to.tables(), translator.moved_names(direction.to()))?;
    tables.retain(|table| moved.contains(&table.name));
    to.check_writing(&tables).await
}
