//! A file lock that shows at once whether a process still exists.
//!
//! The kernel drops the lock with the process, and programs it runs do not inherit the file.
//! Unlike a pid, it is never reused, and it is visible across containers.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::location::create_private_file;

#[derive(Debug)]
pub(crate) struct Presence {
    path: PathBuf,
    _locked: File,
}

impl Presence {
    pub fn announce(path: PathBuf) -> io::Result<Self> {
        let file = create_private_file(&path)?;
        file.try_lock()?;
        Ok(Self { path, _locked: file })
    }

    /// When in doubt the answer is no, and the lease's expiry decides.
    pub fn has_ended(path: &Path) -> bool {
        match File::open(path) {
            // Shared, so that two who ask together do not take each other for the owner.
            Ok(file) => file.try_lock_shared().is_ok(),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }

    /// A file left behind is empty and harmless, so failure is ignored.
    pub fn remove(path: &Path) {
        let _ = fs::remove_file(path);
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        Self::remove(&self.path);
    }
}
