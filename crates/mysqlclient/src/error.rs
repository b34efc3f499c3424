//! What can go wrong, sorted by who can fix it.

use std::io;

use segue_wire::{Malformed, mysql::Failure};

pub type Result<T> = std::result::Result<T, Error>;

/// No variant ever holds a password.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("invalid connection settings: {0}")]
    Config(String),
    /// The connection was refused, dropped or timed out; a new one may work.
    #[error("{0}")]
    Io(io::Error),
    #[error("TLS failed: {0}")]
    Tls(String),
    #[error("cannot log in: {0}")]
    Auth(String),
    #[error("protocol error: {0}")]
    Protocol(String),
    #[error("{message} (error {code})")]
    Server {
        code: u16,
        /// The SQLSTATE.
        state: String,
        message: String,
        /// How many statements of the batch ran before this one.
        succeeded: usize,
    },
}

impl Error {
    /// The error number, if the server raised the error.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Server { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// The SQLSTATE, if the server raised the error.
    pub fn state(&self) -> Option<&str> {
        match self {
            Self::Server { state, .. } => Some(state),
            _ => None,
        }
    }

    /// Whether the server closes the connection after this error.
    pub fn ends_session(&self) -> bool {
        // A shutdown, an oversized packet, network errors, MariaDB's KILL and an idle timeout.
        matches!(self.code(), None | Some(1053 | 1152..=1161 | 1927 | 4031))
    }

    pub(crate) fn server(packet: &[u8], succeeded: usize) -> Self {
        match Failure::decode(packet) {
            Ok(Failure { code, state, message }) => {
                Self::Server { code, state, message, succeeded }
            }
            Err(malformed) => malformed.into(),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match segue_net::tls::failure(&error) {
            Some(reason) => Self::Tls(reason),
            None if error.kind() == io::ErrorKind::UnexpectedEof => {
                Self::Io(io::Error::new(error.kind(), "the server closed the connection"))
            }
            None => Self::Io(error),
        }
    }
}

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Self {
        Self::Protocol("the server sent a malformed packet; is this a MySQL server?".into())
    }
}

impl From<segue_net::url::Invalid> for Error {
    fn from(invalid: segue_net::url::Invalid) -> Self {
        Self::Config(invalid.0)
    }
}
