//! The commands that build a target. A step holds one as canonical Extended JSON.

use bson::{Bson, Document, doc};
use segue_core::{Error, Phase, Result, Step, TableName};

use crate::catalog::Collection;

pub fn spell_command(command: Document) -> String {
    Bson::from(command).into_canonical_extjson().to_string()
}

pub fn parse_command(json: &str) -> Result<Document> {
    let invalid = |why: &dyn std::fmt::Display| {
        Error::failed(format!("MongoDB takes commands in JSON, and this is none: {why}"))
    };
    let fields: serde_json::Map<_, _> = serde_json::from_str(json).map_err(|it| invalid(&it))?;
    Document::try_from(fields).map_err(|it| invalid(&it))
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
