//! Creating and deleting the target's file, and a stand-in for it.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use rusqlite::Connection;
use segue_core::{Catalog, Error, Result};

use crate::catalog::Schema;
use crate::error::Outcome;
use crate::session::configure;
use crate::sql::value;
use crate::{Sqlite, journal};

/// What is settled when a file is created.
#[derive(Debug, Clone)]
pub struct Settings {
    pub encoding: String,
    pub page_size: u32,
    pub auto_vacuum: u8,
    pub is_wal: bool,
    /// Who may use the file.
    pub mode: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            encoding: "UTF-8".to_owned(),
            page_size: 4096,
            auto_vacuum: 0,
            is_wal: true,
            mode: 0o600,
        }
    }
}

impl Settings {
    pub fn read(connection: &Connection) -> Outcome<Self> {
        let file = connection.path().and_then(|path| std::fs::metadata(path).ok());
        Ok(Self {
            mode: Self::default().mode | file.map_or(0, |file| file.mode() & 0o666),
            is_wal: journal::is_wal(connection)?,
            encoding: value(connection, "PRAGMA encoding")?,
            page_size: value(connection, "PRAGMA page_size")?,
            auto_vacuum: value(connection, "PRAGMA auto_vacuum")?,
        })
    }
}

/// The file appears with its settings, or not at all.
pub async fn create_if_missing(database: &Sqlite, settings: Settings) -> Result<()> {
    if database.exists().await? {
        return Ok(());
    }
    let this = database.clone();
    let create = move || -> Outcome<()> {
        let Settings { encoding, page_size, auto_vacuum, is_wal, mode } = settings;
        let draft = journal::companion(this.path(), &format!("-segue{}", fastrand::u32(..)));
        // The encoding is written only with the first table.
        Connection::open(&draft)?.execute_batch(&format!(
            "PRAGMA encoding = '{encoding}'; PRAGMA page_size = {page_size};
             PRAGMA auto_vacuum = {auto_vacuum}; CREATE TABLE first (unused); DROP TABLE first;
             PRAGMA journal_mode = {}",
            if is_wal { "WAL" } else { "DELETE" }
        ))?;
        // A log that an earlier file of this name left would be read into the new one.
        remove_companions(&this);
        let placed = std::fs::set_permissions(&draft, PermissionsExt::from_mode(mode))
            .and_then(|()| std::fs::rename(draft, this.path()));
        Ok(placed.map_err(|error| this.file_error(&error))?)
    };
    let created = tokio::task::spawn_blocking(create).await;
    let created = created.map_err(|error| Error::failed(error.to_string()))?;
    created.map_err(|fault| fault.classify(database.role))
}

fn remove_companions(database: &Sqlite) {
    for suffix in ["-wal", "-shm", "-journal"] {
        // Most of the time there is none.
        let _ = std::fs::remove_file(journal::companion(database.path(), suffix));
    }
}

/// Whether a file can be created where the database is to be.
pub fn try_creating(database: &Sqlite) -> Result<()> {
    let probe = journal::companion(database.path(), &format!("-segue{}", fastrand::u32(..)));
    let tried = std::fs::File::create_new(&probe).and_then(|_| std::fs::remove_file(&probe));
    tried.map_err(|error| database.file_error(&error))
}

/// Deletes the file if it holds nothing and nobody has it open, and says whether it did.
pub async fn drop_if_empty(database: &Sqlite) -> Result<bool> {
    if !database.exists().await? {
        return Ok(true);
    }
    if !database.query(|connection, _| Ok(Schema::read(connection)?.0.is_empty())).await? {
        return Ok(false);
    }
    database.close(true).await?;
    let is_in_use = database.query(|connection, _| journal::is_wal(connection)).await?;
    database.pool.close_idle();
    if !is_in_use {
        std::fs::remove_file(database.path()).map_err(|error| database.file_error(&error))?;
    }
    Ok(!is_in_use)
}

/// A database in memory with the user's definitions from `schema`, and no rows.
pub fn stand_in(schema: &Schema) -> Outcome<Connection> {
    let connection = configure(Connection::open_in_memory())?;
    for kind in ["table", "virtual", "index", "view", "trigger"] {
        for object in schema.of_kind(kind) {
            // What needs the application's own extensions shows where it is used.
            let _ = connection.execute_batch(&object.sql);
        }
    }
    Ok(connection)
}
