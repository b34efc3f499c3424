//! Tries hosts, addresses and encryption in libpq's order until a session starts.

mod auth;
mod endpoint;
mod tls;

use std::{collections::BTreeMap, io};

use bytes::BytesMut;
use postgres_protocol::message::frontend;

pub(crate) use self::endpoint::Endpoint;
use self::endpoint::{Address, Encryption};
use crate::config::{Host, SessionKind, SslMode};
use crate::{Admission, Config, Connection, Error, Result};

const CANNOT_CONNECT_NOW: &str = "57P03";
/// What a server answers when no `pg_hba.conf` line admits the connection.
const NOT_ADMITTED: &str = "28000";

pub(crate) async fn connect(config: &Config, startup: &[(&str, &str)]) -> Result<Connection> {
    let parameters: BTreeMap<_, _> =
        config.startup_parameters().chain(startup.iter().copied()).collect();
    let mut greeting = BytesMut::new();
    frontend::startup_message(parameters, &mut greeting).map_err(Error::unsendable)?;

    let dialer = |kind| Dialer { config, greeting: &greeting, kind };
    match config.session_kind {
        SessionKind::PreferStandby => match dialer(SessionKind::Standby).any_host().await {
            Err(error) if is_unavailable(&error) => dialer(SessionKind::Any).any_host().await,
            result => result,
        },
        kind => dialer(kind).any_host().await,
    }
}

struct Dialer<'a> {
    config: &'a Config,
    greeting: &'a [u8],
    kind: SessionKind,
}

impl Dialer<'_> {
    async fn any_host(&self) -> Result<Connection> {
        let mut failures = Vec::new();
        for host in &self.config.hosts {
            match self.any_address(host).await {
                Err(error) if is_unavailable(&error) => failures.push((host, error)),
                result => return result,
            }
        }
        let reasons: Vec<_> = failures.iter().map(|(host, why)| format!("{host}: {why}")).collect();
        let kind = match failures.pop() {
            Some((_, Error::Io(error))) => error.kind(),
            Some((_, error)) if failures.is_empty() => return Err(error),
            _ => io::ErrorKind::ConnectionRefused,
        };
        Err(Error::Io(io::Error::new(kind, format!("cannot connect to {}", reasons.join("; ")))))
    }

    async fn any_address(&self, host: &Host) -> Result<Connection> {
        let mut failure = Error::Io(io::Error::other("the host has no address"));
        for address in self.in_time(Address::resolve(host)).await? {
            let attempt = async {
                let mut connection = self.any_encryption(host, &address).await?;
                self.check_kind(&mut connection).await.map(|()| connection)
            };
            match self.in_time(attempt).await {
                Err(error) if is_unavailable(&error) => failure = error,
                result => return result,
            }
        }
        Err(failure)
    }

    async fn any_encryption(&self, host: &Host, address: &Address) -> Result<Connection> {
        let (first, fallback) = match self.config.tls.mode {
            _ if host.is_socket_folder() => (Encryption::Off, None),
            SslMode::Disable => (Encryption::Off, None),
            SslMode::Allow => (Encryption::Off, Some(Encryption::Required)),
            SslMode::Prefer => (Encryption::IfOffered, Some(Encryption::Off)),
            _ => (Encryption::Required, None),
        };
        let endpoint = |encryption| Endpoint {
            address: address.clone(),
            host_name: host.name.clone(),
            tcp: self.config.tcp,
            tls: self.config.tls.clone(),
            encryption,
        };
        let mut attempted = endpoint(first);
        let error = match self.log_in(host, &mut attempted).await {
            Err(error) if is_refusal(&error) => error,
            result => return result,
        };
        let Some(fallback) = fallback.filter(|other| *other != attempted.encryption) else {
            return Err(error);
        };
        // Of two refusals, report the one that got further.
        let progress = |error: &Error| match error {
            Error::Tls(_) => 0,
            _ if error.code() == Some(NOT_ADMITTED) => 1,
            _ => 2,
        };
        let second = self.log_in(host, &mut endpoint(fallback)).await;
        second.map_err(|second| if progress(&second) > progress(&error) { second } else { error })
    }

    /// Leaves in `endpoint` the encryption that was really used.
    async fn log_in(&self, host: &Host, endpoint: &mut Endpoint) -> Result<Connection> {
        let mut link = endpoint.open().await?;
        endpoint.encryption =
            if link.certificate.is_some() { Encryption::Required } else { Encryption::Off };
        link.wire.send(self.greeting).await?;
        let admission = match auth::authenticate(&mut link, self.config, host).await? {
            true => Admission::Password,
            false if host.is_socket_folder() => Admission::LocalSocket,
            false => Admission::Address,
        };
        Connection::start(link.wire, endpoint.clone(), admission).await
    }

    async fn check_kind(&self, connection: &mut Connection) -> Result<()> {
        const READ_ONLY: &str = "SELECT pg_catalog.current_setting('transaction_read_only')::bool";
        const STANDBY: &str = "SELECT pg_catalog.pg_is_in_recovery()";
        let (sql, wanted, mismatch) = match self.kind {
            SessionKind::Any | SessionKind::PreferStandby => return Ok(()),
            SessionKind::ReadWrite => (READ_ONLY, false, "the session is read-only"),
            SessionKind::ReadOnly => (READ_ONLY, true, "the session is not read-only"),
            SessionKind::Primary => (STANDBY, false, "the server is a standby"),
            SessionKind::Standby => (STANDBY, true, "the server is not a standby"),
        };
        // Replication sessions take only the simple protocol.
        let rows = connection.batch(sql).await?.pop().unwrap_or_default().rows;
        if rows.first().is_some_and(|row| row.flag(0) == wanted) {
            Ok(())
        } else {
            Err(Error::Io(io::Error::other(mismatch)))
        }
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(limit) = self.config.tcp.connect_timeout else { return work.await };
        tokio::time::timeout(limit, work).await.map_err(|_| {
            io::Error::new(io::ErrorKind::TimedOut, format!("timed out after {limit:?}"))
        })?
    }
}

/// Whether another server may do better. A refused login is final, as in libpq.
fn is_unavailable(error: &Error) -> bool {
    matches!(error, Error::Io(_)) || error.code() == Some(CANNOT_CONNECT_NOW)
}

/// Whether the same server may do better with the other choice of encryption.
fn is_refusal(error: &Error) -> bool {
    matches!(error, Error::Tls(_)) || error.code().is_some_and(|code| code.starts_with("28"))
}
