//! Whether what the target already has can stand in for the source's objects.

use std::collections::{BTreeMap, BTreeSet};

use segue_core::findings::{blocker, warning};
use segue_core::{Error, Finding, Job, Result};

use crate::catalog::{Attribute, Relation};
use crate::dump::Dump;
use crate::planner::probe::{attempt, fail_if};
use crate::session::Session;
use crate::sql::{column_list, qualified, quote_ident};

/// Each of the source's `tables` that the target has too, with the target's.
pub fn pairs<'a>(
    tables: &[&'a Relation],
    target: &'a [Relation],
) -> Vec<(&'a Relation, &'a Relation)> {
    let by_name: BTreeMap<_, _> = target.iter().map(|table| (&table.name, table)).collect();
    tables.iter().filter_map(|table| Some((*table, *by_name.get(&table.name)?))).collect()
}

pub fn shapes(pairs: &[(&Relation, &Relation)], job: Job) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (ours, theirs) in pairs {
        let (table, name) = (&ours.name, qualified(&ours.name));
        let let_segue = format!("DROP TABLE {name}; and let Segue create it");
        if kind(ours) != kind(theirs)
            && (job == Job::Move || ours.partitioned != theirs.partitioned)
        {
            findings.push(blocker(
                format!("table-kind:{table}"),
                format!(
                    "{table} is {} on the source and {} on the target",
                    kind(ours),
                    kind(theirs)
                ),
                format!("on the target: {let_segue}"),
            ));
        } else if let Some((differences, changes)) = column_differences(ours, theirs) {
            findings.push(blocker(
                format!("columns:{table}"),
                format!("on the target, {table} {differences}"),
                format!("on the target: ALTER TABLE {name} {changes};\nor: {let_segue}"),
            ));
        } else if let Some(key) = ours.key_index().filter(|_| job == Job::Move && !ours.partitioned)
        {
            let wanted: BTreeSet<_> = key.columns.iter().collect();
            let mut keys = theirs.lookup_indexes().filter(|index| index.unique && index.immediate);
            if !keys.any(|index| index.columns.iter().collect::<BTreeSet<_>>() == wanted) {
                let columns = column_list(key.columns.iter().map(String::as_str));
                let not_null =
                    |column: &String| format!("ALTER {} SET NOT NULL, ", quote_ident(column));
                let add = if theirs.indexes.iter().any(|index| index.primary) {
                    key.columns.iter().map(not_null).collect::<String>() + "ADD UNIQUE"
                } else {
                    "ADD PRIMARY KEY".to_owned()
                };
                findings.push(blocker(
                    format!("key:{table}"),
                    format!("on the target, {table} lacks the source's key ({columns})"),
                    format!("on the target: ALTER TABLE {name} {add} ({columns});"),
                ));
            }
        }
    }
    findings
}

fn kind(table: &Relation) -> &'static str {
    match (table.partitioned, table.unlogged) {
        (true, _) => "partitioned",
        (_, true) => "unlogged",
        _ => "an ordinary table",
    }
}

/// How `theirs` differs, in words and as the clauses of an `ALTER TABLE` that mends it.
fn column_differences(ours: &Relation, theirs: &Relation) -> Option<(String, String)> {
    let find =
        |table: &'_ Relation, name: &str| table.attributes.iter().position(|a| a.name == name);
    let (mut differences, mut changes) = (Vec::new(), Vec::new());
    for Attribute { name, type_name, generated, .. } in &ours.attributes {
        let column = quote_ident(name);
        let computed = if generated.is_empty() { "" } else { " GENERATED ALWAYS AS (...) STORED" };
        let add = format!("ADD {column} {type_name}{computed}");
        match find(theirs, name).map(|place| &theirs.attributes[place]) {
            None => {
                differences.push(format!("lacks column {name} {type_name}"));
                changes.push(add);
            }
            Some(other) if other.generated.is_empty() != generated.is_empty() => {
                differences.push(format!("differs in whether column {name} is generated"));
                changes.push(format!("DROP {column}, {add}"));
            }
            Some(other) if other.type_name != *type_name => {
                differences
                    .push(format!("has column {name} as {}, not {type_name}", other.type_name));
                changes.push(format!("ALTER {column} TYPE {type_name} USING NULL"));
            }
            Some(_) => {}
        }
    }
    for extra in theirs.attributes.iter().filter(|other| find(ours, &other.name).is_none()) {
        differences.push(format!("has an extra column {}", extra.name));
        changes.push(format!("DROP {}", quote_ident(&extra.name)));
    }
    (!changes.is_empty()).then(|| (differences.join(" and "), changes.join(", ")))
}

pub async fn rows(target: &mut Session, tables: &[&Relation]) -> Result<Vec<Finding>> {
    let has_rows = |table: &&Relation| {
        fail_if(&format!("EXISTS (SELECT FROM ONLY {})", qualified(&table.name)))
    };
    let mut findings = Vec::new();
    for failure in attempt(target, &tables.iter().map(has_rows).collect::<Vec<_>>()).await? {
        let table = &tables[failure.place].name;
        if failure.gave_way() {
            return Err(Error::transient(format!("target: {table} is locked")));
        } else if failure.held() {
            findings.push(blocker(
                format!("rows:{table}"),
                format!("{table} already holds rows on the target"),
                format!(
                    "use another target, or if its rows may go, on the target: TRUNCATE {};",
                    qualified(table)
                ),
            ));
        }
    }
    Ok(findings)
}

/// Types and functions that the target has under the same name, but defines otherwise.
pub fn other_definitions(dump: &Dump, scope: &[bool], target: &Dump) -> Vec<Finding> {
    let there: BTreeMap<_, _> = target.objects.iter().map(|o| (&o.name, &o.entry.sql)).collect();
    let findings = dump.marked(scope).filter_map(|(_, object)| {
        let compared = matches!(object.kind(), "TYPE" | "DOMAIN" | "FUNCTION" | "PROCEDURE");
        (compared && **there.get(&object.name)? != object.entry.sql).then_some(())?;
        Some(warning(
            format!("supplied:{}", object.name),
            format!("the target defines {} otherwise, and keeps its definition", object.name),
            format!("to get the source's, on the target: DROP {};", object.reference()?),
        ))
    });
    findings.collect()
}
