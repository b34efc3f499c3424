//! The validator that no document passes. It carries the collection's own rules in a comment, so
//! one command both saves and replaces them.

use bson::{Bson, Document, doc};
use segue_core::{FENCED, WorkflowName};

use crate::Mongo;
use crate::catalog::Collection;
use crate::privileges::Account;

/// The options that the fence replaces, with the values that stand for their absence.
fn defaults() -> Document {
    doc! { "validator": {}, "validationLevel": "strict", "validationAction": "error" }
}

/// Segue's own writer has to pass it.
pub fn may_set(mongo: &Mongo, account: &Account, collection: &str) -> bool {
    let actions = ["collMod", "bypassDocumentValidation"];
    actions.iter().all(|action| account.may(action, mongo.name(), collection))
}

/// The workflow whose validator is in `options`, and the rules that it replaced.
fn saved(options: &Document) -> Option<(&str, &Document)> {
    let comment = options.get_document("validator").ok()?.get_document("$comment").ok()?;
    Some((comment.get_str("segue").ok()?, comment.get_document("replaces").ok()?))
}

/// The rules of validation in `options`, without those that are the default.
fn rules(options: &Document) -> Document {
    let differing = |(name, default): (String, Bson)| {
        options.get(&name).filter(|value| **value != default).map(|value| (name, value.clone()))
    };
    defaults().into_iter().filter_map(differing).collect()
}

/// The rules that hold once a fence's validator, which replaced `saved`, is gone from `options`.
fn uncovered(options: &Document, saved: &Document) -> Document {
    let (mut uncovered, mut set_since) = (saved.clone(), rules(options));
    set_since.remove("validator");
    uncovered.extend(set_since);
    uncovered
}

/// Makes a collection's `options` what they are without any fence. A server lists the default level
/// and action once a validator has been set, so they are left out.
pub fn users_options(options: &mut Document) {
    let mut own = rules(options);
    while let Some((_, saved)) = saved(&own) {
        own = uncovered(&own, saved);
    }
    for name in defaults().keys() {
        options.remove(name);
    }
    options.extend(own);
}

fn command(collection: &Collection, rules: Document) -> Document {
    let mut command = doc! { "collMod": &collection.name };
    command.extend(defaults());
    command.extend(rules);
    command
}

/// The rules that hold without the fence of `workflow`, if that is in place.
fn beneath(collection: &Collection, workflow: &WorkflowName) -> Option<Document> {
    let (owner, saved) = saved(&collection.options)?;
    (owner == workflow.identifier()).then(|| uncovered(&collection.options, saved))
}

/// The command that closes `collection`, unless it is closed.
pub fn closing(collection: &Collection, workflow: &WorkflowName) -> Option<Document> {
    let (current, beneath) = (rules(&collection.options), beneath(collection, workflow));
    // Any rule beside the validator is a level or an action that weakens it.
    if collection.is_view() || (beneath.is_some() && current.len() == 1) {
        return None;
    }
    let description = format!(
        "{FENCED}: this collection is closed to writes in this database; \
         Segue workflow {workflow} sends them to another"
    );
    let validator = doc! {
        "$jsonSchema": { "description": description, "not": {} },
        "$comment": { "segue": workflow.identifier(), "replaces": beneath.unwrap_or(current) },
    };
    Some(command(collection, doc! { "validator": validator }))
}

/// The command that gives `collection` its own rules back, unless it has them.
pub fn opening(collection: &Collection, workflow: &WorkflowName) -> Option<Document> {
    Some(command(collection, beneath(collection, workflow)?))
}
