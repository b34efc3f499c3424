//! Objects that tie a selected table to one that stays.

use std::collections::HashMap;

use segue_core::findings::{blocker, some_of};
use segue_core::{Finding, Selection};

use crate::dump::text::mentions;
use crate::dump::{Dump, Object};

/// They cross only when a partition stays, or a publication does.
const UNREPORTED: [&str; 5] =
    ["CONSTRAINT", "INDEX", "INDEX ATTACH", "PUBLICATION TABLE", "TABLE ATTACH"];
const FIX: &str = "select the tables on both sides of it, or drop it on the source";

/// Reports each crossing, and returns `scope` without the triggers that could not work.
pub fn cut(dump: &Dump, scope: Vec<bool>, selection: &Selection) -> (Vec<bool>, Vec<Finding>) {
    if selection.is_everything() {
        return (scope, Vec::new());
    }
    let mut findings = by_dependency(dump, &scope);
    findings.extend(sequences(dump, &scope));
    let mut left_out = vec![false; scope.len()];
    for (place, finding) in triggers(dump, &scope) {
        left_out[place] = true;
        findings.push(finding);
    }
    let left_out = dump.spread(left_out, |_| true);
    (scope.iter().zip(left_out).map(|(moves, left_out)| *moves && !left_out).collect(), findings)
}

fn id(object: &Object) -> String {
    let name = object.name.strip_prefix(object.kind()).unwrap_or(&object.name);
    format!("crossing:{}", name.trim_start())
}

fn by_dependency(dump: &Dump, scope: &[bool]) -> Vec<Finding> {
    let is_table = |place: usize| dump.objects[place].kind() == "TABLE";
    let tied_to = |moving: bool| {
        let tables = (0..scope.len()).map(|place| is_table(place) && scope[place] == moving);
        // A shared sequence is reported as such, and not again for each of its uses.
        let eligible = |place: usize| !is_table(place) && dump.objects[place].kind() != "SEQUENCE";
        dump.spread(tables.collect(), eligible)
    };
    let (to_moving, to_staying, helpers) = (tied_to(true), tied_to(false), dump.helpers());
    let crosses = |place: usize| to_moving[place] && !scope[place] && !helpers[place];
    let mut findings = Vec::new();
    for (place, object) in dump.objects.iter().enumerate() {
        let name = &object.name;
        if is_table(place) && scope[place] {
            let lacks = |needed: &&usize| !scope[**needed] && to_staying[**needed];
            let lacking: Vec<_> = object.needs.iter().filter(lacks).collect();
            let names: Vec<_> = lacking.iter().map(|&&needed| &dump.objects[needed].name).collect();
            if !lacking.is_empty() && !lacking.iter().any(|&&needed| is_table(needed)) {
                let message = format!("{name} needs {}, which stays", some_of(&names));
                findings.push(blocker(
                    format!("selection:{}", object.relation_name()),
                    message,
                    FIX,
                ));
            }
        } else if crosses(place)
            && !object.is_annotation()
            && !object.host.is_some_and(crosses)
            && !UNREPORTED.contains(&object.kind())
        {
            let stays_with_table = dump.table(place).is_some() && !scope[dump.root(place)];
            let consequence = if stays_with_table {
                "leave it on the source, where it will see only the rows from before the switch"
            } else {
                "leave it out of the target"
            };
            let message = format!("{name} depends both on what moves and on what stays");
            findings.push(Finding::choice(id(object), message, FIX, consequence));
        }
    }
    findings
}

fn sequences(dump: &Dump, scope: &[bool]) -> Vec<Finding> {
    let users = dump.sequence_users();
    let shared = dump.marked(scope).filter_map(|(place, sequence)| {
        let staying = users[place].iter().find(|&&table| !scope[table])?;
        Some(Finding::choice(
            id(sequence),
            format!("{} also serves {}, which stays", sequence.name, dump.objects[*staying].name),
            "select all the tables that use it",
            "give each side a sequence of its own; both will hand out the same numbers",
        ))
    });
    shared.collect()
}

/// The server records nothing of what a function's body uses, so it is searched for names.
fn triggers(dump: &Dump, scope: &[bool]) -> Vec<(usize, Finding)> {
    let helpers = dump.helpers();
    let tables: Vec<_> = (0..scope.len()).filter(|&p| dump.objects[p].kind() == "TABLE").collect();
    let mut named_by_function = HashMap::new();
    let mut found = Vec::new();
    for (place, trigger) in dump.objects.iter().enumerate() {
        if trigger.kind() != "TRIGGER" || helpers[place] || dump.table(place).is_none() {
            continue;
        }
        let moves = scope[dump.root(place)];
        let function = trigger.needs.iter().find(|&&n| dump.objects[n].kind() == "FUNCTION");
        let Some(&function) = function.filter(|_| scope[place] == moves) else { continue };
        let named: &Vec<usize> = named_by_function.entry(function).or_insert_with(|| {
            let sql = &dump.objects[function].entry.sql;
            let body = sql.split_once(" AS ").map_or("", |(_, body)| body);
            tables.iter().copied().filter(|&t| mentions(body, &dump.objects[t].entry.tag)).collect()
        });
        let Some(&other) = named.iter().find(|&&table| scope[table] != moves) else { continue };
        let (fate, consequence) = if moves {
            ("stays", "leave it out of the target")
        } else {
            (
                "moves",
                "leave it on the source, where its writes to that table fail after the switch",
            )
        };
        let other = &dump.objects[other].name;
        let message = format!("the function of {} names {other}, which {fate}", trigger.name);
        found.push((place, Finding::choice(id(trigger), message, FIX, consequence)));
    }
    found
}
