//! No fence stops the server from deleting expired documents. So while a side is closed, its
//! expiry is parked at an age that documents do not reach, and the stream brings the deletions.

use bson::{Document, doc};
use segue_core::{Database, Table};

use crate::Mongo;
use crate::catalog::{Collection, collection_of};
use crate::error::{Outcome, code, tolerate};
use crate::server::whole_number;
use crate::session::durably;

const OPTION: &str = "expireAfterSeconds";
/// 47 years. MongoDB 6 refuses what would reach back before 1970.
const PARKED_SECONDS: i64 = 1_500_000_001;
/// Changing an expiry locks the collection, and the application queues behind that.
const LOCK_MILLIS: i32 = 100;
const LOCK_ATTEMPTS: usize = 20;

/// An expiring index, or a clustered collection's own expiry, for which `index` is empty.
#[derive(PartialEq)]
struct Expiry {
    collection: String,
    index: String,
}

impl Expiry {
    fn all_of(collection: &Collection) -> Vec<(Self, i64)> {
        let found = |options: &Document| {
            let index = options.get_str("name").unwrap_or_default().to_owned();
            let expiry = Self { collection: collection.name.clone(), index };
            Some((expiry, options.get(OPTION).and_then(whole_number)?))
        };
        collection.indexes.iter().chain([&collection.options]).filter_map(found).collect()
    }

    fn id(&self) -> Document {
        doc! { "collection": &self.collection, "index": &self.index }
    }
}

pub fn expires(table: &Table) -> bool {
    collection_of(table).is_some_and(|collection| !Expiry::all_of(collection).is_empty())
}

impl Mongo {
    pub(crate) async fn is_closed(&self) -> Outcome<bool> {
        let Some(fence) = self.fence() else { return Ok(false) };
        Ok(fence.read().await?.is_some_and(|record| !record.state.open && !record.completed))
    }

    /// Parks the expiry of those of `tables` that are behind a closed fence.
    pub(crate) async fn park_expiry(&self, tables: &[Table]) -> Outcome<()> {
        let expiring: Vec<_> = tables.iter().filter(|table| expires(table)).cloned().collect();
        let Some(fence) = self.fence().filter(|_| !expiring.is_empty()) else { return Ok(()) };
        if !self.is_closed().await? {
            return Ok(());
        }
        let unfenced = fence.unenclosed(&expiring).await?;
        let fenced =
            expiring.iter().filter(|table| !unfenced.iter().any(|it| it.name == table.name));
        let expiries: Vec<_> = fenced.filter_map(collection_of).flat_map(Expiry::all_of).collect();
        for (expiry, seconds) in expiries {
            let update =
                doc! { "q": { "_id": expiry.id() }, "u": { "seconds": seconds }, "upsert": true };
            self.run(durably(doc! { "update": &self.helpers.expiry, "updates": [update] })).await?;
            self.set_expiry(&expiry, PARKED_SECONDS).await?;
        }
        Ok(())
    }

    pub(crate) async fn resume_expiry(&self) -> Outcome<()> {
        let parked = self.parked().await?;
        if parked.is_empty() {
            return Ok(());
        }
        let current: Vec<_> =
            self.selected_as_listed().await?.iter().flat_map(Expiry::all_of).collect();
        for (expiry, seconds) in parked {
            if current.iter().any(|it| it.0 == expiry && it.1 == PARKED_SECONDS) {
                self.set_expiry(&expiry, seconds).await?;
            }
        }
        self.drop_collection(&self.helpers.expiry).await
    }

    /// Puts back what was parked, in the listing only, and gives all expiries one type of number.
    pub(crate) async fn show_owners_expiry(&self, collections: &mut [Collection]) -> Outcome<()> {
        let is_parked =
            |it: &Collection| Expiry::all_of(it).iter().any(|it| it.1 == PARKED_SECONDS);
        let parked = if collections.iter().any(is_parked) { self.parked().await? } else { vec![] };
        for collection in collections {
            let expiries = Expiry::all_of(collection);
            let all = collection.indexes.iter_mut().chain([&mut collection.options]);
            let expiring = all.filter(|it| it.get(OPTION).and_then(whole_number).is_some());
            for (options, (expiry, seconds)) in expiring.zip(expiries) {
                let owners = parked.iter().find(|it| it.0 == expiry && seconds == PARKED_SECONDS);
                options.insert(OPTION, owners.map_or(seconds, |it| it.1));
            }
        }
        Ok(())
    }

    async fn parked(&self) -> Outcome<Vec<(Expiry, i64)>> {
        let read = |record: &Document| {
            let text = |field| record.get_document("_id")?.get_str(field).map(str::to_owned);
            let expiry = Expiry { collection: text("collection")?, index: text("index")? };
            Ok((expiry, record.get_i64("seconds")?))
        };
        self.all(doc! { "find": &self.helpers.expiry }).await?.iter().map(read).collect()
    }

    async fn set_expiry(&self, expiry: &Expiry, seconds: i64) -> Outcome<()> {
        let mut command = doc! { "collMod": &expiry.collection, "maxTimeMS": LOCK_MILLIS };
        match expiry.index.as_str() {
            "" => command.insert(OPTION, seconds),
            index => command.insert("index", doc! { "name": index, OPTION: seconds }),
        };
        for _ in 1..LOCK_ATTEMPTS {
            if tolerate(self.run(command.clone()).await, code::TIME_EXPIRED)?.is_some() {
                return Ok(());
            }
            tokio::time::sleep(std::time::Duration::from_millis(LOCK_MILLIS as u64)).await;
        }
        self.run(command).await.map(drop)
    }
}
