//! A change that can still be undone, on a server whose transactions cannot hold one.
//!
//! Beginning notes a token in the fence's document, and committing requires that it is still there.
//! A closing takes effect when it begins, and an opening only once it is committed.

use std::time::Duration;

use async_trait::async_trait;
use bson::{Document, doc};
use segue_core::{Epoch, Error, FenceChange, FenceRecord, FenceTimeouts, Result};
use tokio::sync::oneshot;

use super::{align, close, stored};
use crate::Mongo;
use crate::alter::patiently;
use crate::error::Outcome;

type Reply = oneshot::Sender<Result<()>>;

pub async fn begin(
    mongo: &Mongo,
    epoch: Epoch,
    expected: &FenceRecord,
    next: &FenceRecord,
    timeouts: FenceTimeouts,
) -> Result<Option<Box<dyn FenceChange>>> {
    let turn = mongo.fence_turn.clone().lock_owned().await;
    let (current, ()) = tokio::try_join!(stored::load(mongo), mongo.guard(epoch))?;
    let Some(current) = current.filter(|it| it.record == *expected) else { return Ok(None) };
    let change = Change {
        mongo: mongo.clone(),
        token: fastrand::i64(..),
        closes: expected.state.open && !next.state.open,
        next: stored::spell(next),
    };
    let (report, reported) = oneshot::channel();
    let (order, ordered) = oneshot::channel::<Reply>();
    // A task of its own sees the change through, whenever the caller gives up.
    tokio::spawn(async move {
        let _turn = turn;
        let begun = change.begin(epoch, &current, timeouts.wait).await;
        if !matches!(begun, Ok(true)) {
            change.undo().await;
            let _ = report.send(begun);
            return;
        }
        let _ = report.send(begun);
        match tokio::time::timeout(timeouts.hold, ordered).await {
            Ok(Ok(reply)) => _ = reply.send(change.commit().await),
            _ => change.undo().await,
        }
    });
    let is_begun = reported.await.map_err(|_| undone())??;
    Ok(is_begun.then(|| Box::new(Uncommitted(order)) as Box<dyn FenceChange>))
}

fn undone() -> Error {
    Error::transient("a change of the fence was undone before it could be committed")
}

struct Uncommitted(oneshot::Sender<Reply>);

#[async_trait]
impl FenceChange for Uncommitted {
    async fn commit(self: Box<Self>) -> Result<()> {
        let (reply, committed) = oneshot::channel();
        let _ = self.0.send(reply);
        committed.await.map_err(|_| undone())?
    }
}

struct Change {
    mongo: Mongo,
    token: i64,
    closes: bool,
    next: String,
}

impl Change {
    /// Replaces any other change that is begun, which can then no longer commit.
    async fn begin(&self, epoch: Epoch, current: &stored::Stored, wait: Duration) -> Outcome<bool> {
        let note = doc! { "$set": { "pending": { "token": self.token, "closes": self.closes } } };
        if !stored::update(&self.mongo, doc! { "record": &current.json }, note).await? {
            return Ok(false);
        }
        // A take-over after this check finds the token, and removes it.
        self.mongo.guard(epoch).await?;
        if self.closes {
            close(&self.mongo, &current.collections, Some(wait)).await?;
        }
        Ok(true)
    }

    fn is_pending(&self) -> Document {
        doc! { "pending.token": self.token }
    }

    async fn commit(&self) -> Result<()> {
        let change = doc! { "$set": { "record": &self.next }, "$unset": { "pending": 1 } };
        match stored::update(&self.mongo, self.is_pending(), change).await {
            Ok(true) if self.closes => Ok(()),
            Ok(true) => Ok(patiently(|| align(&self.mongo)).await?),
            failure => {
                self.undo().await;
                Err(failure.map_or_else(Error::from, |_| undone()))
            }
        }
    }

    /// If a commit whose reply was lost came first, this carries it out instead.
    async fn undo(&self) {
        let undo = || async {
            let change = doc! { "$unset": { "pending": 1 } };
            stored::update(&self.mongo, self.is_pending(), change).await?;
            align(&self.mongo).await
        };
        if let Err(fault) = patiently(undo).await {
            let (role, name) = (self.mongo.role, &self.mongo.helpers.workflow);
            tracing::warn!("the {role} may refuse writes until segue run {name}: {}", fault.error);
        }
    }
}
