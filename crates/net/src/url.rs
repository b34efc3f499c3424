//! Database URLs, which general URL parsers reject: they may have several hosts, or none.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const ENCODING_HINT: &str = "percent-encode any of @ / ? & % in a password or name";

pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Quotes no value: in a malformed URL, any of them may be part of the password.
#[derive(Debug)]
pub struct Invalid(pub String);

type Result<T> = std::result::Result<T, Invalid>;

fn invalid(reason: impl Into<String>) -> Invalid {
    Invalid(reason.into())
}

/// The parts of a URL, still encoded. Absent ones are empty.
pub struct Parts<'a> {
    pub user: &'a str,
    pub password: &'a str,
    pub authorities: &'a str,
    pub database: &'a str,
    pub query: &'a str,
}

impl<'a> Parts<'a> {
    /// Splits what follows `scheme://`.
    pub fn split(rest: &'a str) -> Result<Self> {
        let before_path = rest.split_once('/').map_or(rest, |(before, _)| before);
        let (account, rest) = match before_path.rfind('@') {
            Some(at) => (&rest[..at], &rest[at + 1..]),
            None => ("", rest),
        };
        let (user, password) = account.split_once(':').unwrap_or((account, ""));
        let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authorities, database) = location.split_once('/').unwrap_or((location, ""));
        // Most likely a password with a slash, whose tail would be shown as the database's name.
        if database.contains('@') {
            return Err(invalid(format!("the URL has an @ after a slash; {ENCODING_HINT}")));
        }
        Ok(Self { user, password, authorities, database, query })
    }
}

/// The host and the port, which may be empty.
pub fn split_authority(authority: &str) -> Result<(&str, &str)> {
    let Some(bracketed) = authority.strip_prefix('[') else {
        return Ok(authority.split_once(':').unwrap_or((authority, "")));
    };
    (bracketed.split_once("]:").or_else(|| Some((bracketed.strip_suffix(']')?, ""))))
        .filter(|(address, _)| !address.is_empty())
        .ok_or_else(|| invalid("write an IPv6 host as [address] or [address]:port"))
}

/// The decoded names and values of a query.
pub fn parameters(query: &str, is_known: impl Fn(&str) -> bool) -> Result<Vec<(String, String)>> {
    let mut may_be_password = query.contains('@');
    let mut parameters = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair
            .split_once('=')
            .ok_or_else(|| invalid(format!("a URL parameter has no value; {ENCODING_HINT}")))?;
        let (name, value) = (decode(name)?, decode(value)?);
        if !is_known(&name) {
            return Err(invalid(if may_be_password {
                format!("the URL has an unknown parameter; {ENCODING_HINT}")
            } else {
                format!("the URL has the unknown parameter {name:?}")
            }));
        }
        may_be_password |= name.ends_with("password");
        parameters.push((name, value));
    }
    Ok(parameters)
}

pub fn decode(text: &str) -> Result<String> {
    let is_escape =
        |tail: &str| tail.get(..2).is_some_and(|hex| hex.bytes().all(|b| b.is_ascii_hexdigit()));
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if text.split('%').skip(1).all(is_escape) && !decoded.contains('\0') => {
            Ok(decoded.into_owned())
        }
        _ => Err(invalid(format!("the URL has an invalid percent escape; {ENCODING_HINT}"))),
    }
}
