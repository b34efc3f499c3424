//! Where and how to connect: the URL, then `[client]` of `~/.my.cnf`, then `MYSQL_PWD`.

mod settings;
#[cfg(test)]
mod tests;

use std::{fmt, path::PathBuf};

use segue_net::url::encode;

use self::settings::Settings;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SslMode {
    Disabled,
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

const SSL_MODES: [(&str, SslMode); 5] = [
    ("DISABLED", SslMode::Disabled),
    ("PREFERRED", SslMode::Preferred),
    ("REQUIRED", SslMode::Required),
    ("VERIFY_CA", SslMode::VerifyCa),
    ("VERIFY_IDENTITY", SslMode::VerifyIdentity),
];

#[derive(Clone)]
pub struct Config {
    user: String,
    database: Option<String>,
    pub(crate) password: Vec<u8>,
    pub(crate) host: String,
    pub(crate) port: u16,
    /// Takes the place of the host and port.
    pub(crate) socket: Option<PathBuf>,
    pub(crate) ssl_mode: SslMode,
    /// `None` is the system's roots.
    pub(crate) ssl_ca: Option<PathBuf>,
    /// The client's certificate and key.
    pub(crate) identity: Option<(PathBuf, PathBuf)>,
}

impl Config {
    /// Reads a `mysql://` or `mariadb://` URL, with defaults from the environment.
    pub fn parse(url: &str) -> Result<Self> {
        Self::parse_with(url, &|name| std::env::var(name).ok())
    }

    /// Like [`Config::parse`], with `environment` giving `HOME`, `USER` and `MYSQL_PWD`.
    pub fn parse_with(url: &str, environment: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let mut settings = Settings::from_url(url)?;
        if let Some(home) = environment("HOME") {
            settings.add_option_file(&PathBuf::from(home).join(".my.cnf"))?;
        }
        let text = |name| settings.get(name).map(str::to_owned);
        let path = |name| settings.get(name).map(|path| std::path::absolute(path).ok())?;
        let port = settings.get("port").map_or(Ok(3306), str::parse);
        let password = text("password").or_else(|| environment("MYSQL_PWD"));
        Ok(Self {
            user: text("user").or_else(|| environment("USER")).unwrap_or_default(),
            database: text("database"),
            password: password.unwrap_or_default().into_bytes(),
            host: text("host").unwrap_or_else(|| "localhost".into()),
            port: port.map_err(|_| invalid("the port is not a number from 0 to 65535"))?,
            socket: path("socket"),
            ssl_mode: ssl_mode(&settings)?,
            ssl_ca: path("ssl-ca"),
            identity: match (path("ssl-cert"), path("ssl-key")) {
                (None, Some(_)) => return Err(invalid("ssl-key needs ssl-cert")),
                (certificate, key) => certificate.map(|it| (it.clone(), key.unwrap_or(it))),
            },
        })
    }

    /// For logging in on someone else's behalf: nothing in the URL, the environment or the home
    /// folder adds a credential.
    pub fn on_behalf_of(url: &str, user: &str, password: &[u8]) -> Result<Self> {
        let server = Self::parse_with(url, &|_| None)?;
        Ok(Self { user: user.to_owned(), password: password.to_vec(), identity: None, ..server })
    }

    pub fn database(&self) -> Option<&str> {
        self.database.as_deref()
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    pub fn uses_socket(&self) -> bool {
        self.socket.is_some()
    }

    /// The same server and account, with another database or none.
    pub fn with_database(&self, database: Option<&str>) -> Self {
        Self { database: database.map(str::to_owned), ..self.clone() }
    }

    /// A URL with the user, server and database, and no secret.
    pub fn redacted(&self) -> String {
        self.url(&format!("{}@", encode(&self.user)), Vec::new())
    }

    /// A URL of the same server, database and TLS verification, with no account.
    pub fn anonymous_url(&self) -> String {
        let mut query = Vec::new();
        if self.ssl_mode != SslMode::Preferred {
            query.push(format!("ssl-mode={}", SSL_MODES[self.ssl_mode as usize].0));
        }
        let roots = self.ssl_ca.iter().filter(|_| self.ssl_mode >= SslMode::VerifyCa);
        query.extend(roots.map(|path| format!("ssl-ca={}", encode(&path.to_string_lossy()))));
        self.url("", query)
    }

    /// `host:port`, or the socket's path.
    pub fn address(&self) -> String {
        self.socket.as_ref().map_or_else(|| self.authority(), |path| path.display().to_string())
    }

    fn authority(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    fn url(&self, account: &str, mut query: Vec<String>) -> String {
        let socket = self.socket.iter().map(|path| encode(&path.to_string_lossy()));
        query.extend(socket.map(|path| format!("socket={path}")));
        let database = encode(self.database().unwrap_or_default());
        let location = format!("mysql://{account}{}/{database}", self.authority());
        if query.is_empty() { location } else { format!("{location}?{}", query.join("&")) }
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Config").field(&self.redacted()).finish()
    }
}

/// As in the mysql client, naming an authority turns verification on.
fn ssl_mode(settings: &Settings) -> Result<SslMode> {
    let has_roots = settings.get("ssl-ca").is_some();
    let Some(name) = settings.get("ssl-mode").map(|name| name.replace('-', "_")) else {
        return Ok(if has_roots { SslMode::VerifyCa } else { SslMode::Preferred });
    };
    match SSL_MODES.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name)) {
        // Anyone can get a certificate from a public authority, so only the name proves anything.
        Some((_, SslMode::VerifyCa)) if !has_roots => Err(invalid("VERIFY_CA needs ssl-ca")),
        Some(&(_, mode)) => Ok(mode),
        None => Err(invalid(format!("ssl-mode is one of {}", SSL_MODES.map(|it| it.0).join(", ")))),
    }
}

/// `reason` must quote no value: in a malformed URL, any of them may be part of the password.
fn invalid(reason: impl Into<String>) -> Error {
    Error::Config(reason.into())
}
