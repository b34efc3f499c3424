//! The commands that hand over to cargo.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::{self, Path};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

pub fn test(servers: &Path, arguments: &[String]) -> Result<ExitCode> {
    let mut command = cargo(servers);
    command.arg("test");
    if !selects_packages(arguments) {
        // With xtask in the build, rattler would be compiled again under other features.
        command.args(["--workspace", "--exclude", "xtask"]);
    }
    // Tests spend much of their time waiting for servers, so one for each core leaves cores idle.
    if env::var_os("RUST_TEST_THREADS").is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        command.env("RUST_TEST_THREADS", (cores + 1).to_string());
    }
    // Tests run in their crate's folder, where a relative path would mean something else.
    if let Some(samples) = env::var_os("SEGUE_SAMPLES").filter(|samples| !samples.is_empty()) {
        command.env("SEGUE_SAMPLES", path::absolute(samples)?);
    }
    Err(command.args(arguments).exec()).context("cannot run cargo")
}

pub fn bench(servers: &Path, arguments: &[String]) -> Result<ExitCode> {
    let needs_segue =
        !arguments.iter().any(|flag| matches!(flag.as_str(), "--peers-only" | "--help" | "-h"));
    if needs_segue {
        let build = cargo(servers).args(["build", "--release", "--package", "segue"]).status();
        if !build.context("cannot run cargo")?.success() {
            return Ok(ExitCode::FAILURE);
        }
    }
    let mut command = cargo(servers);
    command.args(["run", "--quiet", "--package", "segue-bench", "--"]);
    Err(command.args(arguments).exec()).context("cannot run cargo")
}

fn selects_packages(arguments: &[String]) -> bool {
    arguments
        .iter()
        .take_while(|argument| *argument != "--")
        .any(|argument| argument.starts_with("-p") || argument.starts_with("--package"))
}

fn cargo(servers: &Path) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.env("SEGUE_SERVERS", servers);
    // `cargo run` set these for xtask. Some build scripts watch them, and would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}
