//! Within one engine: what is left of its own planner's work once the spec has changed tables.

use segue_core::design::Design;
use segue_core::{Engine, Phase, Plan, Step};

use crate::pair::{Origin, Pair};
use crate::report::Report;

/// The labels of the steps that a table's design stands in for.
const DESIGNED: [&str; 12] = [
    "CHECK",
    "COLLECTION",
    "COMMENT ON COLUMN",
    "COMMENT ON TABLE",
    "CONSTRAINT",
    "DEFAULT",
    "FK CONSTRAINT",
    "FOREIGN KEY",
    "INDEX",
    "OWNER OF SEQUENCE",
    "SEQUENCE",
    "TABLE",
];
const FOREIGN_KEYS: [&str; 2] = ["FK CONSTRAINT", "FOREIGN KEY"];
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
    let functions: Vec<_> =
        plan.steps.iter().filter(|it| is_any(it, &["FUNCTION"])).cloned().collect();
    plan.steps.retain_mut(|step| {
        match pairs.iter().find(|pair| step.table.as_ref() == Some(&pair.from.name)) {
            Some(pair) if pair.is_rekeyed && is_any(step, &FOREIGN_KEYS) => return false,
            Some(pair) if pair.origin == Origin::Native => {}
            Some(_) if is_any(step, &DESIGNED) => {
                if is_any(step, &["TABLE ATTACH"]) {
                    report.lose(
                        &step.label,
                        "a partition that the spec changes is a table by itself",
                    );
                }
                return false;
            }
            Some(pair) => retarget(step, pair),
            None => {}
        }
        // MongoDB's views are no different.
        let is_program = is_any(step, &PROGRAMS)
            || (report.engines[1] == Engine::Mongo && is_any(step, &["VIEW"]));
        !is_program || survives(step, &with_callees(step, &functions), pairs, report)
    });
}

/// Gives a step on a renamed table the new name. Only with its schema is a name sure to be one.
fn retarget(step: &mut Step, pair: &Pair) {
    let (from, to) = (&pair.from.name, &pair.to.name);
    if from.schema.is_empty() || from == to {
        return;
    }
    // Either part may or may not be in quotes.
    let quoted = |part: &str| format!("\"{}\"", part.replace('"', "\"\""));
    let spellings = |part: &str| [part.to_owned(), quoted(part)];
    let new = format!("{}.{}", quoted(&to.schema), quoted(&to.name));
    for schema in spellings(&from.schema) {
        for name in spellings(&from.name) {
            for end in [" ", ";", "\n"] {
                step.sql =
                    step.sql.replace(&format!(" {schema}.{name}{end}"), &format!(" {new}{end}"));
            }
        }
    }
}

/// A trigger's statement, with those of the functions that it runs.
fn with_callees(step: &Step, functions: &[Step]) -> String {
    let is_called = |function: &&Step| {
        let signature = function.label.split('(').next().unwrap_or_default();
        step.table.is_some() && mentions(&step.sql, signature.trim_start_matches("FUNCTION "))
    };
    functions.iter().filter(is_called).fold(step.sql.clone(), |all, it| all + " " + &it.sql)
}

/// Reports `step` as lost if `sql`, which it runs, names something that the target will lack.
fn survives(step: &Step, sql: &str, pairs: &[Pair], report: &mut Report) -> bool {
    let missing_name = |pair: &Pair| {
        let (table, is_named) = (&pair.from.name, mentions(sql, &pair.from.name.name));
        if is_named && pair.to.name != *table {
            return Some(table.to_string());
        }
        let is_gone = |name: &&String| pair.to.column(name).is_none() && mentions(sql, name);
        let column = pair.from.columns.iter().map(|column| &column.name).find(is_gone)?;
        (is_named || step.table.as_ref() == Some(table)).then(|| format!("{table}.{column}"))
    };
    let Some(name) = changed(pairs).find_map(missing_name) else { return true };
    report.lose(&step.label, format!("it names {name}, which the spec changes"));
    false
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
    let rest = native.split_off(place.unwrap_or(native.len())).into_iter();
    // Defaults may draw on any sequence that belongs to no table.
    let (sequences, rest): (Vec<_>, Vec<_>) =
        rest.partition(|it| it.table.is_none() && is_any(it, &["SEQUENCE "]));
    native.extend([sequences, early, rest].concat());
    native.append(&mut late);
    native
}

/// The indexes and constraints of changed tables that only their own statements describe.
pub fn verbatim(design: &Design, pairs: &[Pair], report: &mut Report) -> Vec<Step> {
    let mut steps = Vec::new();
    for other in &design.others {
        let pair = pairs.iter().find(|pair| Some(&pair.from.name) == other.table.as_ref());
        let is_key = other.label.starts_with("FOREIGN KEY");
        let is_ours =
            |pair: &&Pair| pair.origin == Origin::Translated || (pair.is_rekeyed && is_key);
        let Some(pair) = pair.filter(is_ours) else { continue };
        let Some(sql) = &other.sql else {
            if UNDESIGNED.iter().any(|kind| other.label.starts_with(kind)) {
                report.lose(&other.label, "Segue defines the table anew, for the spec");
            }
            continue;
        };
        let mut step = Step::new(Phase::Constraints, &other.label, sql).of(&pair.from.name);
        retarget(&mut step, pair);
        if survives(&step, &step.sql, pairs, report) {
            steps.push(step);
        }
    }
    steps
}
