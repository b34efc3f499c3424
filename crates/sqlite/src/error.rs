//! The one place that decides whether a SQLite error is retried.

use std::fmt;

use rusqlite::ErrorCode;
use segue_core::{Error, Role};

/// Begins the message that the fence raises.
pub const FENCED: &str = "SG001";

/// The result of work on a connection, where `?` takes both kinds of error.
pub type Outcome<T> = Result<T, Fault>;

#[derive(Debug)]
pub enum Fault {
    Sqlite(rusqlite::Error),
    Segue(Error),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Segue(error)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // Without the statement, which is ours and would only confuse.
            Self::Sqlite(rusqlite::Error::SqlInputError { msg, .. }) => formatter.write_str(msg),
            Self::Sqlite(error) => error.fmt(formatter),
            Self::Segue(error) => error.fmt(formatter),
        }
    }
}

impl Fault {
    pub fn classify(self, role: Role) -> Error {
        let code = match self {
            Self::Segue(error) => return error,
            Self::Sqlite(ref error) => error.sqlite_error_code(),
        };
        let message = format!("{role}: {self}");
        match code {
            Some(ErrorCode::DatabaseBusy) => {
                Error::transient(format!("{message}, by a transaction of another connection"))
            }
            Some(
                ErrorCode::DatabaseLocked
                | ErrorCode::DiskFull
                | ErrorCode::FileLockingProtocolFailed
                | ErrorCode::OperationInterrupted
                | ErrorCode::SchemaChanged,
            ) => Error::transient(message),
            _ => Error::failed(message),
        }
    }
}

pub fn is_busy(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}
