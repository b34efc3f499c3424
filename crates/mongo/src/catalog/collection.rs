//! Collections, views and indexes as the server lists them.

use bson::{Bson, Document, doc};
use futures_util::{StreamExt, TryStreamExt, stream};
use segue_core::TableName;

use crate::Mongo;
use crate::error::{Outcome, code, tolerate};
use crate::fence::users_options;
use crate::helpers::is_helper;

pub const COMMANDS_AT_ONCE: usize = 16;

#[derive(Debug, Clone)]
pub struct Collection {
    pub name: String,
    /// `collection`, `view` or `timeseries`.
    pub kind: String,
    /// New when the collection is created anew. Empty for a view.
    pub uuid: String,
    pub options: Document,
    /// Without the one on `_id`, which comes with the collection.
    pub indexes: Vec<Document>,
}

impl Collection {
    pub fn table_name(&self) -> TableName {
        TableName::new("", &self.name)
    }

    pub fn is_view(&self) -> bool {
        self.kind == "view"
    }

    pub fn is_users(&self) -> bool {
        !is_helper(&self.name) && !self.name.starts_with("system.")
    }
}

impl Mongo {
    /// All of the database's, by name, with their options as they are and without their indexes.
    pub(crate) async fn list_collections(&self) -> Outcome<Vec<Collection>> {
        let mut collections = Vec::new();
        for listed in self.all(doc! { "listCollections": 1 }).await? {
            let uuid = listed.get_document("info").ok().and_then(|info| info.get("uuid"));
            collections.push(Collection {
                name: listed.get_str("name")?.to_owned(),
                kind: listed.get_str("type")?.to_owned(),
                uuid: uuid.map(Bson::to_string).unwrap_or_default(),
                options: listed.get_document("options")?.clone(),
                indexes: Vec::new(),
            });
        }
        collections.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(collections)
    }

    /// The selected collections and views with their indexes, as the server has them.
    pub(crate) async fn selected_as_listed(&self) -> Outcome<Vec<Collection>> {
        let mut collections = self.list_collections().await?;
        collections.retain(|it| it.is_users() && self.selection.includes([&it.table_name()]));
        let indexed = stream::iter(collections).map(|collection| self.with_indexes(collection));
        indexed.buffered(COMMANDS_AT_ONCE).try_collect().await
    }

    /// The same as their owner defined them, without what Segue has added or changed.
    pub(crate) async fn selected(&self) -> Outcome<Vec<Collection>> {
        let mut collections = self.selected_as_listed().await?;
        collections.iter_mut().for_each(|it| users_options(&mut it.options));
        self.show_owners_expiry(&mut collections).await?;
        for Collection { options, indexes, .. } in &mut collections {
            // A collation's version is that of the server's library, and no other server takes it.
            let all = indexes.iter_mut().chain([options]);
            for collation in all.filter_map(|it| it.get_document_mut("collation").ok()) {
                collation.remove("version");
            }
        }
        Ok(collections)
    }

    async fn with_indexes(&self, mut collection: Collection) -> Outcome<Collection> {
        if collection.is_view() {
            return Ok(collection);
        }
        let listed = self.all(doc! { "listIndexes": &collection.name }).await;
        let mut indexes = tolerate(listed, code::NAMESPACE_NOT_FOUND)?.unwrap_or_default();
        let name = |index: &Document| index.get_str("name").unwrap_or_default().to_owned();
        indexes.retain(|index| name(index) != "_id_" && !index.contains_key("clustered"));
        indexes.sort_by_cached_key(name);
        for index in &mut indexes {
            // Old servers recorded these, and they mean nothing now.
            for obsolete in ["ns", "background"] {
                index.remove(obsolete);
            }
        }
        collection.indexes = indexes;
        Ok(collection)
    }
}
