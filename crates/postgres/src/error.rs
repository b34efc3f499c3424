//! The one place that decides whether a PostgreSQL error is retried.

pub use segue_core::FENCED;
use segue_core::{Error, ErrorKind, Result, Role};
use segue_pgclient::{Error as ClientError, ServerError};

/// Raised by the epoch's guard.
pub const SUPERSEDED: &str = "SG002";
pub const LOCK_NOT_AVAILABLE: &str = "55P03";
pub const UNKNOWN_DATABASE: &str = "3D000";

pub trait Classify<T> {
    fn classify(self, role: Role) -> Result<T>;
}

impl<T> Classify<T> for Result<T, ClientError> {
    fn classify(self, role: Role) -> Result<T> {
        self.map_err(|error| classify(&error, role))
    }
}

pub fn classify(error: &ClientError, role: Role) -> Error {
    match error {
        ClientError::Server(error) => classify_server(error, role),
        ClientError::Config(message) => Error::usage(format!("the {role}'s URL: {message}")),
        ClientError::Io(_) => Error::transient(format!("{role}: {error}")),
        _ => Error::failed(format!("{role}: {error}")),
    }
}

fn classify_server(error: &ServerError, role: Role) -> Error {
    let passes = matches!(
        error.code.as_str(),
        // Connections that failed or were ended, conflicts between transactions, and a lock, a
        // replication slot, disk space or a connection that was not free.
        "08000"
            | "08003"
            | "08006"
            | "25P03"
            | "57014"
            | "57P01"
            | "57P02"
            | "57P03"
            | "57P05"
            | "40001"
            | "40P01"
            | LOCK_NOT_AVAILABLE
            | "55006"
            | "53100"
            | "53300"
    );
    let mut message = format!("{role}: {}", error.message);
    // The context of a failed COPY names the column; any other names our own statement.
    let context = error.context.as_ref().filter(|context| context.starts_with("COPY "));
    for line in error.detail.iter().chain(context) {
        message.push_str("\n  ");
        message.push_str(line);
    }
    let kind = if passes { ErrorKind::Transient } else { ErrorKind::Failed };
    // The server suggests CASCADE for dependent objects, which is never our advice.
    Error { kind, message, hint: error.hint.clone().filter(|_| error.code != "2BP01") }
}
