//! libpq's URL syntax, which general URL parsers reject: it allows several hosts, or none.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Settings, invalid};
use crate::Result;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const ENCODING_HINT: &str = "percent-encode any of @ / ? & % in a password or name";

pub(super) fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub(super) fn parse(url: &str) -> Result<Settings> {
    let rest = (url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://")))
        .ok_or_else(|| invalid("the URL must start with postgres:// or postgresql://"))?;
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
    let (hosts, ports): (Vec<_>, Vec<_>) =
        authorities.split(',').map(split_authority).collect::<Result<_>>()?;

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
    add_query(&mut settings, query)?;
    Ok(settings)
}

fn split_authority(authority: &str) -> Result<(&str, &str)> {
    let Some(bracketed) = authority.strip_prefix('[') else {
        return Ok(authority.split_once(':').unwrap_or((authority, "")));
    };
    (bracketed.split_once("]:").or_else(|| Some((bracketed.strip_suffix(']')?, ""))))
        .filter(|(address, _)| !address.is_empty())
        .ok_or_else(|| invalid("write an IPv6 host as [address] or [address]:port"))
}

fn add_query(settings: &mut Settings, query: &str) -> Result<()> {
    let mut may_be_password = query.contains('@');
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair
            .split_once('=')
            .ok_or_else(|| invalid(format!("a URL parameter has no value; {ENCODING_HINT}")))?;
        let (name, value) = (decode(name)?, decode(value)?);
        if name == "ssl" && value == "true" {
            settings.set("sslmode", "require".into());
        } else if Settings::is_keyword(&name) {
            settings.set(&name, value);
        } else if may_be_password {
            return Err(invalid(format!("the URL has an unknown parameter; {ENCODING_HINT}")));
        } else {
            return Err(invalid(format!("the URL has the unknown parameter {name:?}")));
        }
        may_be_password |= name.ends_with("password");
    }
    Ok(())
}

fn decode(text: &str) -> Result<String> {
    let is_escape =
        |tail: &str| tail.get(..2).is_some_and(|hex| hex.bytes().all(|b| b.is_ascii_hexdigit()));
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if text.split('%').skip(1).all(is_escape) && !decoded.contains('\0') => {
            Ok(decoded.into_owned())
        }
        _ => Err(invalid(format!("the URL has an invalid percent escape; {ENCODING_HINT}"))),
    }
}
