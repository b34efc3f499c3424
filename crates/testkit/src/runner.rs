//! Runs the `segue` binary as an operator would.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::process::{Output, Process};
use crate::scratch::temp_folder;
use crate::server::{NEWEST, isolated, search_path};
use crate::wait::eventually;

/// The binary together with a control store of its own.
pub struct Segue {
    binary: PathBuf,
    control: TempDir,
}

impl Segue {
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        Self { binary: binary.into(), control: temp_folder() }
    }

    pub fn control(&self) -> &Path {
        self.control.path()
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Output {
        self.spawn(arguments, &[]).wait()
    }

    pub fn spawn(&self, arguments: &[&str], environment: &[(&str, &str)]) -> Process {
        Process::spawn(self.command().args(arguments).envs(environment.iter().copied()))
    }

    /// Starts a proxy on a free port, and returns that once it listens.
    #[track_caller]
    pub fn proxy(&self, route: &str, upstream: &str, options: &[&str]) -> (Process, u16) {
        let arguments = ["proxy", route, "--listen=127.0.0.1:0", "--upstream", upstream, "--json"];
        let mut process = self.spawn(&[&arguments, options].concat(), &[]);
        eventually("the proxy listens", || {
            !process.is_running() || process.stdout().ends_with('\n')
        });
        let said: serde_json::Value = serde_json::from_str(&process.stdout()).expect("JSON");
        let port = said["listening"].as_str().and_then(|it| it.rsplit(':').next()?.parse().ok());
        (process, port.unwrap_or_else(|| panic!("the proxy said {said}")))
    }

    /// The prepared command, for tests that need to change more than `spawn` allows.
    pub fn command(&self) -> Command {
        let mut command = isolated(&self.binary);
        command.env("SEGUE_CONTROL", self.control()).env("PATH", search_path(NEWEST));
        command
    }
}
