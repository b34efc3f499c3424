//! The fence's one document.

use bson::{Document, doc};
use segue_core::FenceRecord;
use serde::Deserialize;

use super::KIND;
use crate::Mongo;
use crate::error::Outcome;
use crate::session::durably;

pub struct Stored {
    pub record: FenceRecord,
    /// The record as it is spelled, for a compare-and-set.
    pub json: String,
    pub collections: Vec<String>,
    /// Whether a change that closes it is begun and not committed.
    is_closing: bool,
}

impl Stored {
    /// The collections that must refuse writes, or `None` if it is open.
    pub fn closed(self) -> Option<Vec<String>> {
        (!self.record.state.open || self.is_closing).then_some(self.collections)
    }
}

pub fn spell(record: &FenceRecord) -> String {
    serde_json::to_string(record).expect("records are plain data")
}

pub async fn load(mongo: &Mongo) -> Outcome<Option<Stored>> {
    #[derive(Deserialize)]
    struct Fields {
        record: String,
        collections: Vec<String>,
        pending: Option<Document>,
    }
    let name = mongo.helpers.name(KIND);
    let found = mongo.all(doc! { "find": &name, "filter": { "_id": KIND } }).await?.pop();
    let Some(found) = found else { return Ok(None) };
    let Fields { record: json, collections, pending } = bson::deserialize_from_document(found)?;
    let record = FenceRecord::parse(&json, format_args!("{name} on the {}", mongo.role))?;
    let is_closing = pending.is_some_and(|it| it.get_bool("closes").unwrap_or(false));
    Ok(Some(Stored { record, json, collections, is_closing }))
}

pub async fn create(mongo: &Mongo, record: &FenceRecord) -> Outcome<()> {
    let document = doc! { "_id": KIND, "record": spell(record), "collections": [] };
    let insert = doc! { "insert": mongo.helpers.name(KIND), "documents": [document] };
    mongo.run(durably(insert)).await.map(drop)
}

/// Returns whether the document met `condition`.
pub async fn update(mongo: &Mongo, mut condition: Document, change: Document) -> Outcome<bool> {
    condition.insert("_id", KIND);
    let updates = vec![doc! { "q": condition, "u": change }];
    let reply = mongo.run(durably(doc! { "update": mongo.helpers.name(KIND), "updates": updates }));
    Ok(reply.await?.get_i32("n")? == 1)
}
