//! The protocol that a proxy speaks, to its clients and to its servers alike.

use segue_core::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Postgres,
    MySql,
}

impl Protocol {
    pub fn of(url: &str) -> Result<Self> {
        match url.split(':').next() {
            Some("postgres" | "postgresql") => Ok(Self::Postgres),
            Some("mysql" | "mariadb") => Ok(Self::MySql),
            _ => Err(Error::usage("a SQLite database cannot be proxied, since it has no server")
                .hint("let the application open the file, and redirect it with --after-switch")),
        }
    }

    /// What to tell a client of this protocol whose route leads to `url`, if it cannot go there.
    pub fn cannot_reach(self, url: &str) -> Option<String> {
        let engine = match Self::of(url) {
            Ok(protocol) if protocol == self => return None,
            Ok(Self::Postgres) => "PostgreSQL",
            Ok(Self::MySql) => "MySQL",
            Err(_) => "SQLite",
        };
        Some(format!("the route leads to {engine}, and the proxy cannot translate SQL for it"))
    }
}
