//! Views, routines, triggers and events whose names are taken on the target.

use std::collections::BTreeSet;

use segue_core::{Finding, Result};

use super::program::Program;
use super::script::Script;
use super::side;
use super::text::edit::tokens;
use crate::MySql;
use crate::catalog::Objects;
use crate::helpers::Helpers;
use crate::sql::table_name;

/// Takes them out of the script, with a finding for each that the target defines otherwise.
/// `guard` is the one that the script's programs have.
pub async fn leave_out(
    target: &MySql,
    script: &mut Script<'_>,
    guard: Option<&Helpers>,
) -> Result<Vec<Finding>> {
    let taken = taken(target).await?;
    let (clashing, free): (Vec<_>, Vec<_>) = std::mem::take(&mut script.programs)
        .into_iter()
        .partition(|it| taken.contains(&folded(&it.label())));
    script.programs = free;
    if clashing.is_empty() {
        return Ok(Vec::new());
    }
    // What the account may not read counts as different.
    let objects = match target.whole().objects().await {
        Err(error) if !error.is_transient() => Objects::default(),
        objects => objects?,
    };
    let (theirs, database) = (Program::all(&objects, target.name(), guard), target.name());
    let finding = |ours: &Program| {
        let twin = theirs.iter().find(|it| folded(&it.label()) == folded(&ours.label()));
        let words = |program| words(script, program, database);
        if twin.is_some_and(|twin| words(twin) == words(ours)) {
            return None;
        }
        let difference = match twin.and_then(|twin| twin.table.as_ref()) {
            Some(table) => format!("on {}", table_name(table)),
            None => "with another definition".to_owned(),
        };
        Some(Finding::choice(
            format!("namesake:{}", table_name(&ours.name)),
            format!("the target already has {}, {difference}", ours.label()),
            format!("rename one of the two, or on the target: {};", ours.drop()),
            "keep the target's, and leave the source's out",
        ))
    };
    Ok(clashing.iter().filter_map(finding).collect())
}

async fn taken(target: &MySql) -> Result<BTreeSet<String>> {
    let sql = "SELECT trigger_name FROM information_schema.triggers
               WHERE trigger_schema = DATABASE()";
    let triggers = target.session().await?.rows(sql).await?;
    let triggers = triggers.iter().map(|row| format!("TRIGGER {}", table_name(row.text(0))));
    let labels = side::object_labels(target).await?.into_iter().chain(triggers);
    Ok(labels.map(|label| folded(&label)).collect())
}

/// Case tells only views apart, and it is also a reason for a label to quote a name.
fn folded(label: &str) -> String {
    if label.starts_with("VIEW ") {
        label.to_owned()
    } else {
        label.to_lowercase().replace('"', "")
    }
}

/// The definition as the target would have it, without its definer, spacing, comments and backquotes.
fn words(script: &Script<'_>, program: &Program, database: &str) -> Vec<String> {
    let create = script.ported(&program.create(false), program.sql_mode(), database);
    let tokens = tokens(&create, program.sql_mode());
    tokens.iter().map(|token| token.text.trim_matches('`').to_owned()).collect()
}
