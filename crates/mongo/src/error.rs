//! The one place that decides whether a MongoDB error is retried.

use bson::RawDocument;
use mongodb::error::{ErrorKind, TRANSIENT_TRANSACTION_ERROR, WriteFailure};
use segue_core::{Error, Role};

/// The server's error codes that Segue acts on.
pub mod code {
    /// Segue's own: a document that had to be there is not.
    pub const MISSING_ROW: i32 = -1;
    /// Segue's own: a condition on a helper collection does not hold.
    pub const UNMATCHED: i32 = -2;
    pub const UNAUTHORIZED: i32 = 13;
    pub const LOCK_TIMEOUT: i32 = 24;
    pub const NAMESPACE_NOT_FOUND: i32 = 26;
    pub const NAMESPACE_EXISTS: i32 = 48;
    pub const TIME_EXPIRED: i32 = 50;
    pub const WRITE_CONFLICT: i32 = 112;
    pub const SNAPSHOT_TOO_OLD: i32 = 239;
    pub const SNAPSHOT_UNAVAILABLE: i32 = 246;
    pub const NO_SUCH_TRANSACTION: i32 = 251;
    pub const CACHE_FULL: i32 = 365;
    pub const TOO_LARGE_FOR_CACHE: i32 = 388;
    pub const DUPLICATE_KEY: i32 = 11000;
    pub const INTERRUPTED: i32 = 11601;
}

/// Lost hosts, elections, shutdowns, timeouts, conflicts, overload, and cursors or snapshots that
/// a change of the catalog ended.
const TRANSIENT_CODES: [i32; 35] = [
    6, 7, 24, 43, 46, 50, 64, 89, 91, 112, 133, 134, 175, 189, 202, 215, 225, 237, 246, 251, 262,
    276, 290, 365, 462, 9001, 10058, 10107, 11600, 11601, 11602, 12586, 12587, 13435, 13436,
];

/// The result of work on a server, where `?` takes every kind of error.
pub type Outcome<T> = Result<T, Fault>;

/// An error that still has the server's code. `?` turns it into an [`Error`].
#[derive(Debug)]
pub struct Fault {
    pub code: Option<i32>,
    pub error: Error,
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.error
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { code: None, error }
    }
}

impl From<bson::error::Error> for Fault {
    fn from(error: bson::error::Error) -> Self {
        malformed(error).into()
    }
}

/// For BSON that lacks a field, or cannot be read.
pub fn malformed(error: bson::error::Error) -> Error {
    Error::failed(format!("unexpected BSON: {error}"))
}

impl Fault {
    pub fn is(&self, code: i32) -> bool {
        self.code == Some(code)
    }

    pub fn of_driver(error: &mongodb::error::Error, role: Role) -> Self {
        let said = |what: &dyn std::fmt::Display| format!("{role}: {what}");
        let mut fault = match &*error.kind {
            ErrorKind::Command(it) => Self::of_server(it.code, &it.message, role),
            ErrorKind::Write(WriteFailure::WriteConcernError(it)) => {
                Self::of_server(it.code, &it.message, role)
            }
            ErrorKind::Authentication { message, .. } => Error::failed(said(message))
                .hint("check the user and the password, and name the user's database with ?authSource=")
                .into(),
            ErrorKind::ServerSelection { message, .. } => unreachable(message, role).into(),
            ErrorKind::DnsResolve { message, .. } => {
                Error::transient(said(message)).hint("check the host's name").into()
            }
            ErrorKind::Io(_) | ErrorKind::ConnectionPoolCleared { .. } => {
                Error::transient(said(&error.kind)).into()
            }
            other => Error::failed(said(other)).into(),
        };
        if error.contains_label(TRANSIENT_TRANSACTION_ERROR) {
            fault.error.kind = segue_core::ErrorKind::Transient;
        }
        fault
    }

    /// The first failure that a reply reports although the command itself succeeded.
    pub fn in_reply(reply: &RawDocument, role: Role) -> Option<Self> {
        let of_write = reply.get_array("writeErrors").and_then(|all| all.get_document(0));
        let failure = of_write.or_else(|_| reply.get_document("writeConcernError")).ok()?;
        let message = failure.get_str("errmsg").unwrap_or("the write was refused");
        Some(Self::of_server(failure.get_i32("code").unwrap_or_default(), message, role))
    }

    fn of_server(code: i32, message: &str, role: Role) -> Self {
        let error = match code {
            // The rest repeats the whole command, with its documents.
            code::UNAUTHORIZED => {
                let head = message.split([',', '}']).next().unwrap_or(message);
                let end = if head.contains('{') { " }" } else { "" };
                Error::failed(format!("{role}: {head}{end}"))
                    .hint("grant the account the roles that docs/mongodb.md lists")
            }
            code::SNAPSHOT_TOO_OLD => {
                Error::failed(format!("the {role} no longer keeps the snapshot that is being read"))
                    .hint(
                        "keep history for longer, with \
                         db.adminCommand({setParameter: 1, minSnapshotHistoryWindowInSeconds: 7200}); \
                         in place of copy, segue move needs only short snapshots",
                    )
            }
            code::TOO_LARGE_FOR_CACHE => Error::failed(format!("{role}: {message}"))
                .hint("give the server a larger cache (wiredTigerCacheSizeGB)"),
            _ if TRANSIENT_CODES.contains(&code) => Error::transient(format!("{role}: {message}")),
            _ => Error::failed(format!("{role}: {message}")),
        };
        Self { code: Some(code), error }
    }
}

/// The driver describes the whole topology, of which people need the first cause.
fn unreachable(description: &str, role: Role) -> Error {
    let cause = description.split_once("Error: Kind: ").and_then(|(before, after)| {
        let host = before.rsplit_once("Address: ")?.1.split(',').next()?;
        Some(format!("{host}: {}", after.split(", labels").next()?))
    });
    let cause = cause.unwrap_or_else(|| "no member is a primary".to_owned());
    Error::transient(format!("cannot reach the {role}: {cause}")).hint(
        "check the host, the port and the TLS options; if the members' own names cannot be reached \
         from here, name the primary and add ?directConnection=true",
    )
}

/// Takes the failure with `code` for success.
pub fn tolerate<T>(outcome: Outcome<T>, code: i32) -> Outcome<Option<T>> {
    match outcome {
        Err(fault) if fault.is(code) => Ok(None),
        outcome => outcome.map(Some),
    }
}
