//! A server's process.

use std::fs::File;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::process::{Signal, send};
use crate::scratch::Watched;
use crate::wait::{DEADLINE, poll};

/// Killed when dropped.
pub(crate) struct Daemon {
    child: Child,
    _watched: Watched,
}

impl Daemon {
    /// Appends all that it prints to `log`.
    pub(crate) fn spawn(command: &mut Command, log: &Path) -> Self {
        let log = || File::options().create(true).append(true).open(log).expect("open the log");
        let child = command.stdin(Stdio::null()).stdout(log()).stderr(log()).spawn();
        let child = child.expect("start a server, from a folder that its user can read");
        Self { _watched: Watched::new(&child, "KILL"), child }
    }

    /// Waits until it `answers`. False if it exits instead, or takes too long.
    pub(crate) fn comes_up(&mut self, mut answers: impl FnMut() -> bool) -> bool {
        poll(DEADLINE, || self.has_exited() || answers()) && !self.has_exited()
    }

    /// Asks for a clean shutdown. False if that takes too long.
    pub(crate) fn stops(mut self) -> bool {
        send(&self.child, Signal::Terminate);
        poll(DEADLINE, || self.has_exited())
    }

    fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
