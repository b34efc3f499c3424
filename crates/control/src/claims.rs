//! The stored side of leases: who holds which, and until when.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use crate::database::{Database, unavailable};
use crate::presence::Presence;
use crate::{Holder, Result};

const LIFETIME: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(crate) struct Claims {
    database: Database,
}

struct Claim {
    holder: Holder,
    presence: PathBuf,
    expires_unix_ms: i64,
}

impl Claim {
    fn read(db: &Connection, folder: &Path, workflow: &str) -> rusqlite::Result<Option<Self>> {
        const SQL: &str =
            "SELECT pid, address, token, presence, expires_unix_ms FROM leases WHERE workflow = ?";
        db.query_row(SQL, [workflow], |row| {
            Ok(Self {
                holder: Holder { pid: row.get(0)?, address: row.get(1)?, token: row.get(2)? },
                presence: presence_path(folder, &row.get::<_, String>(3)?),
                expires_unix_ms: row.get(4)?,
            })
        })
        .optional()
    }

    fn is_live(&self) -> bool {
        unix_ms_in(Duration::ZERO) < self.expires_unix_ms && !Presence::has_ended(&self.presence)
    }
}

impl Claims {
    pub fn new(database: Database) -> Self {
        Self { database }
    }

    pub async fn live_holder(&self, workflow: &str) -> Result<Option<Holder>> {
        let (folder, workflow) = (self.database.folder().to_owned(), workflow.to_owned());
        let read = move |db: &mut Connection| {
            Ok(Claim::read(db, &folder, &workflow)?.filter(Claim::is_live).map(|it| it.holder))
        };
        self.database.run(read).await
    }

    /// Records this process, listening at `address`, unless there is a live holder.
    /// The claim ends when the presence is dropped.
    pub async fn take(
        &self,
        workflow: &str,
        address: String,
    ) -> Result<Option<(Holder, Presence)>> {
        const SQL: &str = "REPLACE INTO leases
            (workflow, pid, address, token, presence, expires_unix_ms) VALUES (?, ?, ?, ?, ?, ?)";
        let (folder, workflow) = (self.database.folder().to_owned(), workflow.to_owned());
        let holder = Holder { pid: std::process::id(), address, token: self.random_name()? };
        // Not the token, because others may be able to list the folder.
        let name = self.random_name()?;
        let presence = Presence::announce(presence_path(&folder, &name))
            .map_err(|error| unavailable(&folder, error))?;
        let take = move |db: &mut Connection| {
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let previous = Claim::read(&transaction, &folder, &workflow)?;
            if previous.as_ref().is_some_and(Claim::is_live) {
                return Ok(None);
            }
            let Holder { pid, address, token } = &holder;
            let expiry = unix_ms_in(LIFETIME);
            transaction.execute(SQL, params![workflow, pid, address, token, name, expiry])?;
            transaction.commit()?;
            if let Some(previous) = previous {
                Presence::remove(&previous.presence);
            }
            Ok(Some((holder, presence)))
        };
        self.database.run(take).await
    }

    /// Tells whether the claim was still this holder's.
    pub async fn renew(&self, holder: &Holder) -> Result<bool> {
        const SQL: &str = "UPDATE leases SET expires_unix_ms = ? WHERE token = ?";
        let token = holder.token.clone();
        self.database.run(|db| Ok(db.execute(SQL, (unix_ms_in(LIFETIME), token))? == 1)).await
    }

    pub async fn give_up(&self, holder: &Holder) -> Result<()> {
        const SQL: &str = "DELETE FROM leases WHERE token = ?";
        let token = holder.token.clone();
        self.database.run(|db| db.execute(SQL, [token]).map(drop)).await
    }

    fn random_name(&self) -> Result<String> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| unavailable(self.database.folder(), error))?;
        Ok(format!("{:032x}", u128::from_be_bytes(bytes)))
    }
}

fn presence_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("lease-{name}.lock"))
}

fn unix_ms_in(delay: Duration) -> i64 {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + delay;
    i64::try_from(since_epoch.as_millis()).unwrap_or(i64::MAX)
}
