//! Finds the store's folder and creates private things in it.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use crate::{Error, Result};

pub(crate) fn resolve(location: Option<&str>) -> Result<PathBuf> {
    let Some(location) = location.filter(|location| !location.is_empty()) else {
        return default_folder(env::var_os("XDG_STATE_HOME").map(PathBuf::from), env::home_dir());
    };
    match location.split_once("://") {
        Some((scheme, _)) => Err(Error::UnsupportedLocation { scheme: scheme.to_owned() }),
        None => Ok(location.into()),
    }
}

fn default_folder(state_home: Option<PathBuf>, home: Option<PathBuf>) -> Result<PathBuf> {
    // The XDG specification says to ignore a relative path.
    let state = state_home.filter(|path| path.is_absolute());
    let state = state.or_else(|| Some(home?.join(".local/state")));
    Ok(state.ok_or(Error::NoDefaultLocation)?.join("segue"))
}

/// Leaves the mode of an existing folder alone.
pub(crate) fn create_private_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists | io::ErrorKind::NotADirectory => {
            Error::NotAFolder { path: path.to_owned() }
        }
        _ => Error::Unavailable { path: path.to_owned(), cause: error.to_string() },
    })
}

/// Fails if the file exists.
pub(crate) fn create_private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_follows_the_xdg_specification() {
        let folder = |state: &str| default_folder(Some(state.into()), Some("/home/a".into()));
        assert_eq!(folder("/state").unwrap(), Path::new("/state/segue"));
        assert_eq!(folder("").unwrap(), Path::new("/home/a/.local/state/segue"));
        assert!(matches!(default_folder(None, None), Err(Error::NoDefaultLocation)));
    }
}
