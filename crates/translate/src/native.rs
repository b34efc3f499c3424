//! Within one engine: what is left of its own planner's work once the spec has changed tables.

use segue_core::design::Design;
use segue_core::{Phase, Plan, Step};

use crate::pair::{Origin, Pair};
use crate::report::Report;

/// The labels of the steps that a table's design stands in for.
const DESIGNED: [&str; 10] = [
    "CHECK",
    "COMMENT ON COLUMN",
    "COMMENT ON TABLE",
    "CONSTRAINT",
    "DEFAULT",
    "FK CONSTRAINT",
    "FOREIGN KEY",
    "INDEX",
    "SEQUENCE",
    "TABLE",
];
/// Servers take these as text, and find out what is missing only when they run.
const PROGRAMS: [&str; 4] = ["TRIGGER", "FUNCTION", "PROCEDURE", "EVENT"];
/// The labels of what a table's own statement says, and its design cannot.
const UNDESIGNED: [&str; 3] = ["CHECK ", "DEFERRAL OF ", "ON CONFLICT OF "];
/// The findings that compare a table with the target's of the same name.
const COMPARISONS: [&str; 4] = ["columns", "key", "rows", "table-kind"];

fn changed(pairs: &[Pair]) -> impl Iterator<Item = &Pair> + Clone {
    pairs.iter().filter(|pair| pair.origin != Origin::Native)
}

fn is_any(step: &Step, kinds: &[&str]) -> bool {
    kinds.iter().any(|kind| step.label.starts_with(kind))
}

pub fn mentions(sql: &str, name: &str) -> bool {
    let (sql, name) = (sql.to_lowercase(), name.to_lowercase());
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    sql.match_indices(&name).any(|(at, _)| {
        !sql[..at].ends_with(is_word) && !sql[at + name.len()..].starts_with(is_word)
    })
}

/// Takes out of `plan` what concerns only the changed tables, and the programs that they break.
pub fn prune(plan: &mut Plan, pairs: &[Pair], report: &mut Report) {
    let is_changed = |name: &_| changed(pairs).any(|pair| pair.from.name == *name);
    plan.supplied.retain(|name| !is_changed(name));
    plan.findings.retain(|finding| {
        let Some((kind, table)) = finding.id.split_once(':') else { return true };
        !(COMPARISONS.contains(&kind) && changed(pairs).any(|it| it.from.name.to_string() == table))
    });
    plan.steps.retain(|step| {
        if step.table.as_ref().is_some_and(is_changed) && is_any(step, &DESIGNED) {
            if is_any(step, &["TABLE ATTACH"]) {
                report.lose(&step.label, "a partition that the spec changes is a table by itself");
            }
            return false;
        }
        let broken = changed(pairs).find_map(|pair| missing_name(step, pair));
        let broken = broken.filter(|_| is_any(step, &PROGRAMS));
        broken
            .inspect(|name| {
                report.lose(&step.label, format!("it names {name}, which the spec changes"))
            })
            .is_none()
    });
}

/// A name of `pair`'s that `step` uses and the target will lack.
fn missing_name(step: &Step, pair: &Pair) -> Option<String> {
    let table = &pair.from.name;
    if step.table.as_ref() != Some(table) && !mentions(&step.sql, &table.name) {
        return None;
    }
    let is_gone = |name: &&String| pair.to.column(name).is_none() && mentions(&step.sql, name);
    let column = pair.from.columns.iter().map(|column| &column.name).find(is_gone);
    (pair.to.name != *table).then(|| table.to_string()).or(column.map(|it| format!("{table}.{it}")))
}

/// Puts the steps that create changed tables before the first of the native ones that needs them.
pub fn merge(mut native: Vec<Step>, own: Vec<Step>, pairs: &[Pair]) -> Vec<Step> {
    let needs_them = |step: &Step| {
        let is_about = |pair: &Pair| {
            // A function needs a table only if it takes or returns its rows.
            let head = step.sql.split(" AS ").next().unwrap_or_default();
            let needing =
                if is_any(step, &["VIEW", "MATERIALIZED VIEW"]) { &step.sql } else { head };
            step.table.as_ref() == Some(&pair.from.name)
                || (is_any(step, &["VIEW", "MATERIALIZED VIEW", "FUNCTION"])
                    && mentions(needing, &pair.from.name.name))
        };
        changed(pairs).any(is_about)
    };
    let (early, mut late): (Vec<_>, Vec<_>) =
        own.into_iter().partition(|it| it.phase == Phase::Tables);
    let place = native.iter().position(|step| step.phase == Phase::Tables && needs_them(step));
    // Whatever refers to a key comes after it, by its phase.
    let rest = native.split_off(place.unwrap_or(native.len()));
    native.extend(early.into_iter().chain(rest));
    native.append(&mut late);
    native
}

/// The indexes and constraints of changed tables that only their own statements describe.
pub fn verbatim(design: &Design, pairs: &[Pair], report: &mut Report) -> Vec<Step> {
    let mut steps = Vec::new();
    for other in &design.others {
        let pair = pairs.iter().find(|pair| Some(&pair.from.name) == other.table.as_ref());
        let Some(pair) = pair.filter(|pair| pair.origin == Origin::Translated) else { continue };
        let Some(sql) = &other.sql else {
            if UNDESIGNED.iter().any(|kind| other.label.starts_with(kind)) {
                report.lose(&other.label, "Segue defines the table anew, for the spec");
            }
            continue;
        };
        let step = Step::new(Phase::Constraints, &other.label, sql).of(&pair.from.name);
        match missing_name(&step, pair) {
            Some(name) => {
                report.lose(&other.label, format!("it names {name}, which the spec changes"))
            }
            None => steps.push(step),
        }
    }
    steps
}

/// Whether a native step that fails on the target does so because of the spec. Its planner has
/// tried it already, so any other reason is of the rehearsal's own making.
pub fn is_affected(step: &Step, pairs: &[Pair], lost: &[String]) -> bool {
    let names = changed(pairs).map(|pair| pair.from.name.name.as_str());
    let lost = lost.iter().filter_map(|label| label.rsplit(['.', ' ']).next());
    names.chain(lost.map(|name| name.trim_matches('"'))).any(|name| mentions(&step.sql, name))
}
