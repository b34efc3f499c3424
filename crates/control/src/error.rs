//! Each error names its cause and a remedy.

use std::{io, path::PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Holds only the scheme, because the rest of a URL may have a password.
    #[error("{scheme}:// control stores are not supported; give --control the path of a folder")]
    UnsupportedLocation { scheme: String },
    #[error("there is no home folder for the control store; name a folder with --control")]
    NoDefaultLocation,
    #[error("the control store {} is not a folder; name a folder with --control", path.display())]
    NotAFolder { path: PathBuf },
    #[error(
        "cannot use the control store {}: {cause}; check its permissions and free space",
        path.display()
    )]
    Unavailable { path: PathBuf, cause: String },
    #[error(
        "the control store {} is locked; resume or end the process that is writing to it",
        path.display()
    )]
    Locked { path: PathBuf },
    #[error(
        "the control store {} is damaged: {cause}; restore it, or move it away and repeat the \
         commands that started your workflows",
        path.display()
    )]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "the control store {} has format {found}, newer than this program's {supported}; \
         upgrade Segue",
        path.display()
    )]
    NewerFormat { path: PathBuf, found: i64, supported: i64 },
    #[error("cannot read {what}: {cause}; use the same version of Segue everywhere")]
    Unreadable { what: String, cause: String },
    #[error("cannot encode a value as JSON: {0}; please report this as a bug")]
    Unencodable(serde_json::Error),
    #[error("a message is over the limit of {limit_bytes} bytes; ask for less at once")]
    TooLarge { limit_bytes: usize },
    #[error("cannot listen for other processes: {0}; check that loopback networking works")]
    Listen(io::Error),
    #[error("cannot reach the other Segue process: {0}; it may have stopped, so try again")]
    Disconnected(io::Error),
}

impl Error {
    /// Gives a position, because serde's own message quotes values, which may be passwords.
    pub(crate) fn unreadable(what: impl Into<String>, error: &serde_json::Error) -> Self {
        let problem = if error.is_data() { "unexpected content" } else { "invalid JSON" };
        let cause = format!("{problem} at byte {}", error.column());
        Self::Unreadable { what: what.into(), cause }
    }
}
