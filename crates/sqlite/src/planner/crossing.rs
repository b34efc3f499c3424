//! Foreign keys and triggers that lead from what moves to what stays, or back.

use std::collections::BTreeSet;

use rusqlite::Connection;
use segue_core::findings::some_of;
use segue_core::{Finding, TableName};

use crate::catalog::{Object, Schema};
use crate::error::Outcome;
use crate::sql::rows;

/// Each child table with a parent that exists.
pub fn foreign_keys(
    connection: &Connection,
    schema: &Schema,
) -> Outcome<BTreeSet<(String, String)>> {
    let mut pairs = BTreeSet::new();
    for child in schema.of_kind("table") {
        let sql = "SELECT DISTINCT \"table\" FROM pragma_foreign_key_list(?1)";
        for typed in rows(connection, sql, [&child.name], |row| row.get::<_, String>(0))? {
            let parent = schema.of_kind("table").find(|it| it.name.eq_ignore_ascii_case(&typed));
            pairs.extend(parent.map(|parent| (child.name.clone(), parent.name.clone())));
        }
    }
    Ok(pairs)
}

/// The id of the choice that leaves `trigger` behind.
pub fn trigger_id(trigger: &Object) -> String {
    format!("crossing:{}", trigger.label())
}

/// `moving` are the selected objects.
pub fn check(
    connection: &Connection,
    schema: &Schema,
    moving: &[&Object],
) -> Outcome<Vec<Finding>> {
    let hosts: BTreeSet<_> = moving.iter().map(|object| &object.host).collect();
    let spell = |name: &String| TableName::new("", name).to_string();
    let mut findings = Vec::new();
    for (child, parent) in foreign_keys(connection, schema)? {
        let (moves, stays) = match (hosts.contains(&child), hosts.contains(&parent)) {
            (true, false) => (&child, &parent),
            (false, true) => (&parent, &child),
            _ => continue,
        };
        findings.push(Finding::choice(
            format!("crossing:{}.{}", spell(&child), spell(&parent)),
            format!(
                "{} moves and {} stays, but a foreign key joins them",
                spell(moves),
                spell(stays)
            ),
            "select both tables",
            "keep the key, which then works only where foreign keys are off",
        ));
    }
    let known: BTreeSet<_> = schema.0.iter().map(|object| &object.name).collect();
    let uses = schema.trigger_uses(connection);
    for trigger in schema.of_kind("trigger") {
        let moves = hosts.contains(&trigger.host);
        let used = uses.get(&trigger.name).into_iter().flatten();
        let parted = used.filter(|name| known.contains(name) && hosts.contains(name) != moves);
        let parted: Vec<_> = parted.map(spell).collect();
        let (own, other, consequence) = match moves {
            _ if parted.is_empty() => continue,
            true => ("moves", "stays", "leave the trigger behind"),
            false => ("stays", "moves", "let it meet stale and closed tables after the switch"),
        };
        findings.push(Finding::choice(
            trigger_id(trigger),
            format!("{} {own}, and uses what {other}: {}", trigger.label(), some_of(&parted)),
            "select all of them, or drop the trigger",
            consequence,
        ));
    }
    Ok(findings)
}
