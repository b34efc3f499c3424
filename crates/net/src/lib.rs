//! URLs, TCP and TLS as database clients use them. Nothing here knows a database's protocol.

mod tcp;
pub mod tls;
pub mod url;

pub use tcp::{TcpOptions, open_tcp};
use tokio::io::{AsyncRead, AsyncWrite};

/// A socket of any kind, encrypted or not.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for T {}
