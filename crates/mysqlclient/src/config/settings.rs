//! Settings by the mysql client's names, from a URL and an option file.

use std::{collections::BTreeMap, fs, io, path::Path};

use segue_net::url::{Parts, decode, parameters, split_authority};

use super::invalid;
use crate::Result;

const NAMES: [&str; 9] =
    ["user", "password", "host", "port", "socket", "ssl-mode", "ssl-ca", "ssl-cert", "ssl-key"];

pub(super) struct Settings(BTreeMap<String, String>);

impl Settings {
    pub fn from_url(url: &str) -> Result<Self> {
        let rest = (url.strip_prefix("mysql://").or_else(|| url.strip_prefix("mariadb://")))
            .ok_or_else(|| invalid("the URL must start with mysql:// or mariadb://"))?;
        let Parts { user, password, authorities, database, query } = Parts::split(rest)?;
        let (host, port) = split_authority(authorities)?;
        let mut settings = BTreeMap::new();
        for (name, value) in [
            ("user", user),
            ("password", password),
            ("host", host),
            ("port", port),
            ("database", database),
        ] {
            settings.insert(name.to_owned(), decode(value)?);
        }
        for (name, value) in parameters(query, |name| NAMES.contains(&&*canonical(name)))? {
            settings.insert(canonical(&name), value);
        }
        settings.retain(|_, value| !value.is_empty());
        Ok(Self(settings))
    }

    /// Fills the gaps from the file's `[client]` group.
    pub fn add_option_file(&mut self, path: &Path) -> Result<()> {
        let text = match fs::read(path) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) if is_out_of_reach(&error) => return Ok(()),
            Err(error) => return Err(invalid(format!("cannot read {}: {error}", path.display()))),
        };
        let mut options = client_options(&text);
        // A URL that names a server means that server.
        if self.0.contains_key("host") {
            options.remove("socket");
        }
        options.append(&mut self.0);
        self.0 = options;
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

fn is_out_of_reach(error: &io::Error) -> bool {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    matches!(error.kind(), NotFound | NotADirectory | PermissionDenied)
}

fn canonical(name: &str) -> String {
    name.trim().replace('_', "-")
}

fn client_options(text: &str) -> BTreeMap<String, String> {
    let mut options = BTreeMap::new();
    let mut is_client = false;
    for line in text.lines().map(str::trim) {
        if let Some((group, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            is_client = group.trim().eq_ignore_ascii_case("client");
        } else if let Some((name, value)) = line.split_once('=')
            && is_client
            && NAMES.contains(&&*canonical(name))
        {
            options.insert(canonical(name), option_value(value.trim()));
        }
    }
    options
}

/// Takes off quotes, escapes and a trailing comment.
fn option_value(text: &str) -> String {
    let quote = text.chars().next().filter(|first| matches!(first, '"' | '\''));
    let mut characters = text.chars().skip(quote.iter().len());
    let mut value = String::new();
    while let Some(character) = characters.next().filter(|&it| it != quote.unwrap_or('#')) {
        match (character == '\\').then(|| characters.next()).flatten() {
            None => value.push(character),
            Some('n') => value.push('\n'),
            Some('r') => value.push('\r'),
            Some('t') => value.push('\t'),
            Some('s') => value.push(' '),
            Some(escaped @ ('\\' | '"' | '\'')) => value.push(escaped),
            Some(other) => value.extend(['\\', other]),
        }
    }
    if quote.is_some() { value } else { value.trim_end().to_owned() }
}
