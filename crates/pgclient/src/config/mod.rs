//! Where and how to connect, gathered as libpq does: the URL, then a service, then PG* variables.

mod anonymous;
mod hosts;
mod options;
mod passfile;
mod service;
mod settings;
#[cfg(test)]
mod tests;
mod url;

use std::{fmt, path::PathBuf};

use segue_net::TcpOptions;

pub(crate) use self::hosts::Host;
pub(crate) use self::options::{ChannelBinding, Roots, SessionKind, SslMode, TlsOptions};
use self::settings::Settings;
use crate::{Error, Result};

/// Looks up an environment variable.
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone)]
pub struct Config {
    settings: Settings,
    user: String,
    database: String,
    /// The database that the URL named, which `with_database` does not change.
    url_database: String,
    passfile: Option<PathBuf>,
    /// `None` leaves it to the server.
    client_encoding: Option<&'static str>,
    pub(crate) hosts: Vec<Host>,
    pub(crate) session_kind: SessionKind,
    pub(crate) channel_binding: ChannelBinding,
    pub(crate) tcp: TcpOptions,
    pub(crate) tls: TlsOptions,
}

impl Config {
    /// Reads a `postgres://` or `postgresql://` URL, with defaults from the environment.
    pub fn parse(url: &str) -> Result<Self> {
        Self::parse_with(url, &|name| match name {
            "HOME" => std::env::home_dir()?.into_os_string().into_string().ok(),
            _ => std::env::var(name).ok(),
        })
    }

    /// Like [`Config::parse`], with `environment` giving `HOME` and the PG* variables.
    pub fn parse_with(url: &str, environment: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let home = environment("HOME").map(PathBuf::from);
        let mut settings = url::parse(url)?;
        service::add_defaults(&mut settings, environment)?;
        settings.add_defaults(environment);
        settings.refuse_unsupported()?;

        let user = match settings.get("user") {
            Some(user) => user.to_owned(),
            None => whoami::username().map_err(|_| invalid("name a user in the URL or PGUSER"))?,
        };
        let database = settings.get("dbname").unwrap_or(&user).to_owned();
        Ok(Self {
            passfile: settings.path("passfile").or_else(|| Some(home.as_ref()?.join(".pgpass"))),
            client_encoding: Some("UTF8"),
            hosts: hosts::parse(&settings)?,
            session_kind: SessionKind::parse(&settings)?,
            channel_binding: ChannelBinding::parse(&settings)?,
            tcp: options::tcp_options(&settings)?,
            tls: TlsOptions::parse(&settings, home.as_deref())?,
            url_database: database.clone(),
            database,
            user,
            settings,
        })
    }

    pub fn database(&self) -> &str {
        &self.database
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    /// The same server and account, with another database.
    pub fn with_database(&self, database: &str) -> Self {
        Self { database: database.to_owned(), ..self.clone() }
    }

    /// A URL with the user, hosts, ports and database, and no secret.
    pub fn redacted(&self) -> String {
        let hosts: Vec<_> = self.hosts.iter().map(Host::url_authority).collect();
        let (user, database) = (url::encode(&self.user), url::encode(&self.database));
        format!("postgres://{user}@{}/{database}", hosts.join(","))
    }

    /// The PG* variables that make a libpq program connect as this does. They hold the password.
    ///
    /// Do not let the child inherit `PGSERVICE`: libpq ranks a service above all variables.
    pub fn child_env(&self) -> Vec<(String, String)> {
        let mut variables = self.settings.variables();
        let list = |part: fn(&Host) -> String| -> String {
            self.hosts.iter().map(part).collect::<Vec<_>>().join(",")
        };
        let timeout_seconds = self.tcp.connect_timeout.unwrap_or_default().as_secs();
        variables.extend([
            ("PGHOST", list(|host| host.name.clone())),
            ("PGPORT", list(|host| host.port.to_string())),
            ("PGUSER", self.user.clone()),
            ("PGDATABASE", self.database.clone()),
            ("PGCONNECT_TIMEOUT", timeout_seconds.to_string()),
        ]);
        // One variable cannot hold a password for each host; then the child reads the file itself.
        let mut passwords: Vec<_> =
            self.hosts.iter().map(|host| self.password(host).ok()).collect();
        passwords.dedup();
        if let [Some(password)] = passwords.as_slice() {
            variables.insert("PGPASSWORD", password.clone());
        }
        variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }

    /// Reads the password file on every call, so that a rotated password needs no restart.
    pub(crate) fn password(&self, host: &Host) -> Result<String> {
        if let Some(password) = self.settings.get("password") {
            return Ok(password.to_owned());
        }
        let entries = self.passfile.as_deref().map(passfile::read).transpose()?.unwrap_or_default();
        let port = host.port.to_string();
        let find = |database: &String| {
            passfile::find(&entries, [host.passfile_name(), &port, database, &self.user])
        };
        find(&self.database).or_else(|| find(&self.url_database)).ok_or_else(|| {
            Error::Auth(format!(
                "the server wants a password for {}; put it in the URL, PGPASSWORD or ~/.pgpass",
                self.user
            ))
        })
    }

    pub(crate) fn startup_parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        let setting = |keyword| self.settings.get(keyword);
        let application = setting("application_name").or(setting("fallback_application_name"));
        [
            ("user", Some(self.user())),
            ("database", Some(self.database())),
            ("client_encoding", self.client_encoding),
            ("options", setting("options")),
            ("application_name", application),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Config").field(&self.redacted()).finish()
    }
}

/// `reason` must quote no value: in a malformed URL, any of them may be part of the password.
fn invalid(reason: impl Into<String>) -> Error {
    Error::Config(reason.into())
}
