//! The typed form of the settings that steer connecting.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Settings, invalid};
use crate::Result;

/// `target_session_attrs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SessionKind {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

impl SessionKind {
    pub(super) fn parse(settings: &Settings) -> Result<Self> {
        let choices = [
            ("any", Self::Any),
            ("read-write", Self::ReadWrite),
            ("read-only", Self::ReadOnly),
            ("primary", Self::Primary),
            ("standby", Self::Standby),
            ("prefer-standby", Self::PreferStandby),
        ];
        Ok(settings.choice("target_session_attrs", &choices)?.unwrap_or(Self::Any))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChannelBinding {
    Disable,
    Prefer,
    Require,
}

impl ChannelBinding {
    pub(super) fn parse(settings: &Settings) -> Result<Self> {
        let choices =
            [("disable", Self::Disable), ("prefer", Self::Prefer), ("require", Self::Require)];
        Ok(settings.choice("channel_binding", &choices)?.unwrap_or(Self::Prefer))
    }
}

/// The defaults notice a dead peer in 50 seconds, whether or not data is in flight.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TcpOptions {
    pub connect_timeout: Option<Duration>,
    pub keepalives: bool,
    pub keepalive_idle: Duration,
    pub keepalive_interval: Duration,
    pub keepalive_count: u32,
    pub user_timeout: Duration,
}

impl TcpOptions {
    pub(super) fn parse(settings: &Settings) -> Result<Self> {
        let positive = |keyword, default: u32| -> Result<u32> {
            Ok(settings.number(keyword)?.filter(|&number| number > 0).unwrap_or(default))
        };
        let connect_seconds: i32 = settings.number("connect_timeout")?.unwrap_or(10);
        let user_milliseconds: u32 = settings.number("tcp_user_timeout")?.unwrap_or(50_000);
        Ok(Self {
            connect_timeout: (connect_seconds > 0)
                .then(|| Duration::from_secs(connect_seconds.unsigned_abs().into())),
            keepalives: settings.number("keepalives")? != Some(0),
            keepalive_idle: Duration::from_secs(positive("keepalives_idle", 20)?.into()),
            keepalive_interval: Duration::from_secs(positive("keepalives_interval", 10)?.into()),
            keepalive_count: positive("keepalives_count", 3)?,
            user_timeout: Duration::from_millis(user_milliseconds.into()),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Roots {
    System,
    /// The file need not exist, unless the mode verifies.
    File(PathBuf),
    Unknown,
}

#[derive(Clone, Debug)]
pub(crate) struct TlsOptions {
    pub mode: SslMode,
    pub roots: Roots,
    pub revocation_list: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub sni: bool,
    pub only_tls13: bool,
}

impl TlsOptions {
    pub(super) fn parse(settings: &Settings, home: Option<&Path>) -> Result<Self> {
        let default_file = |name| home.map(|home| home.join(".postgresql").join(name));
        let file = |keyword, name| settings.path(keyword).or_else(|| default_file(name));
        let roots = match settings.get("sslrootcert") {
            Some("system") => Roots::System,
            _ => file("sslrootcert", "root.crt").map_or(Roots::Unknown, Roots::File),
        };
        let modes = [
            ("disable", SslMode::Disable),
            ("allow", SslMode::Allow),
            ("prefer", SslMode::Prefer),
            ("require", SslMode::Require),
            ("verify-ca", SslMode::VerifyCa),
            ("verify-full", SslMode::VerifyFull),
        ];
        let mode = match (settings.choice("sslmode", &modes)?, &roots) {
            (None | Some(SslMode::VerifyFull), Roots::System) => SslMode::VerifyFull,
            // Anyone can get a certificate from a public authority, so only the name proves anything.
            (_, Roots::System) => {
                return Err(invalid("sslrootcert=system needs sslmode=verify-full"));
            }
            (mode, _) => mode.unwrap_or(SslMode::Prefer),
        };
        let versions =
            [("TLSv1", false), ("TLSv1.1", false), ("TLSv1.2", false), ("TLSv1.3", true)];
        Ok(Self {
            mode,
            roots,
            revocation_list: default_file("root.crl"),
            certificate: file("sslcert", "postgresql.crt"),
            key: file("sslkey", "postgresql.key"),
            sni: settings.number("sslsni")? != Some(0),
            only_tls13: settings.choice("ssl_min_protocol_version", &versions)?.unwrap_or(false),
        })
    }
}
