//! Compares schemas by their dumps.

use std::collections::{BTreeMap, BTreeSet};

use super::dump::{Object, dump};
use super::{SegueObjects, assert_none};
use crate::database::{Database, Role};

#[track_caller]
pub fn assert_same_schema(source: &Database, target: &Database, segue_objects: SegueObjects) {
    assert_none("schemas", &schema_differences(source, target, segue_objects));
}

/// One readable difference for each object that is not the same on both sides.
pub fn schema_differences(
    source: &Database,
    target: &Database,
    segue_objects: SegueObjects,
) -> Vec<String> {
    let (left, right) = (dump(source, segue_objects), dump(target, segue_objects));
    let differences = compare(&left, &right);
    if differences.is_empty() || source.server().version() == target.server().version() {
        return differences;
    }
    // Servers word a view's definition themselves, and versions differ. Let the newer word both.
    if source.server().version() < target.server().version() {
        compare(&reword(&left, target, segue_objects), &right)
    } else {
        compare(&left, &reword(&right, source, segue_objects))
    }
}

/// Restores objects into a spare database beside `neighbour`, and dumps them from there.
fn reword(objects: &[Object], neighbour: &Database, segue_objects: SegueObjects) -> Vec<Object> {
    let spare = neighbour.server().database();
    let script: Vec<_> = objects.iter().map(|object| object.definition.as_str()).collect();
    spare.run_script(Role::Superuser, &script.join("\n"));
    dump(&spare, segue_objects)
}

fn compare(left: &[Object], right: &[Object]) -> Vec<String> {
    let (left, right) = (lines_by_title(left), lines_by_title(right));
    let titles: BTreeSet<_> = left.keys().chain(right.keys()).collect();
    let absent = Vec::new();
    titles
        .into_iter()
        .map(|title| {
            (title, left.get(title).unwrap_or(&absent), right.get(title).unwrap_or(&absent))
        })
        .filter(|(_, left, right)| left != right)
        .map(|(title, left, right)| format!("{title}\n{}", changed_lines(left, right)))
        .collect()
}

fn lines_by_title(objects: &[Object]) -> BTreeMap<&str, Vec<&str>> {
    let mut lines = BTreeMap::<_, Vec<_>>::new();
    for object in objects {
        lines.entry(object.title.as_str()).or_default().extend(object.definition.lines());
    }
    lines
}

/// Shows both sides from their first differing line to their last.
fn changed_lines(mut left: &[&str], mut right: &[&str]) -> String {
    while !left.is_empty() && left.first() == right.first() {
        (left, right) = (&left[1..], &right[1..]);
    }
    while !left.is_empty() && left.last() == right.last() {
        (left, right) = (&left[..left.len() - 1], &right[..right.len() - 1]);
    }
    let removed = left.iter().map(|line| format!("  - {line}\n"));
    removed.chain(right.iter().map(|line| format!("  + {line}\n"))).collect()
}
