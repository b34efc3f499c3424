//! Writing under an epoch.

pub mod backlog;
pub mod operations;
mod rows;
pub mod seat;
mod transaction;
pub mod undo;

use async_trait::async_trait;
use bson::{Document, RawDocumentBuf, doc};
use segue_core::{
    Counter, Epoch, Frame, Load, Part, Position, Result, Rows, Table, TableChanges, TableId, Writer,
};

use self::operations::{Statement, Verb, prefixed};
use self::transaction::Transaction;
use crate::Mongo;
use crate::error::{Outcome, code, tolerate};
use crate::planner::steps::parse_command;
use crate::read::Scan;

pub struct MongoWriter {
    transaction: Transaction,
    /// The number of the backlog's last document, once this writer has appended one.
    last_frame: Option<i64>,
    clears_backlog: bool,
    /// Until the commit, a crash must find them as they are.
    promoted: Vec<String>,
}

impl MongoWriter {
    pub fn new(database: &Mongo, epoch: Epoch) -> Self {
        let transaction = Transaction::new(database, epoch);
        Self { transaction, last_frame: None, clears_backlog: false, promoted: Vec::new() }
    }

    fn database(&self) -> &Mongo {
        &self.transaction.database
    }

    /// Takes it for done if an earlier run has made or removed the object.
    async fn define(&mut self, command: Document) -> Outcome<()> {
        let done = match command.keys().next().map(String::as_str) {
            Some("create") => code::NAMESPACE_EXISTS,
            _ if command.contains_key("drop") => code::NAMESPACE_NOT_FOUND,
            _ => return self.transaction.define(command).await.map(drop),
        };
        tolerate(self.transaction.define(command).await, done).map(drop)
    }
}

#[async_trait]
impl Writer for MongoWriter {
    async fn load(&mut self, table: &Table, rows: &mut dyn Rows, load: Load) -> Result<u64> {
        if load == Load::Fill {
            self.transaction.delete(table, &Part::Whole).await?;
        }
        Ok(self.transaction.load(table, rows).await?)
    }

    async fn delete(&mut self, table: &Table, part: &Part) -> Result<()> {
        Ok(self.transaction.delete(table, part).await?)
    }

    async fn apply(&mut self, changes: &[(&Table, TableChanges<'_>)]) -> Result<()> {
        for (table, changes) in changes {
            self.transaction.apply(table, changes).await?;
        }
        Ok(())
    }

    async fn execute(&mut self, sql: &str) -> Result<()> {
        Ok(self.define(parse_command(sql)?).await?)
    }

    async fn create_staging(&mut self, staging: &Table, table: &Table) -> Result<()> {
        self.drop_staging(staging).await?;
        let mut create = doc! { "create": &staging.name.name };
        // It decides which ids are the same.
        let options = crate::catalog::collection_of(table).map(|it| &it.options);
        if let Some(collation) = options.and_then(|options| options.get("collation")) {
            create.insert("collation", collation);
        }
        Ok(self.define(create).await?)
    }

    async fn drop_staging(&mut self, staging: &Table) -> Result<()> {
        Ok(self.define(doc! { "drop": &staging.name.name }).await?)
    }

    /// Copies, since renaming would lose the collection's options, its indexes and its fence.
    async fn promote(&mut self, staging: &Table, table: &Table) -> Result<()> {
        self.transaction.delete(table, &Part::Whole).await?;
        let (from, to) = (&staging.name.name, &table.name.name);
        let mut scan = Scan::new(self.database(), from, &Part::Whole, &RawDocumentBuf::new())?;
        while let Some(batch) = scan.next().await? {
            for document in batch.documents()? {
                self.transaction.add(to, Verb::Insert, document, 0).await?;
            }
        }
        self.promoted.push(from.clone());
        Ok(())
    }

    /// Every collection is indexed by `_id`.
    async fn set_key_index(&mut self, _: TableId, _: &Table, _present: bool) -> Result<()> {
        Ok(())
    }

    /// There are no statistics. But this comes once the indexes are built, and they may expire.
    async fn analyze(&mut self, table: &Table) -> Result<()> {
        Ok(self.database().park_expiry(std::slice::from_ref(table)).await?)
    }

    fn advance(&mut self, _: &[Counter], _headroom: u32) {}

    async fn locked_value(&mut self, key: &str) -> Result<Option<String>> {
        Ok(self.transaction.lock(key).await?)
    }

    fn put(&mut self, key: &str, value: &str) {
        let put = Statement::put(&self.database().helpers.state, key, doc! { "value": value });
        self.transaction.statements.push(put);
    }

    fn remove(&mut self, prefix: &str) {
        let remove = Statement::remove(&self.database().helpers.state, prefixed(prefix));
        self.transaction.statements.push(remove);
    }

    async fn append_frame(&mut self, frame: &Frame) -> Result<()> {
        let collection = self.database().helpers.backlog.clone();
        let mut last = match self.last_frame {
            Some(last) => last,
            None => {
                let last = backlog::last_boundary(self.database(), Position(u64::MAX)).await?;
                let uncommitted = doc! { "q": { "_id": { "$gt": last } }, "limit": 0 };
                self.define(doc! { "delete": &collection, "deletes": [uncommitted] }).await?;
                last
            }
        };
        for document in backlog::documents(frame, last + 1) {
            self.transaction.add(&collection, Verb::Insert, &document, 0).await?;
            last += 1;
        }
        self.last_frame = Some(last);
        Ok(())
    }

    fn clear_backlog(&mut self) {
        self.clears_backlog = true;
    }

    fn defer_durability(&mut self) {}

    async fn commit(&mut self) -> Result<()> {
        self.transaction.commit().await?;
        for staging in std::mem::take(&mut self.promoted) {
            self.define(doc! { "drop": staging }).await?;
        }
        // Frames that a crash leaves here end before the position, so no reader asks for them.
        if std::mem::take(&mut self.clears_backlog) {
            let backlog = self.database().helpers.backlog.clone();
            self.define(doc! { "delete": backlog, "deletes": [{ "q": {}, "limit": 0 }] }).await?;
        }
        Ok(())
    }
}
