//! The names that a route's database has on its servers. Clients may use any of them.

use segue_core::{Route, TrafficType};
use segue_mysqlclient::Config;
use segue_wire::mysql::Failure;

use crate::clients::traffic_of;

/// Every server has these, so a session may select them.
const SYSTEM_DATABASES: [&str; 4] = ["information_schema", "mysql", "performance_schema", "sys"];

/// By database; `None` for one of another engine.
pub struct Names(Vec<Option<String>>);

/// A session's default database.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Selected {
    #[default]
    Nothing,
    /// The route's, by whatever name.
    Routed,
    Other(String),
}

impl Names {
    pub fn of(route: &Route) -> Self {
        let name = |url| Config::parse_with(url, &|_| None).ok()?.database().map(str::to_owned);
        Self(route.databases.iter().map(|database| name(&database.url)).collect())
    }

    pub fn knows(&self, name: &[u8]) -> bool {
        self.0.iter().flatten().any(|known| known.as_bytes() == name)
    }

    pub fn differ_from(&self, name: &str) -> bool {
        self.0.iter().flatten().any(|known| known != name)
    }

    /// What a client means by `name`, which may have a suffix for the type of traffic.
    pub fn select(&self, name: &str) -> Result<(Selected, TrafficType), Failure> {
        match traffic_of(name, |name| self.knows(name.as_bytes())) {
            Some(traffic) => Ok((Selected::Routed, traffic)),
            None if name.is_empty() => Ok((Selected::Nothing, TrafficType::Primary)),
            None if SYSTEM_DATABASES.iter().any(|it| it.eq_ignore_ascii_case(name)) => {
                Ok((Selected::Other(name.to_owned()), TrafficType::Primary))
            }
            None => {
                let message = format!(
                    "database '{name}' is not served by this proxy; name the route's database, \
                     alone or with @primary, @replica or @rdonly"
                );
                Err(Failure::new(1049, "42000", message))
            }
        }
    }
}

impl Selected {
    /// The name to use on a server where the route's database is called `routed`.
    pub fn name<'a>(&'a self, routed: &'a str) -> Option<&'a str> {
        match self {
            Self::Nothing => None,
            Self::Routed => Some(routed),
            Self::Other(name) => Some(name),
        }
    }
}
