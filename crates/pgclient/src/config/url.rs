//! libpq's URL syntax: it allows several hosts, or none.

pub(super) use segue_net::url::encode;
use segue_net::url::{Parts, decode, parameters, split_authority};

use super::{Settings, invalid};
use crate::Result;

pub(super) fn parse(url: &str) -> Result<Settings> {
    let rest = (url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://")))
        .ok_or_else(|| invalid("the URL must start with postgres:// or postgresql://"))?;
    let Parts { user, password, authorities, database, query } = Parts::split(rest)?;
    let (hosts, ports): (Vec<_>, Vec<_>) =
        authorities.split(',').map(split_authority).collect::<std::result::Result<_, _>>()?;

    let mut settings = Settings::default();
    for (keyword, value) in [
        ("user", user),
        ("password", password),
        ("host", &hosts.join(",")),
        ("port", &ports.join(",")),
        ("dbname", database),
    ] {
        if !value.is_empty() {
            settings.set(keyword, decode(value)?);
        }
    }
    for (name, value) in parameters(query, |name| name == "ssl" || Settings::is_keyword(name))? {
        match (name.as_str(), value.as_str()) {
            ("ssl", "true") => settings.set("sslmode", "require".into()),
            ("ssl", _) => return Err(invalid("the URL parameter ssl can only be true")),
            _ => settings.set(&name, value),
        }
    }
    Ok(settings)
}
