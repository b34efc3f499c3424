//! A running server process.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Stdio};

use super::programs::server_program;
use crate::process::{Signal, send};
use crate::scratch::{Watched, read_log};
use crate::wait::{DEADLINE, poll};

/// Shut down at once when dropped.
pub(super) struct Postmaster {
    child: Child,
    _watched: Watched,
}

impl Postmaster {
    /// Returns once the server accepts connections.
    pub(super) fn start(version: u32, data: &Path, log: &Path) -> Self {
        let log_file = File::options().create(true).append(true).open(log).expect("open the log");
        let child = server_program(version, "postgres")
            .arg("-D")
            .arg(data)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log_file)
            .spawn()
            .expect("start postgres, from a folder that the server's user can read");
        let mut postmaster = Self { _watched: Watched::new(&child, "QUIT"), child };
        poll(DEADLINE, || postmaster.has_exited() || is_ready(data));
        assert!(is_ready(data), "PostgreSQL {version} did not start:\n{}", read_log(log));
        postmaster
    }

    /// Returns whether the server exited before the deadline.
    pub(super) fn shut_down(&mut self, signal: Signal) -> bool {
        if !self.has_exited() {
            send(&self.child, signal);
        }
        poll(DEADLINE, || self.has_exited())
    }

    fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Postmaster {
    fn drop(&mut self) {
        self.shut_down(Signal::Quit);
    }
}

/// Reads the status line of the lock file, as `pg_ctl` does.
fn is_ready(data: &Path) -> bool {
    let lock_file = fs::read_to_string(data.join("postmaster.pid")).unwrap_or_default();
    lock_file.lines().nth(7).is_some_and(|status| status.trim() == "ready")
}
