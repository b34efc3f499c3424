//! What can go wrong, sorted by who can fix it.

use std::{fmt, io};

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
    #[error("{0}")]
    Server(Box<ServerError>),
}

impl Error {
    /// The SQLSTATE, if the server raised the error.
    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Server(error) => Some(&error.code),
            _ => None,
        }
    }

    pub(crate) fn closed() -> Self {
        Self::Io(io::Error::new(io::ErrorKind::UnexpectedEof, "the server closed the connection"))
    }

    pub(crate) fn unexpected(tag: u8) -> Self {
        Self::Protocol(format!("the server sent an unexpected '{}' message", tag.escape_ascii()))
    }

    pub(crate) fn malformed(what: &str) -> Self {
        Self::Protocol(format!("the server sent a malformed {what}"))
    }

    /// For encoders, which fail only on a NUL in a string or on an oversized message.
    pub(crate) fn unsendable(cause: io::Error) -> Self {
        Self::Protocol(format!("cannot encode the request: {cause}"))
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match segue_net::tls::failure(&error) {
            Some(reason) => Self::Tls(reason),
            None if error.kind() == io::ErrorKind::UnexpectedEof => Self::closed(),
            None => Self::Io(error),
        }
    }
}

impl From<segue_net::url::Invalid> for Error {
    fn from(invalid: segue_net::url::Invalid) -> Self {
        Self::Config(invalid.0)
    }
}

impl From<ServerError> for Error {
    fn from(error: ServerError) -> Self {
        Self::Server(Box::new(error))
    }
}

/// The fields of an ErrorResponse.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServerError {
    pub severity: String,
    pub code: String,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    pub context: Option<String>,
    pub schema: Option<String>,
    pub table: Option<String>,
    pub column: Option<String>,
    pub constraint: Option<String>,
}

impl ServerError {
    pub(crate) fn decode(body: &[u8]) -> Self {
        let mut error = Self::default();
        for (kind, value) in body.split(|&byte| byte == 0).filter_map(<[u8]>::split_first) {
            let value = String::from_utf8_lossy(value).into_owned();
            match kind {
                // 'V' is never translated, but poolers send only 'S'.
                b'V' => error.severity = value,
                b'S' if error.severity.is_empty() => error.severity = value,
                b'C' => error.code = value,
                b'M' => error.message = value,
                b'D' => error.detail = Some(value),
                b'H' => error.hint = Some(value),
                b'W' => error.context = Some(value),
                b's' => error.schema = Some(value),
                b't' => error.table = Some(value),
                b'c' => error.column = Some(value),
                b'n' => error.constraint = Some(value),
                _ => {}
            }
        }
        error
    }

    pub(crate) fn ends_session(&self) -> bool {
        matches!(self.severity.as_str(), "FATAL" | "PANIC")
    }
}

impl fmt::Display for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (SQLSTATE {})", self.message, self.code)?;
        self.detail.iter().try_for_each(|detail| write!(f, ": {detail}"))
    }
}

impl std::error::Error for ServerError {}
