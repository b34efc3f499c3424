//! Records by workflow and key, and the way in to leases.

use rusqlite::OptionalExtension;
use serde::{Serialize, de::DeserializeOwned};

use crate::claims::Claims;
use crate::database::{Database, Survives, unavailable};
use crate::{Error, Holder, Lease, Result, location};

#[derive(Clone, Debug)]
pub struct Store {
    records: Database,
    claims: Claims,
}

impl Store {
    /// Opens the store in a folder, by default `segue` in the user's state directory.
    /// Creates what is missing, for this user's eyes only.
    pub async fn open(location: Option<&str>) -> Result<Self> {
        let folder = location::resolve(location)?;
        let folder = std::path::absolute(&folder).map_err(|error| unavailable(&folder, error))?;
        let path = folder.clone();
        let opening = tokio::task::spawn_blocking(move || {
            location::create_private_folder(&path)?;
            Ok(Self {
                records: Database::open(&path, Survives::PowerLoss)?,
                // No holder outlives a power loss, so its lease need not.
                claims: Claims::new(Database::open(&path, Survives::ProcessCrash)?),
            })
        });
        opening.await.map_err(|error| unavailable(&folder, error))?
    }

    pub async fn get<T: DeserializeOwned>(&self, workflow: &str, key: &str) -> Result<Option<T>> {
        const SQL: &str = "SELECT value FROM records WHERE workflow = ? AND key = ?";
        let params = [workflow, key].map(str::to_owned);
        let read = self.records.run(|db| db.query_row(SQL, params, |row| row.get(0)).optional());
        let Some(json): Option<String> = read.await? else { return Ok(None) };
        serde_json::from_str(&json)
            .map(Some)
            .map_err(|error| Error::unreadable(format!("the stored {key} of {workflow}"), &error))
    }

    /// The value is on disk when this returns.
    pub async fn put<T: Serialize + Sync>(
        &self,
        workflow: &str,
        key: &str,
        value: &T,
    ) -> Result<()> {
        const SQL: &str = "REPLACE INTO records (workflow, key, value) VALUES (?, ?, ?)";
        let json = serde_json::to_string(value).map_err(Error::Unencodable)?;
        let params = [workflow.to_owned(), key.to_owned(), json];
        self.records.run(|db| db.execute(SQL, params).map(drop)).await
    }

    /// Like [`Self::put`], but only if `expected` is still there. Tells whether it was.
    pub async fn replace<T: Serialize + Sync>(
        &self,
        workflow: &str,
        key: &str,
        expected: Option<&T>,
        value: &T,
    ) -> Result<bool> {
        const SQL: &str = "REPLACE INTO records (workflow, key, value) SELECT ?1, ?2, ?3
            WHERE ?4 IS (SELECT value FROM records WHERE workflow = ?1 AND key = ?2)";
        let json = |value| serde_json::to_string(value).map_err(Error::Unencodable);
        let params =
            (workflow.to_owned(), key.to_owned(), json(value)?, expected.map(json).transpose()?);
        self.records.run(|db| Ok(db.execute(SQL, params)? == 1)).await
    }

    /// Deleting what is not there succeeds.
    pub async fn delete(&self, workflow: &str, key: &str) -> Result<()> {
        const SQL: &str = "DELETE FROM records WHERE workflow = ? AND key = ?";
        let params = [workflow, key].map(str::to_owned);
        self.records.run(|db| db.execute(SQL, params).map(drop)).await
    }

    /// The workflows that have a record under `key`, sorted.
    pub async fn workflows(&self, key: &str) -> Result<Vec<String>> {
        const SQL: &str = "SELECT workflow FROM records WHERE key = ? ORDER BY workflow";
        let params = [key.to_owned()];
        self.records.run(|db| db.prepare(SQL)?.query_map(params, |row| row.get(0))?.collect()).await
    }

    /// Takes the workflow's lease, unless a live process holds it.
    pub async fn try_lease(&self, workflow: &str) -> Result<Option<Lease>> {
        // Standbys ask often, and should not compete for the write lock each time.
        if self.holder(workflow).await?.is_some() {
            return Ok(None);
        }
        Lease::take(&self.claims, workflow).await
    }

    /// The process that holds the workflow's lease, if it is alive and still renewing.
    pub async fn holder(&self, workflow: &str) -> Result<Option<Holder>> {
        self.claims.live_holder(workflow).await
    }
}
