//! libpq's keywords and their raw values.

use std::{collections::BTreeMap, path::PathBuf, str::FromStr};

use super::{Environment, invalid};
use crate::Result;

/// A keyword, its environment variable, and the values we can honour if not all.
type Keyword = (&'static str, Option<&'static str>, Option<&'static [&'static str]>);

/// Unsupported keywords are listed too, so that a demand for security is never ignored.
const KEYWORDS: &[Keyword] = &[
    ("host", Some("PGHOST"), None),
    ("hostaddr", Some("PGHOSTADDR"), None),
    ("port", Some("PGPORT"), None),
    ("user", Some("PGUSER"), None),
    ("password", Some("PGPASSWORD"), None),
    ("passfile", Some("PGPASSFILE"), None),
    ("dbname", Some("PGDATABASE"), None),
    ("service", None, None),
    ("options", Some("PGOPTIONS"), None),
    ("application_name", Some("PGAPPNAME"), None),
    ("fallback_application_name", None, None),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS"), None),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT"), None),
    ("keepalives", None, None),
    ("keepalives_idle", None, None),
    ("keepalives_interval", None, None),
    ("keepalives_count", None, None),
    ("tcp_user_timeout", None, None),
    ("channel_binding", Some("PGCHANNELBINDING"), None),
    ("sslmode", Some("PGSSLMODE"), None),
    ("sslrootcert", Some("PGSSLROOTCERT"), None),
    ("sslcert", Some("PGSSLCERT"), None),
    ("sslkey", Some("PGSSLKEY"), None),
    ("sslsni", Some("PGSSLSNI"), None),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION"), None),
    ("client_encoding", None, Some(&["UTF8", "UTF-8"])),
    ("gssencmode", Some("PGGSSENCMODE"), Some(&["disable", "prefer"])),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS"), Some(&["disable"])),
    ("sslcertmode", Some("PGSSLCERTMODE"), Some(&["allow"])),
    ("sslcompression", None, Some(&["0"])),
    ("sslnegotiation", Some("PGSSLNEGOTIATION"), Some(&["postgres"])),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION"), Some(&["TLSv1.3"])),
    ("require_auth", Some("PGREQUIREAUTH"), Some(&[])),
    ("requirepeer", Some("PGREQUIREPEER"), Some(&[])),
    ("requiressl", Some("PGREQUIRESSL"), Some(&["0"])),
    ("sslcrl", Some("PGSSLCRL"), Some(&[])),
    ("sslcrldir", Some("PGSSLCRLDIR"), Some(&[])),
    ("sslpassword", None, Some(&[])),
];

#[derive(Clone, Default)]
pub(super) struct Settings(BTreeMap<String, String>);

impl Settings {
    pub fn is_keyword(name: &str) -> bool {
        KEYWORDS.iter().any(|(keyword, ..)| *keyword == name)
    }

    pub fn set(&mut self, keyword: &str, value: String) {
        self.0.insert(keyword.to_owned(), value);
    }

    pub fn set_default(&mut self, keyword: &str, value: String) {
        self.0.entry(keyword.to_owned()).or_insert(value);
    }

    pub fn add_defaults(&mut self, environment: Environment) {
        for (keyword, variable, _) in KEYWORDS {
            if let Some(value) = variable.and_then(environment) {
                self.set_default(keyword, value);
            }
        }
    }

    pub fn refuse_unsupported(&self) -> Result<()> {
        for (keyword, variable, supported) in KEYWORDS {
            if let (Some(value), Some(supported)) = (self.get(keyword), supported)
                && !supported.iter().any(|candidate| candidate.eq_ignore_ascii_case(value))
            {
                let alias = variable.map(|name| format!(" ({name})")).unwrap_or_default();
                let limit = match supported.join(" or ") {
                    values if values.is_empty() => "not supported".to_owned(),
                    values => format!("supported only as {values}"),
                };
                return Err(invalid(format!("{keyword}{alias} is {limit}; remove it")));
            }
        }
        Ok(())
    }

    /// Empty values are included, because they hide what a child would otherwise inherit.
    pub fn variables(&self) -> BTreeMap<&'static str, String> {
        KEYWORDS
            .iter()
            .filter_map(|(keyword, variable, _)| {
                Some(((*variable)?, self.0.get(*keyword)?.clone()))
            })
            .collect()
    }

    /// As in libpq, an empty value selects the built-in default.
    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.0.get(keyword).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn path(&self, keyword: &str) -> Option<PathBuf> {
        self.get(keyword).map(PathBuf::from)
    }

    pub fn number<T: FromStr>(&self, keyword: &str) -> Result<Option<T>> {
        let number = self.get(keyword).map(|value| value.trim().parse()).transpose();
        number.map_err(|_| invalid(format!("{keyword} must be a whole number")))
    }

    pub fn choice<T: Copy>(&self, keyword: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.get(keyword) else { return Ok(None) };
        match choices.iter().find(|(name, _)| *name == value) {
            Some((_, choice)) => Ok(Some(*choice)),
            None => {
                let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
                Err(invalid(format!("{keyword} must be one of {}", names.join(", "))))
            }
        }
    }
}
