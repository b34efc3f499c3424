//! A MongoDB URL, and the forms of it that may be shown.

use mongodb::options::ConnectionString;
use segue_core::{Error, Result, Role};
use segue_net::url::Parts;

const FORM: &str = "write it as mongodb://user:password@host:27017/database?authSource=admin";
/// The options that say how to reach a server, and nothing of the account.
const CLIENT_OPTIONS: [&str; 4] = ["replicaset", "directconnection", "tls", "ssl"];

pub struct Address {
    pub settings: ConnectionString,
    pub database: String,
    /// The scheme, the hosts and the database.
    pub location: String,
    pub client_url: String,
}

impl Address {
    pub fn parse(url: &str, role: Role) -> Result<Self> {
        let invalid = |why: &str| Error::usage(format!("the {role}'s URL {why}")).hint(FORM);
        let (scheme, rest) = url.split_once("://").ok_or_else(|| invalid("names no host"))?;
        let parts = Parts::split(rest).map_err(|why| invalid(&format!("is wrong: {}", why.0)))?;
        let settings = ConnectionString::parse(url).map_err(|error| {
            // The driver quotes what it cannot read, which may be part of a password.
            match url.contains('@') || url.to_ascii_lowercase().contains("password") {
                true => invalid(
                    "has a wrong host or option, or a password whose @ : / ? & % are not percent-encoded",
                ),
                false => invalid(&format!("is wrong: {}", error.kind)),
            }
        })?;
        let database =
            settings.default_database.clone().ok_or_else(|| invalid("names no database"))?;
        if ["admin", "config", "local"].contains(&database.as_str()) {
            return Err(invalid(&format!("names the server's own database {database}")));
        }
        let location = format!("{scheme}://{}/{}", parts.authorities, parts.database);
        let is_for_clients = |pair: &&str| {
            let name = pair.split('=').next().unwrap_or_default();
            CLIENT_OPTIONS.iter().any(|option| name.eq_ignore_ascii_case(option))
        };
        let client_url = match parts.query.split('&').filter(is_for_clients).collect::<Vec<_>>() {
            options if options.is_empty() => location.clone(),
            options => format!("{location}?{}", options.join("&")),
        };
        Ok(Self { settings, database, location, client_url })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_no_account() {
        let url = "mongodb://ann:sesame@a:1,b:2/shop?authSource=admin&replicaSet=rs";
        let address = Address::parse(url, Role::Source).unwrap();
        assert_eq!(address.client_url, "mongodb://a:1,b:2/shop?replicaSet=rs");
        for url in [
            "mongodb://ann:ses/ame@a/shop",
            "mongodb://ann:ses?ame@a/shop",
            "mongodb://ann:ses%ame@a/shop",
            "mongodb://ann:sesame@a",
        ] {
            let message = Address::parse(url, Role::Source).err().unwrap().message;
            assert!(!message.contains("ses") && !message.contains("ame@"), "{message}");
        }
    }
}
