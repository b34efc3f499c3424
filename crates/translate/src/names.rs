//! Names that the target can have: those of tables and columns are the user's to change.

use std::collections::{HashMap, HashSet};

use segue_core::design::shortened;
use segue_core::{Habits, TableName};

use crate::pair::{Origin, Pair};
use crate::report::Report;

fn folded(habits: Habits, name: &str) -> String {
    if habits.names_ignore_case { name.to_lowercase() } else { name.to_owned() }
}

/// Says whether the target can have them all.
pub fn check(habits: Habits, pairs: &[Pair], report: &mut Report) -> bool {
    let found_before = report.findings.len();
    let (most, target) = (habits.most_name_bytes, report.engines[1]);
    let mut tables = HashMap::new();
    for pair in pairs {
        let (table, name) = (&pair.from.name, &pair.to.name);
        let remedy = format!("give {table} a `rename:` in the spec");
        if let Some(other) = tables.insert((&name.schema, folded(habits, &name.name)), table) {
            let message = format!("{other} and {table} would both be {name} in {target}");
            report.block(format!("name:{table}"), message, remedy);
        } else if name.name.len() > most && pair.origin != Origin::Native {
            let message = format!("the name {name} is longer than the {most} bytes of {target}");
            report.block(format!("name:{table}"), message, remedy);
        }
        let mut columns = HashMap::new();
        for name in
            pair.to.columns.iter().map(|it| &it.name).filter(|_| pair.origin == Origin::Translated)
        {
            let problem = match columns.insert(folded(habits, name), name) {
                Some(other) => format!("cannot be told from {other} in {target}"),
                None if name.len() > most => format!("has more than the {most} bytes of {target}"),
                None => continue,
            };
            report.block(
                format!("name:{table}.{name}"),
                format!("in {table}, the name of column {name} {problem}"),
                format!("give {name} a `rename:` in the spec"),
            );
        }
    }
    report.findings.len() == found_before
}

/// Makes the names of indexes and constraints short enough, and between engines unique in their
/// schema. They are kept where they can be.
pub fn settle(habits: Habits, crosses: bool, pairs: &mut [Pair], views: &[TableName]) {
    let relations = pairs.iter().map(|pair| &pair.to.name).chain(views);
    let mut taken: HashSet<_> =
        relations.map(|it| (it.schema.clone(), it.name.to_lowercase())).collect();
    for pair in pairs.iter_mut().filter(|pair| pair.origin == Origin::Translated) {
        let table = &mut pair.to;
        for index in table.indexes.iter_mut().filter(|index| index.primary && crosses) {
            index.name = format!("{}_pkey", table.name.name);
        }
        let indexes = table.indexes.iter_mut().map(|index| &mut index.name);
        let keys = table.foreign_keys.iter_mut().map(|key| &mut key.name);
        let checks = table.checks.iter_mut().map(|check| &mut check.name);
        for name in keys.chain(checks).chain(indexes).filter(|_| crosses) {
            let candidate = |number: u32| match number {
                0 => name.clone(),
                1 => format!("{}_{name}", table.name.name),
                _ => format!("{}_{name}_{number}", table.name.name),
            };
            let mut candidates =
                (0..).map(|number| shortened(&candidate(number), habits.most_name_bytes));
            let free =
                candidates.find(|it| taken.insert((table.name.schema.clone(), it.to_lowercase())));
            *name = free.expect("numbers outlast names");
        }
    }
}
