//! The one place that decides whether a MySQL error is retried.

pub use segue_core::FENCED;
use segue_core::{Error, Result, Role};
use segue_mysqlclient::Error as ClientError;

/// The value that the epoch's guard assigns to a switch, which the server then refuses.
pub const SUPERSEDED: &str = "segue_superseded";
pub const UNKNOWN_DATABASE: u16 = 1049;
pub const NO_SUCH_TABLE: u16 = 1146;
const WRONG_VALUE_FOR_VARIABLE: u16 = 1231;
const PREVENTED_BY_OPTION: u16 = 1290;

pub trait Classify<T> {
    fn classify(self, role: Role) -> Result<T>;
}

impl<T> Classify<T> for Result<T, ClientError> {
    fn classify(self, role: Role) -> Result<T> {
        self.map_err(|error| classify(&error, role))
    }
}

pub fn classify(error: &ClientError, role: Role) -> Error {
    let message = format!("{role}: {error}");
    match error {
        ClientError::Config(cause) => Error::usage(format!("the {role}'s URL: {cause}")),
        ClientError::Io(_) => Error::transient(message),
        _ if is_superseded(error) => Error::failed("another worker has taken over the workflow"),
        // In a failover a server is read-only first, and what it refuses then it will allow soon.
        _ if error.code() == Some(PREVENTED_BY_OPTION) && message.contains("read-only") => {
            Error::transient(message)
        }
        _ if gave_way(error) || passes(error) => Error::transient(message),
        _ => Error::failed(message),
    }
}

pub fn is_superseded(error: &ClientError) -> bool {
    error.code() == Some(WRONG_VALUE_FOR_VARIABLE) && error.to_string().contains(SUPERSEDED)
}

/// Whether a statement ended because a lock was not free: by a timeout, a deadlock or a KILL QUERY.
pub fn gave_way(error: &ClientError) -> bool {
    matches!(error.code(), Some(1205 | 1213 | 1317 | 1969 | 3024 | 3572))
}

fn passes(error: &ClientError) -> bool {
    matches!(
        error.code(),
        // Connections that were not free, failed or were ended.
        Some(1040 | 1047 | 1053 | 1152 | 1154..=1161 | 1203 | 1226 | 1927 | 4031)
        // A full disk, a read-only server, a table rebuilt after the snapshot, and conflicts.
        | Some(1021 | 1836 | 1412 | 1020 | 3101)
    )
}
