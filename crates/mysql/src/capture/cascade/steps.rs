//! The paths that a cascade can take from one parent.

use std::collections::{BTreeMap, BTreeSet};

use segue_core::{Finding, Severity};

use crate::catalog::{Action, Attribute, Details, ForeignKey};
use crate::sql::{quote_ident, table_name};

/// InnoDB fails a statement whose cascade goes deeper.
const DEEPEST: usize = 15;
/// Cycles multiply the paths. Beyond this many, a step only reports that it has rows.
const MOST_STEPS: usize = 48;

pub type Schema = BTreeMap<String, Details>;

/// The rows of one table that one foreign key leads to.
pub struct Step<'a> {
    /// The step before, unless it starts at the parent.
    pub from: Option<usize>,
    pub depth: usize,
    pub table: &'a Details,
    pub key: &'a ForeignKey,
    /// The key's columns, each with the one that it refers to.
    pub pairs: Vec<(&'a Attribute, &'a Attribute)>,
    pub effect: Effect,
    /// If not, what happens to its rows and from there on is left unsaid.
    pub is_exact: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Delete,
    /// Takes over the new values of the columns that it refers to.
    Follow,
    SetNull,
}

fn cascades(key: &ForeignKey) -> bool {
    key.on_delete != Action::Restrict || key.on_update != Action::Restrict
}

/// The tables of this database that cascade to `table`.
pub fn parents(table: &Details) -> impl Iterator<Item = &str> {
    let keys = table.foreign_keys.iter().filter(|key| key.parent_database.is_none());
    keys.filter(|key| cascades(key)).map(|key| key.parent.as_str())
}

/// `followed`, and the tables from which a cascade can get to them.
pub fn ancestors<'a>(
    schema: &'a Schema,
    followed: impl Iterator<Item = &'a str>,
) -> BTreeSet<&'a str> {
    let (mut found, mut open) = (BTreeSet::new(), followed.collect::<Vec<_>>());
    while let Some(name) = open.pop() {
        if let Some(table) = schema.get(name).filter(|_| found.insert(name)) {
            open.extend(parents(table));
        }
    }
    found
}

/// Helper objects stay within the moved database.
pub fn outside_parents<'a>(
    schema: &'a Schema,
    followed: impl Iterator<Item = &'a str>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for name in ancestors(schema, followed) {
        for key in schema[name].foreign_keys.iter().filter(|key| cascades(key)) {
            let (Some(database), shown) = (&key.parent_database, table_name(name)) else {
                continue;
            };
            findings.push(Finding::new(
                Severity::Blocker,
                format!("outside-cascade:{shown}"),
                format!(
                    "{shown} has a foreign key that cascades from {database}.{}, which the binary \
                     log does not show",
                    key.parent
                ),
                format!(
                    "ALTER TABLE {} DROP FOREIGN KEY {}",
                    quote_ident(name),
                    quote_ident(&key.name)
                ),
            ));
        }
    }
    findings
}

/// Each step comes after the one that it starts from. Only `relevant` tables are visited.
pub fn steps<'a>(
    schema: &'a Schema,
    relevant: &BTreeSet<&str>,
    parent: &'a Details,
    is_delete: bool,
) -> Vec<Step<'a>> {
    let mut steps: Vec<Step<'a>> = Vec::new();
    let mut from = None;
    loop {
        let before = from.map(|index: usize| &steps[index]);
        let (above, depth) = before.map_or((parent, 1), |step| (step.table, step.depth + 1));
        let is_deleted = before.map_or(is_delete, |step| step.effect == Effect::Delete);
        let mut found = Vec::new();
        let tables = schema.values().filter(|table| relevant.contains(table.name.as_str()));
        for (table, key) in tables.flat_map(|it| it.foreign_keys.iter().map(move |key| (it, key))) {
            let Some(pairs) = pairs(table, key, above) else { continue };
            let effect = match if is_deleted { key.on_delete } else { key.on_update } {
                Action::Restrict => continue,
                Action::SetNull => Effect::SetNull,
                Action::Cascade if is_deleted => Effect::Delete,
                Action::Cascade => Effect::Follow,
            };
            let changes =
                |step: &Step<'_>| pairs.iter().any(|(_, it)| step.key.columns.contains(&it.name));
            // InnoDB refuses to update a table again that the same path has updated.
            let is_updated = path(&steps, from)
                .any(|(_, it)| it.effect != Effect::Delete && it.table.name == table.name)
                || (!is_delete && parent.name == table.name);
            if !is_deleted && (is_updated || !before.is_none_or(changes)) {
                continue;
            }
            let is_exact = steps.len() + found.len() < MOST_STEPS
                && (before.is_none() || is_unique(above, &pairs))
                && (table.name != parent.name || parent.key_index().is_some())
                && (is_deleted || pairs.iter().all(|(_, it)| it.generation.is_none()))
                && (effect != Effect::Follow || pairs.iter().all(|(own, it)| is_alike(own, it)));
            found.push(Step { from, depth, table, key, pairs, effect, is_exact });
        }
        steps.extend(found);
        let goes_on = |index: &usize| steps[*index].is_exact && steps[*index].depth < DEEPEST;
        from = (from.map_or(0, |index| index + 1)..steps.len()).find(goes_on);
        if from.is_none() {
            return steps;
        }
    }
}

/// From a step back to the first, with their numbers.
pub fn path<'s, 'a>(
    steps: &'s [Step<'a>],
    last: Option<usize>,
) -> impl Iterator<Item = (usize, &'s Step<'a>)> {
    std::iter::successors(last, |index| steps[*index].from).map(|index| (index, &steps[index]))
}

/// `None` unless `key` refers to `above`.
fn pairs<'a>(
    table: &'a Details,
    key: &ForeignKey,
    above: &'a Details,
) -> Option<Vec<(&'a Attribute, &'a Attribute)>> {
    if key.parent != above.name || key.parent_database.is_some() {
        return None;
    }
    let referred = |name: &String| {
        above.attributes.iter().find(|it| it.name.to_lowercase() == name.to_lowercase())
    };
    let names = key.columns.iter().zip(&key.parent_columns);
    names.map(|(own, other)| table.attribute(own).zip(referred(other))).collect()
}

/// If it is not, a join finds a child once for each of its parents.
fn is_unique(above: &Details, pairs: &[(&Attribute, &Attribute)]) -> bool {
    let is_referred = |name: &&str| pairs.iter().any(|(_, referred)| referred.name == *name);
    let mut unique = above.indexes.iter().filter(|index| index.is_unique);
    unique.any(|index| index.columns().is_some_and(|columns| columns.iter().all(is_referred)))
}

/// InnoDB hands bytes down, which mean the same value only in the same type.
fn is_alike(own: &Attribute, other: &Attribute) -> bool {
    own.type_name() == other.type_name()
        || (own.data_type == other.data_type
            && ["varchar", "varbinary", "char", "tinyint"].contains(&own.data_type.as_str()))
}
