//! Journal modes. Only with a write-ahead log do readers and the writer not wait for each other.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::Connection;
use segue_core::{Error, Result};

use crate::Sqlite;
use crate::error::Outcome;
use crate::session::{LOCK_PATIENCE, persistently};
use crate::sql::value;

/// Leaving a write-ahead log takes the file for oneself, which an application may never allow.
const LEAVING_PATIENCE: Duration = Duration::from_millis(100);
const JOURNAL_HEADER_BYTES: usize = 28;

pub fn is_wal(connection: &Connection) -> Outcome<bool> {
    // Only a read makes the connection look at the file's header.
    value::<i64>(connection, "PRAGMA schema_version")?;
    Ok(value::<String>(connection, "PRAGMA journal_mode")? == "wal")
}

/// The file that SQLite keeps beside the database under this suffix.
pub fn companion(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.canonicalize().unwrap_or(database.to_owned()).into_os_string();
    path.push(suffix);
    path.into()
}

/// Whether a transaction has begun to write through a rollback journal. Its commit waits for readers.
pub fn has_waiting_writer(database: &Path) -> bool {
    let mut header = [0; JOURNAL_HEADER_BYTES];
    let journal = std::fs::File::open(companion(database, "-journal"));
    journal.and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && header.iter().any(|byte| *byte != 0)
}

impl Sqlite {
    /// Returns whether the file had a rollback journal until now.
    pub(crate) async fn enter_wal(&self) -> Result<bool> {
        let role = self.role;
        let enter = move |connection: &Connection| {
            if is_wal(connection)? {
                return Ok(false);
            }
            persistently(connection, LOCK_PATIENCE, "PRAGMA journal_mode = WAL")?;
            if is_wal(connection)? {
                return Ok(true);
            }
            let error = Error::failed(format!("the {role} cannot have a write-ahead log"));
            Err(error.hint("put the file on a local file system").into())
        };
        self.session()?.run(enter).await
    }

    /// Lets go of the file, with all that Segue wrote moved into it as far as readers allow.
    pub(crate) async fn close(&self, leave_wal: bool) -> Result<()> {
        let mut session = self.session()?;
        self.pool.close_idle();
        let role = self.role;
        let close = move |connection: &Connection| {
            connection.execute_batch("PRAGMA wal_checkpoint")?;
            let leave = "PRAGMA journal_mode = DELETE";
            if leave_wal && persistently(connection, LEAVING_PATIENCE, leave).is_err() {
                tracing::info!("the {role} is in use, so it stays in WAL mode");
            }
            Ok(())
        };
        session.run(close).await?;
        drop(session);
        self.pool.close_idle();
        Ok(())
    }
}
