//! The password file: lines of `host:port:database:user:password`.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use crate::{Error, Result};

/// A missing file is an empty one. A file that libpq would ignore explains the missing password.
pub(super) fn read(path: &Path) -> Result<String> {
    let Ok(metadata) = fs::metadata(path) else { return Ok(String::new()) };
    let ignored = |reason: &str| {
        Error::Auth(format!("the server wants a password, but {} {reason}", path.display()))
    };
    if !metadata.is_file() {
        return Err(ignored("is not a plain file"));
    }
    if metadata.permissions().mode() & 0o077 != 0 {
        return Err(ignored("is ignored because others can access it; run chmod 600 on it"));
    }
    let bytes = fs::read(path).map_err(|error| ignored(&format!("cannot be read: {error}")))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The password of the first line that matches the host, port, database and user.
pub(super) fn find(entries: &str, wanted: [&str; 4]) -> Option<String> {
    let mut lines = entries.lines().filter(|line| !line.starts_with('#'));
    let rest = lines.find_map(|line| wanted.into_iter().try_fold(line, skip_matching_field))?;
    Some(split_field(rest.trim_end_matches('\r')).0).filter(|password| !password.is_empty())
}

fn skip_matching_field<'a>(line: &'a str, wanted: &str) -> Option<&'a str> {
    let (field, rest) = split_field(line);
    rest.filter(|_| line.starts_with("*:") || field == wanted)
}

/// The unescaped first field, and what follows its colon if it has one.
fn split_field(line: &str) -> (String, Option<&str>) {
    let (mut field, mut characters) = (String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => return (field, Some(characters.as_str())),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    (field, None)
}
