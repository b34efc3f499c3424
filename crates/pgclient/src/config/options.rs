//! The typed form of the settings that steer connecting.

use std::path::{Path, PathBuf};
use std::time::Duration;

use segue_net::TcpOptions;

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

pub(super) fn tcp_options(settings: &Settings) -> Result<TcpOptions> {
    let default = TcpOptions::default();
    let positive = |keyword| Ok(settings.number::<u32>(keyword)?.filter(|&number| number > 0));
    let seconds = |keyword| -> Result<Option<Duration>> {
        positive(keyword).map(|number| Some(Duration::from_secs(number?.into())))
    };
    let connect_timeout = match settings.number::<i32>("connect_timeout")? {
        Some(seconds @ 1..) => Some(Duration::from_secs(seconds.unsigned_abs().into())),
        Some(_) => None,
        None => default.connect_timeout,
    };
    Ok(TcpOptions {
        connect_timeout,
        keepalives: settings.number("keepalives")? != Some(0),
        keepalive_idle: seconds("keepalives_idle")?.unwrap_or(default.keepalive_idle),
        keepalive_interval: seconds("keepalives_interval")?.unwrap_or(default.keepalive_interval),
        keepalive_count: positive("keepalives_count")?.unwrap_or(default.keepalive_count),
        user_timeout: (settings.number::<u32>("tcp_user_timeout")?)
            .map_or(default.user_timeout, |millis| Duration::from_millis(millis.into())),
    })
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
