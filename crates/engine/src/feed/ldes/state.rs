//! The state file, which the LDES Data Migrator can read too, and may have written.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use segue_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::numbers::Numbers;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct State {
    pub collections: BTreeMap<String, Numbers>,
    /// The migrator may have sent the members up to this number. Set until a run has ended.
    pub inherited: Option<i64>,
    /// From where to where they were sent.
    route: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saved {
    last_sequence_nr: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    inherited_sequence_nr: Option<i64>,
    /// The migrator writes none.
    collections: Option<BTreeMap<String, Numbers>>,
    route: Option<String>,
}

impl State {
    /// What was sent on another route may be missing on this one, so it is taken over like the
    /// migrator's. Returns that other route.
    pub fn follow(&mut self, route: String) -> Option<String> {
        let earlier = self.route.replace(route.clone()).filter(|earlier| *earlier != route)?;
        let highest = std::mem::take(&mut self.collections).values().map(|it| it.through).max();
        self.inherited = self.inherited.max(highest);
        Some(earlier)
    }

    /// The migrator sends what is above this, in every collection.
    fn last_sequence_nr(&self) -> i64 {
        self.collections.values().map(Numbers::complete_through).min().unwrap_or(0)
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let saved: Saved = serde_json::from_str(&text(bytes)).map_err(|error| error.to_string())?;
        let last = saved.last_sequence_nr;
        let Some(collections) = saved.collections else {
            return Ok(Self { inherited: (last > 0).then_some(last), ..Self::default() });
        };
        if let Some((name, _)) = collections.iter().find(|(_, numbers)| !numbers.is_sound()) {
            return Err(format!("the numbers of collection {name} contradict each other"));
        }
        let state =
            Self { collections, inherited: saved.inherited_sequence_nr, route: saved.route };
        match state.last_sequence_nr() == last {
            true => Ok(state),
            false => Err("lastSequenceNr does not match the collections".to_owned()),
        }
    }
}

/// Editors on Windows start a file with a byte order mark, and PowerShell writes UTF-16.
fn text(bytes: &[u8]) -> String {
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    }
}

/// This process alone uses the file, until this is dropped or the process ends.
pub struct StateFile {
    path: PathBuf,
    _lock: File,
}

impl StateFile {
    pub fn lock(path: &Path) -> Result<Self> {
        // The file itself is replaced with every save, and its lock would go with it.
        let open = || {
            fs::create_dir_all(folder(path))?;
            File::create(path.with_added_extension("lock"))
        };
        let lock = open().map_err(|error| unusable(path, &error))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::Error(error)) => Err(unusable(path, &error)),
            Err(TryLockError::WouldBlock) => {
                Err(Error::failed(format!("another process is using {}", path.display()))
                    .hint("let that one run, or stop it first"))
            }
        }
    }

    pub fn read(&self) -> Result<State> {
        let bytes = match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(State::default()),
            read => read.map_err(|error| self.unusable(&error))?,
        };
        State::parse(&bytes).map_err(|cause| {
            Error::failed(format!("the state file {} is damaged: {cause}", self.path.display()))
                .hint(
                    "restore it, or replace it with {\"lastSequenceNr\": 999999999999} to send \
                     only the members that the topic lacks",
                )
        })
    }

    /// A crash leaves the old state or the new one, whole.
    pub fn write(&self, state: State) -> Result<()> {
        let saved = Saved {
            last_sequence_nr: state.last_sequence_nr(),
            inherited_sequence_nr: state.inherited,
            collections: Some(state.collections),
            route: state.route,
        };
        let draft = self.path.with_added_extension("new");
        let replace = || {
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec(&saved)?)?;
            file.sync_all()?;
            fs::rename(&draft, &self.path)
        };
        replace().map_err(|error| self.unusable(&error))
    }

    /// A file without a name, on the same disk.
    pub fn scratch(&self) -> io::Result<File> {
        let path = self.path.with_added_extension("scratch");
        let file =
            File::options().read(true).write(true).create(true).truncate(true).open(&path)?;
        fs::remove_file(path).map(|()| file)
    }

    pub fn unusable(&self, error: &io::Error) -> Error {
        unusable(&self.path, error)
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn unusable(path: &Path, error: &io::Error) -> Error {
    Error::failed(format!("cannot use the state file {}: {error}", path.display()))
        .hint(format!("make {} a folder with room that you can write to", folder(path).display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_migrators_state_is_read_however_it_was_saved() {
        let text = "\u{feff}{\r\n  \"lastSequenceNr\": 7\r\n}\r\n";
        let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &text.as_bytes()[3..], &wide] {
            assert_eq!(State::parse(bytes), Ok(State { inherited: Some(7), ..State::default() }));
        }
    }

    #[test]
    fn damage_is_not_taken_for_a_fresh_start() {
        for text in [
            "",
            "{}",
            r#"{"lastSequenceNr": 15"#,
            r#"{"lastSequenceNr": null}"#,
            r#"{"lastSequenceNr": 0, "collections": {"a": {"through": 9, "gaps": {}}}}"#,
            r#"{"lastSequenceNr": 4, "collections": {"a": {"through": 9, "gaps": {"5": 2}}}}"#,
        ] {
            assert!(State::parse(text.as_bytes()).is_err(), "{text}");
        }
    }
}
