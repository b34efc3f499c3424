//! Whether the selection names tables that exist and can move by themselves.

use segue_core::findings::{blocker, from_error};
use segue_core::{Finding, Selection, shell_word};

use crate::catalog::Relation;

pub fn check(selection: &Selection, relations: &[Relation]) -> Vec<Finding> {
    let names: Vec<_> = relations.iter().map(|relation| relation.name.clone()).collect();
    let mistakes = selection.mistakes(&names).into_iter();
    let mut findings: Vec<_> = mistakes.map(|error| from_error("selection", error, "")).collect();
    let (selected, others): (Vec<_>, Vec<_>) =
        relations.iter().partition(|relation| selection.includes(relation.lineage()));
    if selected.is_empty() && findings.is_empty() && !selection.is_everything() {
        findings.push(blocker(
            "selection",
            "the selection leaves no table",
            "exclude fewer tables",
        ));
    }
    for table in &selected {
        let is_parent = |other: &&&Relation| table.ancestors.iter().any(|(id, _)| *id == other.id);
        if let Some(parent) = others.iter().find(is_parent) {
            findings.push(blocker(
                format!("selection:{}", table.name),
                format!("{} is selected without its parent {}", table.name, parent.name),
                format!("select the parent: --tables {}", shell_word(&parent.name.to_string())),
            ));
        }
    }
    for table in &others {
        let is_parent = |other: &&&Relation| table.ancestors.iter().any(|(id, _)| *id == other.id);
        if let Some(parent) = selected.iter().find(is_parent) {
            findings.push(Finding::choice(
                format!("crossing:{}", table.name),
                format!("{} stays, and its parent {} moves", table.name, parent.name),
                "take it out of --exclude-tables",
                "move the parent without its rows",
            ));
        }
    }
    findings
}
