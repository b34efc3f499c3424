//! Transactions that a take-over stops.
//!
//! Reading the epoch would lock nothing, and writing it would let only one transaction run at a
//! time. So each writer has a document of its own beside the epoch, which all its transactions
//! write, and which a take-over deletes.

use std::time::Duration;

use bson::oid::ObjectId;
use bson::{Bson, Document, doc};
use mongodb::options::WriteConcern;
use segue_core::{Epoch, Store};

use super::operations::{Statement, Write};
use crate::Mongo;
use crate::error::{Outcome, code};
use crate::session::{Session, durably};

/// Conflicts pass: with the server's expiry, with a change of a definition, with a full cache.
const MOST_ATTEMPTS: u32 = 12;
const FIRST_REST: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Commit {
    /// A failover may undo it, and then the next transaction of the same seat fails.
    Quick,
    Durable,
}

pub struct Seat {
    pub database: Mongo,
    /// Names this writer among all that there ever were.
    pub writer: String,
    epoch: Epoch,
    session: Session,
    /// Counts the transactions that have committed.
    turn: i64,
    /// False on a standalone server, where each write takes effect by itself.
    is_atomic: bool,
}

impl Seat {
    pub async fn take(database: &Mongo, epoch: Epoch) -> Outcome<Self> {
        database.guard(epoch).await?;
        let mut seat = Self {
            database: database.clone(),
            writer: ObjectId::new().to_hex(),
            epoch,
            session: database.writing_session().await?,
            turn: 0,
            is_atomic: database.server().await?.replica_set.is_some(),
        };
        seat.register().await?;
        // Either a take-over finds the seat, or this finds the new epoch.
        database.guard(epoch).await?;
        Ok(seat)
    }

    /// Sessions are reused, so with theirs as ids the seats stay few. This is no transaction, which
    /// nobody could find and end if the process died now. As a retryable write it ends any that an
    /// earlier user of the session left open.
    async fn register(&mut self) -> Outcome<()> {
        let Self { database, writer, epoch, session, turn, .. } = self;
        let seats = session.driver.client().database(database.name());
        let seats = seats.collection::<Document>(&database.helpers.epoch);
        let seat = doc! { "writer": &*writer, "under": epoch.0, "turn": *turn };
        let put = seats.replace_one(doc! { "_id": id_of(session) }, seat).upsert(true);
        let put = put.write_concern(WriteConcern::nodes(1)).session(&mut session.driver).await;
        put.map(drop).map_err(|error| database.fault(&error))
    }

    pub async fn transact(
        &mut self,
        writes: &[Write],
        statements: &[Statement],
        commit: Commit,
    ) -> Outcome<()> {
        let (mut careful, mut attempt) = (false, 0);
        loop {
            let Err(fault) = self.attempt(writes, statements, commit, careful).await else {
                self.turn += 1;
                return Ok(());
            };
            if self.is_atomic {
                // This fails if the server has ended the transaction already.
                self.session.driver.abort_transaction().await.ok();
            }
            attempt += 1;
            match fault.code {
                Some(code::DUPLICATE_KEY | code::MISSING_ROW) if !careful => careful = true,
                Some(
                    code::WRITE_CONFLICT
                    | code::LOCK_TIMEOUT
                    | code::CACHE_FULL
                    | code::SNAPSHOT_UNAVAILABLE,
                ) if attempt < MOST_ATTEMPTS => {
                    tokio::time::sleep(FIRST_REST * (1 << attempt.min(8))).await;
                }
                Some(code::UNMATCHED | code::INTERRUPTED | code::NO_SUCH_TRANSACTION) => {
                    return self.database.guard(self.epoch).await.and(Err(fault));
                }
                _ => return Err(fault),
            }
        }
    }

    async fn attempt(
        &mut self,
        writes: &[Write],
        statements: &[Statement],
        commit: Commit,
        careful: bool,
    ) -> Outcome<()> {
        let (mark, Self { database, session, is_atomic, .. }) = (self.mark(), self);
        if *is_atomic {
            let concern = match commit {
                Commit::Quick => WriteConcern::nodes(1),
                Commit::Durable => {
                    let mut majority = WriteConcern::majority();
                    majority.journal = Some(true);
                    majority
                }
            };
            let start = session.driver.start_transaction().write_concern(concern).await;
            start.map_err(|error| database.fault(&error))?;
        }
        mark.run(session).await?;
        for write in writes {
            let verb = if *is_atomic { write.verb } else { write.verb.lenient() };
            write.run(session, verb, careful).await?;
        }
        for statement in statements {
            statement.run(session).await?;
        }
        if *is_atomic {
            session.driver.commit_transaction().await.map_err(|error| database.fault(&error))?;
        } else if commit == Commit::Durable {
            // A write that waits for the journal covers all before it.
            let update = doc! { "q": { "_id": id_of(session) }, "u": { "$inc": { "syncs": 1 } } };
            let command = doc! { "update": &database.helpers.epoch, "updates": [update] };
            session.run(durably(command)).await?;
        }
        Ok(())
    }

    fn mark(&self) -> Statement {
        let (seats, id) = (&self.database.helpers.epoch, id_of(&self.session));
        let mut filter = doc! { "_id": id, "writer": &self.writer };
        if self.is_atomic {
            filter.insert("turn", self.turn);
        }
        Statement::change(seats, filter, doc! { "$set": { "turn": self.turn + 1 } })
    }

    /// Runs a command that no transaction can hold. A take-over interrupts it.
    pub async fn define(&mut self, command: Document) -> Outcome<Document> {
        self.transact(&[], &[], Commit::Quick).await?;
        self.session.run(command).await
    }
}

fn id_of(session: &Session) -> Bson {
    session.driver.id().get("id").cloned().unwrap_or(Bson::Null)
}

impl Mongo {
    /// Fails unless `epoch` is in force now.
    pub(crate) async fn guard(&self, epoch: Epoch) -> Outcome<()> {
        match self.epoch().await? == Some(epoch) {
            true => Ok(()),
            false => Err(self.helpers.superseded().into()),
        }
    }

    pub(crate) async fn is_seated(&self, writer: &str) -> Outcome<bool> {
        let find = doc! { "find": &self.helpers.epoch, "filter": { "writer": writer } };
        Ok(!self.all(find).await?.is_empty())
    }

    /// Once this returns, the writers whose seats match `filter` commit nothing more.
    pub(crate) async fn unseat(&self, filter: Document) -> Outcome<()> {
        let seats = &self.helpers.epoch;
        let found = self.all(doc! { "find": seats, "filter": &filter }).await?;
        let sessions: Vec<_> = found.iter().map(|seat| doc! { "id": seat.get("_id") }).collect();
        // An empty list would stand for all sessions of the account.
        if sessions.is_empty() {
            return Ok(());
        }
        // The transactions of a killed process would otherwise stay open for a minute.
        self.run_admin(doc! { "killSessions": sessions }).await?;
        let delete = doc! { "delete": seats, "deletes": [{ "q": filter, "limit": 0 }] };
        self.run(durably(delete)).await.map(drop)
    }
}
