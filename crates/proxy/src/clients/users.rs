//! The users file, in PgBouncer's format: `"name" "password"` on each line.

use std::collections::HashMap;
use std::path::Path;

use segue_core::{Error, Result};

/// Passwords by name.
#[derive(Default)]
pub struct Users(pub HashMap<String, String>);

impl Users {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path)
            .map_err(|error| Error::usage(format!("cannot read {}: {error}", path.display())))?;
        Self::parse(&bytes).map_err(|(line, reason)| {
            Error::usage(format!("{}, line {line}: {reason}", path.display()))
                .hint("write \"name\" \"password\" on each line, and double any quote inside them")
        })
    }

    /// An error quotes nothing, since any part of a wrong line may be a password.
    fn parse(bytes: &[u8]) -> Result<Self, (usize, &'static str)> {
        let mut users = HashMap::new();
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        for (line, number) in bytes.split(|&byte| byte == b'\n').zip(1..) {
            if let Some((name, password)) = entry(line).map_err(|reason| (number, reason))?
                && users.insert(name, password).is_some()
            {
                return Err((number, "this user is listed twice"));
            }
        }
        if users.is_empty() { Err((1, "the file lists no user")) } else { Ok(Self(users)) }
    }
}

fn entry(line: &[u8]) -> Result<Option<(String, String)>, &'static str> {
    let line = line.trim_ascii();
    if matches!(line, [] | [b';' | b'#', ..]) {
        return Ok(None);
    }
    let mut rest = str::from_utf8(line).map_err(|_| "it is not UTF-8")?;
    let name = take_quoted(&mut rest).ok_or("expected a name in double quotes")?;
    // As in PgBouncer, what follows the password is ignored.
    let password = take_quoted(&mut rest).ok_or("expected a password in double quotes")?;
    if rest.contains('\r') {
        return Err("lines must end in LF or CRLF, not in CR alone");
    }
    let is_md5 = (password.strip_prefix("md5"))
        .is_some_and(|hash| hash.len() == 32 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()));
    if is_md5 || password.starts_with("SCRAM-SHA-256$") {
        return Err("the proxy cannot log in with a hash; give the plain password");
    }
    if name.is_empty() || password.is_empty() {
        return Err("the name or the password is empty");
    }
    Ok(Some((name, password)))
}

fn take_quoted(rest: &mut &str) -> Option<String> {
    let mut parts = Vec::new();
    *rest = rest.trim_start();
    while let Some(inside) = rest.strip_prefix('"') {
        let (part, after) = inside.split_once('"')?;
        parts.push(part);
        *rest = after;
    }
    (!parts.is_empty()).then(|| parts.join("\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_from_any_editor_are_read() {
        let text =
            "\u{feff}; staff\r\n\r\n\"ann\"\t\"a \"\"b\"\"\" \"\"\r\n  # more\n\"bob\" \"x\"";
        let users = Users::parse(text.as_bytes()).ok().unwrap();
        assert_eq!(users.0["ann"], "a \"b\"");
        assert_eq!(users.0["bob"], "x");
    }

    #[test]
    fn a_wrong_line_is_named() {
        let md5 = format!("\"b\" \"md5{}\"", "0".repeat(32));
        for line in [
            "b x",
            "\"b\"",
            "\"b\" \"x",
            "\"b\" \"\"",
            "\"a\" \"y\"",
            "\"b\" \"x\"\r\"c\" \"x\"",
            &md5,
        ] {
            let error = Users::parse(format!("\"a\" \"x\"\n\n{line}").as_bytes()).err();
            assert_eq!(error.map(|(number, _)| number), Some(3), "{line}");
        }
    }
}
