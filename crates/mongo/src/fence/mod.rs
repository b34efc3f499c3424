//! The fence: a validator that stops inserts and updates, and roles that lack the right to delete.
//!
//! One document says whether it is closed. Validators and roles are brought in line with that
//! document after each change to it, and again by each worker that takes over.

mod change;
mod leak;
mod operations;
mod roles;
mod stored;
mod users;
mod validator;

use std::time::Duration;

use async_trait::async_trait;
use bson::doc;
use segue_core::{Epoch, Fence, FenceChange, FenceRecord, FenceTimeouts, Result, Table};

pub use self::validator::users_options;
use crate::Mongo;
use crate::alter::{LOCK_WAIT, patiently};
use crate::error::Outcome;

const KIND: &str = "fence";

impl Mongo {
    /// Voids the change that an earlier worker had begun, and finishes one that it had committed.
    pub(crate) async fn settle_fence(&self) -> Outcome<()> {
        let _turn = self.fence_turn.lock().await;
        if stored::load(self).await?.is_none() {
            return Ok(());
        }
        stored::update(self, doc! {}, doc! { "$unset": { "pending": 1 } }).await?;
        patiently(|| align(self)).await
    }
}

/// Makes validators and roles say what the document says.
async fn align(mongo: &Mongo) -> Outcome<()> {
    let closed = || async { Outcome::Ok(stored::load(mongo).await?.and_then(|it| it.closed())) };
    let mut wanted = closed().await?;
    loop {
        match &wanted {
            Some(collections) => close(mongo, collections, None).await?,
            None => open(mongo).await?,
        }
        // Another worker may have taken over and changed it meanwhile.
        let now = closed().await?;
        if now == wanted {
            return Ok(());
        }
        wanted = now;
    }
}

/// With `wait`, earlier writers have finished when this returns.
async fn close(mongo: &Mongo, names: &[String], wait: Option<Duration>) -> Outcome<()> {
    let (account, collections) = tokio::try_join!(mongo.account(), mongo.list_collections())?;
    users::restrain(mongo, &account, names, &collections).await?;
    if let Some(wait) = wait {
        operations::wait_for_running(mongo, &account, names, wait).await?;
    }
    // This comes last because its lock waits for the transactions that have deleted something.
    let settable =
        |name: &String| names.contains(name) && validator::may_set(mongo, &account, name);
    let enclosed = collections.iter().filter(|it| settable(&it.name));
    let commands = enclosed.filter_map(|it| validator::closing(it, &mongo.helpers.workflow));
    mongo.alter(commands.collect(), wait.unwrap_or(LOCK_WAIT)).await
}

async fn open(mongo: &Mongo) -> Outcome<()> {
    let validators = async {
        let (collections, workflow) = (mongo.list_collections().await?, &mongo.helpers.workflow);
        let commands = collections.iter().filter_map(|it| validator::opening(it, workflow));
        mongo.alter(commands.collect(), LOCK_WAIT).await
    };
    let (validators, users) = tokio::join!(validators, users::release(mongo));
    validators.and(users)
}

#[async_trait]
impl Fence for Mongo {
    /// Waits until a change that this process has dropped is undone.
    async fn read(&self) -> Result<Option<FenceRecord>> {
        let _turn = self.fence_turn.lock().await;
        Ok(stored::load(self).await?.map(|stored| stored.record))
    }

    async fn create(&self, epoch: Epoch, record: &FenceRecord) -> Result<()> {
        self.guard(epoch).await?;
        Ok(stored::create(self, record).await?)
    }

    async fn enclose(&self, epoch: Epoch, tables: &[Table]) -> Result<()> {
        let _turn = self.fence_turn.lock().await;
        self.guard(epoch).await?;
        let names: Vec<_> = tables.iter().map(|table| table.name.name.clone()).collect();
        let addition = doc! { "$addToSet": { "collections": { "$each": names } } };
        stored::update(self, doc! {}, addition).await?;
        Ok(patiently(|| align(self)).await?)
    }

    async fn unenclosed<'a>(&self, tables: &'a [Table]) -> Result<Vec<&'a Table>> {
        let (stored, account, collections) =
            tokio::try_join!(stored::load(self), self.account(), self.list_collections())?;
        let Some(stored) = stored else { return Ok(tables.iter().collect()) };
        let was_taken_down = |name: &String| {
            let collection = collections.iter().find(|it| it.name == *name);
            !stored.record.state.open
                && validator::may_set(self, &account, name)
                && collection
                    .and_then(|it| validator::closing(it, &self.helpers.workflow))
                    .is_some()
        };
        let is_outside = |name| !stored.collections.contains(name) || was_taken_down(name);
        Ok(tables.iter().filter(|table| is_outside(&table.name.name)).collect())
    }

    async fn change(
        &self,
        epoch: Epoch,
        expected: &FenceRecord,
        next: &FenceRecord,
        timeouts: FenceTimeouts,
    ) -> Result<Option<Box<dyn FenceChange>>> {
        change::begin(self, epoch, expected, next, timeouts).await
    }

    async fn leak(&self) -> Result<Option<String>> {
        Ok(leak::find(self).await?)
    }

    async fn open_writers(&self) -> Result<Vec<String>> {
        Ok(operations::describe_writers(self).await?)
    }

    async fn remove(&self) -> Result<()> {
        let _turn = self.fence_turn.lock().await;
        patiently(|| open(self)).await?;
        Ok(self.drop_collection(&self.helpers.name(KIND)).await?)
    }
}
