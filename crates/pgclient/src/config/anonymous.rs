//! A server's address apart from any account, so that others can log in there with their own.

use super::{Config, Host, Roots, url};
use crate::Result;

/// What says where a server is and how to recognise it, apart from hosts and root certificates.
const KEPT: [&str; 7] = [
    "hostaddr",
    "target_session_attrs",
    "connect_timeout",
    "channel_binding",
    "sslmode",
    "sslsni",
    "ssl_min_protocol_version",
];

impl Config {
    /// A URL of the same servers, database and TLS verification, with no user, password, password
    /// file, service or client certificate.
    pub fn anonymous_url(&self) -> String {
        let roots = match &self.tls.roots {
            Roots::System => Some("system".to_owned()),
            Roots::File(path) if self.settings.get("sslrootcert").is_some() || path.exists() => {
                let absolute = std::path::absolute(path).unwrap_or_else(|_| path.clone());
                Some(absolute.to_string_lossy().into_owned())
            }
            _ => None,
        };
        let query: Vec<_> = (KEPT.iter())
            .filter_map(|&keyword| Some((keyword, self.settings.get(keyword)?)))
            .chain(roots.as_deref().map(|roots| ("sslrootcert", roots)))
            .map(|(keyword, value)| format!("{keyword}={}", url::encode(value)))
            .collect();
        let hosts: Vec<_> = self.hosts.iter().map(Host::url_authority).collect();
        let location = format!("postgres://{}/{}", hosts.join(","), url::encode(&self.database));
        if query.is_empty() { location } else { format!("{location}?{}", query.join("&")) }
    }

    /// For logging in on someone else's behalf: nothing in the URL, the environment or the home
    /// folder adds a credential, and `client_encoding` has no default.
    pub fn on_behalf_of(url: &str, user: &str, password: &str) -> Result<Self> {
        let environment = |name: &str| (name == "PGUSER").then(|| user.to_owned());
        let anonymous = Self::parse_with(url, &environment)?.anonymous_url();
        let mut config = Self::parse_with(&anonymous, &environment)?;
        config.settings.set("password", password.to_owned());
        config.client_encoding = None;
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const URL: &str = "postgres://ann:secret@a:1,[::1]:2/my%20shop?sslmode=verify-full\
                       &sslrootcert=/ca.crt&sslcert=/ann.crt&sslkey=/ann.key&passfile=/pass";

    #[test]
    fn an_anonymous_url_keeps_the_servers_and_drops_the_account() {
        assert_eq!(
            Config::parse_with(URL, &|_| None).unwrap().anonymous_url(),
            "postgres://a:1,[::1]:2/my%20shop?sslmode=verify-full&sslrootcert=%2Fca.crt"
        );
    }

    #[test]
    fn a_client_borrows_no_credential() {
        let config = Config::on_behalf_of(URL, "bob", "").unwrap();
        assert_eq!((config.user(), config.database()), ("bob", "my shop"));
        assert!(config.password(&config.hosts[0]).is_err());
        assert_eq!((config.passfile, config.tls.certificate), (None, None));
    }
}
