//! Opens a socket to one address and negotiates TLS on it.

use std::{io, net::SocketAddr, path::Path, path::PathBuf};

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use segue_net::{TcpOptions, open_tcp, tls::CertificateDer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::tls;
use crate::config::{Host, TlsOptions};
use crate::wire::{Transport, Wire};
use crate::{Error, Result};

#[derive(Clone)]
pub(super) enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Address {
    pub async fn resolve(host: &Host) -> Result<Vec<Self>> {
        Ok(if let Some(address) = host.address {
            vec![Self::Tcp((address, host.port).into())]
        } else if host.is_socket_folder() {
            vec![Self::Unix(Path::new(&host.name).join(format!(".s.PGSQL.{}", host.port)))]
        } else {
            tokio::net::lookup_host((host.name.as_str(), host.port)).await?.map(Self::Tcp).collect()
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encryption {
    Off,
    IfOffered,
    Required,
}

/// All it takes to reach the same server again, as a cancel request must.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(super) address: Address,
    pub(super) host_name: String,
    pub(super) tcp: TcpOptions,
    pub(super) tls: TlsOptions,
    pub(super) encryption: Encryption,
}

pub(crate) struct Link {
    pub wire: Wire,
    /// The server's certificate, if the link is encrypted.
    pub certificate: Option<CertificateDer<'static>>,
}

impl Endpoint {
    pub async fn open(&self) -> Result<Link> {
        let mut stream: Box<dyn Transport> = match &self.address {
            Address::Tcp(address) => Box::new(open_tcp(*address, &self.tcp).await?),
            Address::Unix(path) => Box::new(UnixStream::connect(path).await?),
        };
        if self.encryption == Encryption::Off || !self.request_tls(&mut stream).await? {
            return Ok(Link { wire: Wire::new(stream), certificate: None });
        }
        let stream = tls::handshake(stream, &self.host_name, &self.tls).await?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).cloned();
        Ok(Link { wire: Wire::new(Box::new(stream)), certificate })
    }

    async fn request_tls(&self, stream: &mut Box<dyn Transport>) -> Result<bool> {
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        stream.write_all(&request).await?;
        // Exactly one byte: nothing read before the handshake may pass for encrypted data.
        match stream.read_u8().await? {
            b'S' => Ok(true),
            b'N' if self.encryption == Encryption::IfOffered => Ok(false),
            b'N' => Err(Error::Tls("the server does not offer TLS, which sslmode requires".into())),
            b'E' => Err(io::Error::other("the server could not start a session").into()),
            _ => Err(Error::malformed("first reply; is this a PostgreSQL server?")),
        }
    }
}
