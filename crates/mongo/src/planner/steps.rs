//! The commands that build a target. A step holds one as canonical Extended JSON, or as BSON in
//! base64 where JSON would not give it back exactly.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bson::{Bson, Document, doc};
use segue_core::{Error, Phase, Result, Step, TableName};
use serde_json::json;

use crate::catalog::Collection;
use crate::error::malformed;

/// Keeps the order of fields, which is what an index or a sort means.
fn spell(value: &Bson) -> String {
    let field = |(name, value): (&String, _)| format!("{}:{}", json!(name), spell(value));
    match value {
        Bson::Document(fields) => {
            format!("{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(","))
        }
        Bson::Array(items) => {
            format!("[{}]", items.iter().map(spell).collect::<Vec<_>>().join(","))
        }
        other => other.clone().into_canonical_extjson().to_string(),
    }
}

pub fn spell_command(command: Document) -> String {
    let bytes = command.to_vec().unwrap_or_default();
    let json = spell(&command.into());
    // A pipeline or a validator may have a field that JSON would take for the mark of a type.
    match parse_command(&json).is_ok_and(|read| read.to_vec().is_ok_and(|read| read == bytes)) {
        true => json,
        false => STANDARD.encode(bytes),
    }
}

pub fn parse_command(text: &str) -> Result<Document> {
    if let Ok(bytes) = STANDARD.decode(text) {
        return Document::from_reader(&bytes[..]).map_err(malformed);
    }
    serde_json::from_str(text).map_err(|error| {
        Error::failed(format!("MongoDB takes commands in JSON, and this is none: {error}"))
    })
}

pub fn step(phase: Phase, label: String, command: Document) -> Step {
    Step::new(phase, label, spell_command(command))
}

/// The steps that make `name` what `collection` is, be it a collection or a view.
pub fn of_collection(collection: &Collection, name: &TableName) -> Vec<Step> {
    let mut create = doc! { "create": &name.name };
    create.extend(collection.options.clone());
    // Old servers recorded these, and new ones refuse them.
    for obsolete in ["autoIndexId", "flags", "recordPreImages"] {
        create.remove(obsolete);
    }
    let undo = spell_command(doc! { "drop": &name.name });
    if collection.is_view() {
        return vec![step(Phase::Constraints, format!("VIEW {name}"), create).undone_by(undo)];
    }
    let mut steps =
        vec![step(Phase::Tables, format!("COLLECTION {name}"), create).undone_by(undo).of(name)];
    if !collection.indexes.is_empty() {
        let mut indexes = collection.indexes.clone();
        // An index that lists no collation would get the collection's.
        if collection.options.contains_key("collation") {
            for index in indexes.iter_mut().filter(|index| !index.contains_key("collation")) {
                index.insert("collation", doc! { "locale": "simple" });
            }
        }
        // One command builds all of them in one pass over the documents.
        let build = doc! { "createIndexes": &name.name, "indexes": indexes };
        steps.push(step(Phase::Indexes, format!("INDEXES of {name}"), build).of(name));
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_come_back_with_their_order_and_their_types() {
        let index = doc! { "z": -1, "a": 1_i64, "m": 1.0, "on": bson::DateTime::MAX };
        let disguised = doc! { "literal": { "$numberInt": "1" } };
        assert!(spell_command(index.clone()).starts_with(r#"{"z":"#));
        for command in [index, disguised] {
            let read = parse_command(&spell_command(command.clone())).unwrap();
            assert_eq!(read.to_vec().unwrap(), command.to_vec().unwrap());
        }
    }
}
