//! The SQLite file: its creation, its format, and running work on it off the async threads.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use crate::location::create_private_file;
use crate::{Error, Result};

const FILE_NAME: &str = "control.db";
const FORMAT: i64 = 1;
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
const SCHEMA: &str = "
    CREATE TABLE records (
        workflow TEXT NOT NULL,
        key TEXT NOT NULL,
        value TEXT NOT NULL,
        PRIMARY KEY (workflow, key)
    ) STRICT;
    CREATE TABLE leases (
        workflow TEXT PRIMARY KEY,
        address TEXT NOT NULL,
        token TEXT NOT NULL,
        pid INTEGER NOT NULL,
        presence TEXT NOT NULL,
        expires_unix_ms INTEGER NOT NULL
    ) STRICT;";

/// What a commit must survive.
#[derive(Clone, Copy)]
pub(crate) enum Survives {
    PowerLoss,
    ProcessCrash,
}

#[derive(Clone, Debug)]
pub(crate) struct Database {
    folder: Arc<Path>,
    connection: Arc<Mutex<Connection>>,
}

impl Database {
    /// Blocks.
    pub fn open(folder: &Path, survives: Survives) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        create_if_missing(&path).map_err(|error| unavailable(folder, error))?;
        let deadline = Instant::now() + BUSY_TIMEOUT;
        let (connection, found) = loop {
            match connect(&path, survives).map_err(|error| explain(folder, error)) {
                // SQLite skips the busy timeout when several processes turn on WAL at once.
                Err(Error::Locked { .. }) if Instant::now() < deadline => {
                    thread::sleep(Duration::from_millis(5));
                }
                result => break result?,
            }
        };
        if found > FORMAT {
            return Err(Error::NewerFormat { path: folder.to_owned(), found, supported: FORMAT });
        }
        Ok(Self { folder: folder.into(), connection: Arc::new(Mutex::new(connection)) })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let connection = self.connection.clone();
        let task = tokio::task::spawn_blocking(move || {
            work(&mut connection.lock().unwrap_or_else(PoisonError::into_inner))
        });
        let result = task.await.map_err(|error| unavailable(&self.folder, error))?;
        result.map_err(|error| explain(&self.folder, error))
    }
}

/// SQLite would make the file readable by all. Its WAL and index files copy this one's mode.
fn create_if_missing(path: &Path) -> io::Result<()> {
    // Closing any descriptor of a file drops the whole process's SQLite locks on it.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = CREATING.lock();
    match create_private_file(path).map(drop) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}

/// Also returns the format found. A store of another format is left untouched.
fn connect(path: &Path, survives: Survives) -> rusqlite::Result<(Connection, i64)> {
    let format = |connection: &Connection| {
        connection.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0))
    };
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    let synchronous = match survives {
        Survives::PowerLoss => "FULL",
        Survives::ProcessCrash => "NORMAL",
    };
    connection.pragma_update(None, "synchronous", synchronous)?;
    // Deleted records hold passwords.
    connection.pragma_update(None, "secure_delete", true)?;
    if format(&connection)? == 0 {
        connection.pragma_update(None, "journal_mode", "WAL")?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if format(&transaction)? == 0 {
            transaction.execute_batch(SCHEMA)?;
            transaction.pragma_update(None, "user_version", FORMAT)?;
        }
        transaction.commit()?;
    }
    let found = format(&connection)?;
    Ok((connection, found))
}

fn explain(folder: &Path, error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => Error::Locked { path: folder.to_owned() },
        // `Unknown` is SQLite's generic error, which our fixed SQL meets only on a foreign schema.
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt | ErrorCode::Unknown) | None => {
            Error::Damaged { path: folder.to_owned(), cause: error.to_string() }
        }
        Some(_) => unavailable(folder, error),
    }
}

pub(crate) fn unavailable(folder: &Path, cause: impl ToString) -> Error {
    Error::Unavailable { path: folder.to_owned(), cause: cause.to_string() }
}
