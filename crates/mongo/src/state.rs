//! The workflow's epoch, values and backlog, in collections beside the data.

use async_trait::async_trait;
use bson::doc;
use segue_core::{
    Backlog, Catalog, Epoch, Position, Result, Store, Table, TableId, TableName, Writer,
};

use crate::Mongo;
use crate::catalog::EPOCH_ID;
use crate::error::{Outcome, code, malformed, tolerate};
use crate::session::durably;
use crate::write::MongoWriter;
use crate::write::backlog::Frames;
use crate::write::operations::prefixed;
use crate::write::seat::Seat;
use crate::write::undo::roll_back_unseated;

const STAGING: &str = "staging";

impl Mongo {
    pub(crate) async fn drop_collection(&self, name: &str) -> Outcome<()> {
        let dropped = self.run(durably(doc! { "drop": name })).await;
        tolerate(dropped, code::NAMESPACE_NOT_FOUND).map(drop)
    }
}

#[async_trait]
impl Store for Mongo {
    async fn is_read_only(&self) -> Result<bool> {
        let ask = || async {
            Outcome::Ok(!self.account().await?.may("insert", self.name(), &self.helpers.epoch))
        };
        Ok(*self.clients.is_read_only.get_or_try_init(ask).await?)
    }

    async fn epoch(&self) -> Result<Option<Epoch>> {
        let epoch = self.epoch_record().await?.map(|record| record.get_i64("epoch"));
        Ok(epoch.transpose().map_err(malformed)?.map(Epoch))
    }

    async fn take_over(&self, epoch: Epoch) -> Result<()> {
        let change = doc! { "$set": { "epoch": epoch.0, "server": self.identity().await? } };
        let update = doc! { "q": { "_id": EPOCH_ID }, "u": change, "upsert": true };
        self.run(durably(doc! { "update": &self.helpers.epoch, "updates": [update] })).await?;
        self.unseat(doc! { "under": { "$exists": true, "$ne": epoch.0 } }).await?;
        if self.has_documents(&self.helpers.undo).await? {
            roll_back_unseated(&mut Seat::take(self, epoch).await?).await?;
        }
        self.settle_fence().await?;
        match self.is_closed().await? {
            true => Ok(self.park_expiry(&self.tables().await?).await?),
            false => Ok(self.resume_expiry().await?),
        }
    }

    async fn create_state(&self, epoch: Epoch) -> Result<()> {
        let mut seat = Seat::take(self, epoch).await?;
        let created = seat.define(doc! { "create": &self.helpers.state }).await;
        tolerate(created, code::NAMESPACE_EXISTS)?;
        let index = doc! { "name": "boundaries", "key": { "end": 1, "_id": 1 } };
        let create = doc! { "createIndexes": &self.helpers.backlog, "indexes": [index] };
        Ok(seat.define(durably(create)).await.map(drop)?)
    }

    async fn writer(&self, epoch: Epoch) -> Result<Box<dyn Writer>> {
        Ok(Box::new(MongoWriter::new(self, epoch)))
    }

    fn definitions_commit_alone(&self) -> bool {
        true
    }

    async fn values(&self, prefix: &str) -> Result<Vec<(String, String)>> {
        let find =
            doc! { "find": &self.helpers.state, "filter": prefixed(prefix), "sort": { "_id": 1 } };
        let mut values = Vec::new();
        for document in self.all(find).await? {
            let text = |field| document.get_str(field).map(str::to_owned).map_err(malformed);
            values.push((text("_id")?, text("value")?));
        }
        Ok(values)
    }

    async fn backlog(&self, start: Position) -> Result<Box<dyn Backlog>> {
        Ok(Box::new(Frames::open(self, start).await?))
    }

    fn staging(&self, id: TableId, table: &Table) -> Table {
        let name = TableName::new("", self.helpers.name(&format!("{STAGING}{id}")));
        Table { name, has_other_unique: false, ..table.clone() }
    }

    /// The values go late, since they tell a repeated command that there is something to remove.
    async fn remove_state(&self) -> Result<()> {
        let helpers = &self.helpers;
        self.unseat(doc! { "under": { "$exists": true } }).await?;
        self.resume_expiry().await?;
        let present = self.list_collections().await?;
        let staging = present.iter().map(|it| &it.name).filter(|it| helpers.owns(it, STAGING));
        let own = [&helpers.backlog, &helpers.undo, &helpers.state, &helpers.epoch];
        for name in staging.chain(own).collect::<Vec<_>>() {
            self.drop_collection(name).await?;
        }
        Ok(())
    }
}
