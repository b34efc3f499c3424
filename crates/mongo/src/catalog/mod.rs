//! What a database holds: collections as tables, and digests of their definitions.

mod collection;
pub mod split;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use bson::{Document, doc};
use futures_util::{StreamExt, TryStreamExt, stream};
use segue_core::{
    Catalog, Counter, Definition, Definitions, Part, Result, Split, Table, TableName, Timeline,
};
use xxhash_rust::xxh3::xxh3_64;

pub use self::collection::{COMMANDS_AT_ONCE, Collection};
use crate::capture::IMAGES_OPTION;
use crate::error::{Outcome, code, tolerate};
use crate::server::whole_number;
use crate::{Mongo, row};

/// The document of the epoch's collection that holds the epoch.
pub const EPOCH_ID: &str = "epoch";

#[derive(Default)]
pub struct Size {
    pub documents: u64,
    pub bytes: u64,
}

/// What `table` was described from, if this connector described it.
pub fn collection_of(table: &Table) -> Option<&Collection> {
    table.details.downcast_ref()
}

pub fn average_bytes(table: &Table) -> usize {
    (table.estimated_bytes / table.estimated_rows.max(1)) as usize
}

/// Servers of different versions list the same options in different orders. Images are left out,
/// since any workflow may turn them on.
fn digest(options: &Document) -> u64 {
    let mut fields: Vec<_> = options.iter().filter(|(name, _)| *name != IMAGES_OPTION).collect();
    fields.sort_by_key(|(name, _)| *name);
    let sorted: Document = fields.into_iter().map(|(a, b)| (a.clone(), b.clone())).collect();
    xxh3_64(&sorted.to_vec().unwrap_or_default())
}

pub fn definitions(collections: &[Collection]) -> Definitions {
    let mut all = Definitions::new();
    for collection in collections {
        let name = collection.table_name();
        let table = (!collection.is_view()).then(|| name.clone());
        let define = |options| Definition { digest: digest(options), table: table.clone() };
        let kind = if collection.is_view() { "VIEW" } else { "COLLECTION" };
        all.insert(format!("{kind} {name}"), define(&collection.options));
        for index in &collection.indexes {
            let index_name = index.get_str("name").unwrap_or_default();
            all.insert(format!("INDEX {name}.{index_name}"), define(index));
        }
    }
    all
}

impl Mongo {
    pub(crate) async fn size(&self, collection: &str) -> Outcome<Size> {
        let pipeline = [
            doc! { "$collStats": { "storageStats": {} } },
            doc! { "$project": { "count": "$storageStats.count", "size": "$storageStats.size" } },
        ];
        let command = doc! { "aggregate": collection, "pipeline": pipeline.to_vec(), "cursor": {} };
        let found = tolerate(self.all(command).await, code::NAMESPACE_NOT_FOUND)?;
        let Some(found) = found.and_then(|mut all| all.pop()) else { return Ok(Size::default()) };
        let number = |name| found.get(name).and_then(whole_number).unwrap_or(0).max(0) as u64;
        Ok(Size { documents: number("count"), bytes: number("size") })
    }

    pub(crate) async fn has_documents(&self, collection: &str) -> Outcome<bool> {
        let find = doc! { "find": collection, "projection": { "_id": 1 }, "limit": 1 };
        Ok(!self.all(find).await?.is_empty())
    }

    async fn describe(&self, collection: Collection) -> Outcome<Table> {
        let size = self.size(&collection.name).await?;
        let is_unique = |index: &Document| {
            ["unique", "prepareUnique"].iter().any(|option| index.contains_key(option))
        };
        Ok(Table {
            name: collection.table_name(),
            columns: row::columns(),
            key: vec![row::ID.to_owned()],
            filter: None,
            streamed: true,
            has_other_unique: collection.indexes.iter().any(is_unique),
            estimated_rows: size.documents,
            estimated_bytes: size.bytes,
            storage: collection.uuid.clone(),
            revision: String::new(),
            // Another collection under the same name has other documents, which no event names.
            anchors: [xxh3_64(collection.uuid.as_bytes()) as i64].into(),
            details: Arc::new(collection),
        })
    }

    pub(crate) async fn epoch_record(&self) -> Outcome<Option<Document>> {
        let find = doc! { "find": &self.helpers.epoch, "filter": { "_id": EPOCH_ID } };
        Ok(self.all(find).await?.pop())
    }

    /// The replica set's id if the account may read it, and otherwise its name. A take-over records
    /// the answer, so that granting or revoking a role does not change it.
    pub(crate) async fn identity(&self) -> Outcome<String> {
        let record = self.epoch_record().await?;
        if let Some(identity) = record.as_ref().and_then(|it| it.get_str("server").ok()) {
            return Ok(identity.to_owned());
        }
        let Some(name) = &self.server().await?.replica_set else {
            return Ok(self.address.location.clone());
        };
        let config = match self.run_admin(doc! { "replSetGetConfig": 1 }).await {
            Err(fault) if !fault.error.is_transient() => return Ok(name.clone()),
            config => config?,
        };
        let settings = config.get_document("config")?.get_document("settings")?;
        Ok(settings.get_object_id("replicaSetId").map_or(name.clone(), |id| id.to_hex()))
    }
}

#[async_trait]
impl Catalog for Mongo {
    /// A database exists while it has a collection.
    async fn exists(&self) -> Result<bool> {
        Ok(!self.all(doc! { "listCollections": 1, "nameOnly": true }).await?.is_empty())
    }

    /// A failover starts no branch, since Segue reads only what a majority has.
    async fn timeline(&self) -> Result<Timeline> {
        Ok(Timeline { database: format!("{}/{}", self.identity().await?, self.name()), branch: 1 })
    }

    async fn tables(&self) -> Result<Vec<Table>> {
        let mut collections = self.selected().await?;
        collections.retain(|it| it.kind == "collection");
        let tables = stream::iter(collections).map(|collection| self.describe(collection));
        Ok(tables.buffered(COMMANDS_AT_ONCE).try_collect().await?)
    }

    async fn stamp(&self) -> Result<String> {
        let listed = self.selected().await?;
        let uuids: Vec<_> = listed.iter().map(|it| &it.uuid).collect();
        let facts = format!("{uuids:?} {:?}", definitions(&listed));
        Ok(format!("{:016x}", xxh3_64(facts.as_bytes())))
    }

    async fn definitions(&self) -> Result<Definitions> {
        Ok(definitions(&self.selected().await?))
    }

    async fn relation_names(&self) -> Result<BTreeSet<TableName>> {
        let all = self.list_collections().await?;
        let names = all.iter().filter(|it| it.is_users()).map(Collection::table_name);
        Ok(names.filter(|name| self.selection.includes([name])).collect())
    }

    async fn split(&self, table: &Table, _: Split, part_bytes: u64) -> Result<Vec<Part>> {
        Ok(split::by_id(self, table, part_bytes).await?)
    }

    async fn has_rows(&self, table: &Table) -> Result<bool> {
        Ok(self.has_documents(&table.name.name).await?)
    }

    async fn counters(&self, _: &[Table]) -> Result<Vec<Counter>> {
        Ok(Vec::new())
    }
}
