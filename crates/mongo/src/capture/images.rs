//! Has the server record each updated document, which spares looking it up.

use bson::{Document, doc};
use segue_core::Table;

use crate::Mongo;
use crate::alter::{LOCK_WAIT, patiently};
use crate::catalog::Collection;
use crate::error::{Outcome, code, tolerate};
use crate::session::durably;

pub const IMAGES_OPTION: &str = "changeStreamPreAndPostImages";
/// The helper collection that lists, by UUID, the collections on which Segue turned images on.
const KIND: &str = "images";

fn has_images(collection: &Collection) -> bool {
    let option = collection.options.get_document(IMAGES_OPTION);
    option.and_then(|option| option.get_bool("enabled")).unwrap_or(false)
}

fn setting(collection: &Collection, enabled: bool) -> Document {
    doc! { "collMod": &collection.name, IMAGES_OPTION: { "enabled": enabled } }
}

/// Leaves out the collections that the account may not change, and those that are busy.
pub async fn enable(mongo: &Mongo, tables: &[Table]) -> Outcome<()> {
    let (account, mut collections) = tokio::try_join!(mongo.account(), mongo.list_collections())?;
    let list = mongo.helpers.name(KIND);
    collections.retain(|it| {
        !has_images(it)
            && tables.iter().any(|table| table.name.name == it.name)
            && account.may("collMod", mongo.name(), &it.name)
    });
    if collections.is_empty() || !account.may("insert", mongo.name(), &list) {
        return Ok(());
    }
    let entry = |it: &Collection| doc! { "q": { "_id": &it.uuid }, "u": {}, "upsert": true };
    let entries: Vec<_> = collections.iter().map(entry).collect();
    mongo.run(durably(doc! { "update": list, "updates": entries })).await?;
    let settings = collections.iter().map(|it| setting(it, true)).collect();
    tolerate(mongo.alter(settings, LOCK_WAIT).await, code::TIME_EXPIRED).map(drop)
}

pub async fn restore(mongo: &Mongo) -> Outcome<()> {
    let list = mongo.helpers.name(KIND);
    let entries = mongo.all(doc! { "find": &list }).await?;
    if entries.is_empty() {
        return Ok(());
    }
    let is_listed = |it: &&Collection| entries.contains(&doc! { "_id": &it.uuid });
    patiently(|| async {
        let collections = mongo.list_collections().await?;
        let changed = collections.iter().filter(is_listed).filter(|it| has_images(it));
        mongo.alter(changed.map(|it| setting(it, false)).collect(), LOCK_WAIT).await
    })
    .await?;
    mongo.drop_collection(&list).await
}
