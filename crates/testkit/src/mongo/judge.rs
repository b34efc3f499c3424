//! Exact comparisons of two MongoDB databases.

use std::collections::BTreeSet;

use bson::{Bson, Document, RawDocumentBuf};

use super::Database;
use crate::judge::{assert_none, first_difference};

/// Asserts equal definitions and equal documents, apart from Segue's own collections.
#[track_caller]
pub fn assert_same(source: &Database, target: &Database) {
    assert_same_schema(source, target);
    assert_same_documents(source, target);
}

/// Asserts the same bytes in every document of every collection.
#[track_caller]
pub fn assert_same_documents(source: &Database, target: &Database) {
    assert_none("documents", &document_differences(source, target));
}

/// Names each collection whose documents differ, with the first document that does.
pub fn document_differences(source: &Database, target: &Database) -> Vec<String> {
    let [left, right] = [source, target].map(Database::collections);
    let mut differences = Vec::new();
    differences.extend(first_difference("collections", &left, &right, String::clone));
    for name in left.iter().filter(|name| right.contains(name) && !is_view(source, name)) {
        let [left, right] = [source, target].map(|database| database.raw_documents(name));
        differences.extend(first_difference(name, &left, &right, spell));
    }
    differences
}

fn spell(raw: &RawDocumentBuf) -> String {
    Document::try_from(raw.clone()).map_or_else(|_| format!("{raw:?}"), canonical)
}

fn canonical(document: Document) -> String {
    Bson::from(document).into_canonical_extjson().to_string()
}

/// Asserts equal options and indexes of all collections, and equal views. A fence that shows in the
/// options counts as a difference.
#[track_caller]
pub fn assert_same_schema(source: &Database, target: &Database) {
    assert_none("schemas", &schema_differences(source, target));
}

pub fn schema_differences(source: &Database, target: &Database) -> Vec<String> {
    let [left, right] = [source, target].map(definitions);
    let removed = left.difference(&right).map(|line| format!("- {line}"));
    let added = right.difference(&left).map(|line| format!("+ {line}"));
    removed.chain(added).collect()
}

fn definitions(database: &Database) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for name in database.collections() {
        let description = without_collation_version(database.description(&name));
        lines.insert(format!("{name}: {}", description.get_str("type").expect("a type")));
        for (option, value) in description.get_document("options").expect("options") {
            // A server lists these only once they were set, and cannot unset them.
            let is_default = matches!(
                (option.as_str(), value.as_str()),
                ("validationLevel", Some("strict")) | ("validationAction", Some("error"))
            );
            if !is_default {
                lines.insert(format!("{name}: {option} {value}"));
            }
        }
        if !is_view(database, &name) {
            for mut index in database.indexes(&name).into_iter().map(without_collation_version) {
                // Only newer servers repeat the collection's option here.
                if index.contains_key("clustered") {
                    index.remove("expireAfterSeconds");
                }
                let mut parts: Vec<_> =
                    index.iter().map(|(part, value)| format!("{part} {value}")).collect();
                parts.sort_unstable();
                lines.insert(format!("{name}: index {}", parts.join(", ")));
            }
        }
    }
    lines
}

/// It is the version of the server's own library.
fn without_collation_version(mut listed: Document) -> Document {
    let owner = match listed.contains_key("options") {
        true => listed.get_document_mut("options").expect("options"),
        false => &mut listed,
    };
    if let Ok(collation) = owner.get_document_mut("collation") {
        collation.remove("version");
    }
    listed
}

fn is_view(database: &Database, name: &str) -> bool {
    database.description(name).get_str("type").is_ok_and(|kind| kind == "view")
}
