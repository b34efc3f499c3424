//! What has to hold before writes change sides, between two engines.

use segue_core::findings::of_way_back;
use segue_core::{Designer, Direction, Finding, Result, Role, Severity, Table};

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
    Ok(findings)
}

pub async fn check_receiving(
    translator: &Translator,
    direction: Direction,
) -> Result<Vec<Finding>> {
    let (_, to) = sides(translator, direction);
    to.check_writing(&to.tables().await?).await
}
