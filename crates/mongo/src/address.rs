//! A MongoDB URL, and the forms of it that may be shown.

use mongodb::options::{ConnectionString, Tls};
use segue_core::{Error, Result, Role};
use segue_net::url::Parts;

const FORM: &str = "write it as mongodb://user:password@host:27017/database?authSource=admin";
/// The options that say how to reach a server, and nothing of the account.
const CLIENT_OPTIONS: [&str; 4] = ["replicaset", "directconnection", "tls", "ssl"];
/// An application's tuning, which the driver refuses or which would starve Segue's own work.
const IGNORED_OPTIONS: [&str; 8] = [
    "compressors",
    "maxPoolSize",
    "minPoolSize",
    "serverSelectionTryOnce",
    "socketTimeoutMS",
    "timeoutMS",
    "waitQueueMultiple",
    "waitQueueTimeoutMS",
];
/// The driver can do this, but does not read it from a URL.
const ANY_HOSTNAME: &str = "tlsAllowInvalidHostnames";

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
        let settings = settings(url, parts.query).map_err(|why| invalid(&why))?;
        let database =
            settings.default_database.clone().ok_or_else(|| invalid("names no database"))?;
        if ["admin", "config", "local"].contains(&database.as_str()) {
            return Err(invalid(&format!("names the server's own database {database}")));
        }
        let location = format!("{scheme}://{}/{}", parts.authorities, parts.database);
        let is_for_clients = |pair: &&str| is_among(pair, &CLIENT_OPTIONS);
        let client_url = match parts.query.split('&').filter(is_for_clients).collect::<Vec<_>>() {
            options if options.is_empty() => location.clone(),
            options => format!("{location}?{}", options.join("&")),
        };
        Ok(Self { settings, database, location, client_url })
    }
}

fn name_of(pair: &str) -> &str {
    pair.split('=').next().unwrap_or_default()
}

fn is_among(pair: &str, options: &[&str]) -> bool {
    options.iter().any(|option| name_of(pair).eq_ignore_ascii_case(option))
}

/// Fails with what is wrong with `url`, which ends in `query`.
fn settings(url: &str, query: &str) -> Result<ConnectionString, String> {
    let base = &url[..url.len() - query.len()];
    let parse = |pairs: &[&str]| ConnectionString::parse(format!("{base}{}", pairs.join("&")));
    let (own, pairs): (Vec<_>, Vec<_>) = (query.split('&'))
        .filter(|pair| !pair.is_empty() && !is_among(pair, &IGNORED_OPTIONS))
        .partition(|pair| is_among(pair, &[ANY_HOSTNAME]));
    let mut settings = parse(&pairs).map_err(|error| {
        // The driver quotes what it cannot read, which may be part of a password.
        if !url.contains('@') && !url.to_ascii_lowercase().contains("password") {
            return format!("is wrong: {}", error.kind);
        }
        let is_culprit = |index: &usize| {
            pairs[*index].contains('=')
                && parse(&[&pairs[..*index], &pairs[index + 1..]].concat()).is_ok()
        };
        match (0..pairs.len()).find(is_culprit).filter(|_| !query.contains('@')) {
            Some(index) => format!("has the wrong or unsupported option {}", name_of(pairs[index])),
            None => "has a wrong host or option, or a password whose @ : / ? & % are not \
                     percent-encoded"
                .to_owned(),
        }
    })?;
    if own.iter().any(|pair| pair.ends_with("=true"))
        && let Tls::Enabled(tls) = settings.tls.get_or_insert(Tls::Enabled(Default::default()))
    {
        tls.allow_invalid_hostnames = Some(true);
    }
    Ok(settings)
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
            "mongodb://ann:1/x?ses=ame@a/shop",
        ] {
            let message = Address::parse(url, Role::Source).err().unwrap().message;
            assert!(!message.contains("ses") && !message.contains("ame@"), "{message}");
        }
    }

    #[test]
    fn takes_an_applications_url_and_names_a_wrong_option() {
        let parse =
            |query| Address::parse(&format!("mongodb://ann:x@a/shop?{query}"), Role::Source);
        let query =
            "compressors=zstd&socketTimeoutMS=1&maxPoolSize=1&tlsAllowInvalidHostnames=true";
        let settings = parse(query).unwrap().settings;
        let Some(Tls::Enabled(tls)) = settings.tls else { panic!("it has no TLS") };
        assert_eq!((tls.allow_invalid_hostnames, settings.max_pool_size), (Some(true), None));
        let message = parse("authSource=admin&tlsCA=x&w=1").err().unwrap().message;
        assert!(message.ends_with("option tlsCA"), "{message}");
    }
}
