//! pgcopydb, from `PATH`.

use std::os::unix::process::CommandExt;
use std::process::Command;

use segue_testkit::{Database, temp_folder};

use super::url;
use crate::arena::Arena;

/// `None` if it is not installed.
pub fn version() -> Option<String> {
    let output = Command::new("pgcopydb").arg("--version").output().ok()?;
    String::from_utf8_lossy(&output.stdout).lines().next().map(str::to_owned)
}

pub fn copy(arena: &Arena, source: &Database, target: &Database) {
    let folder = temp_folder();
    let jobs = arena.cores.to_string();
    arena.run(
        Command::new("pgcopydb")
            .args(["clone", "--source", &url(source), "--target", &url(target)])
            .args(["--table-jobs", &jobs, "--index-jobs", &jobs, "--dir"])
            .arg(folder.path().join("work"))
            .env("XDG_DATA_HOME", folder.path())
            // On an error it signals its whole process group.
            .process_group(0),
    );
}
