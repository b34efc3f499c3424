//! Finding PostgreSQL's programs, and running them as the right user.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::geteuid;

pub const VERSIONS: [u32; 6] = [13, 14, 15, 16, 17, 18];
pub const NEWEST: u32 = VERSIONS[VERSIONS.len() - 1];

/// The user and group that servers run as under root, which PostgreSQL refuses.
const NOBODY: u32 = 65534;

pub(super) fn prefix(version: u32) -> PathBuf {
    installed(&format!("postgres-{version}"))
}

/// A folder that `cargo xtask servers` has filled.
pub(crate) fn installed(name: &str) -> PathBuf {
    let default = || format!("/var/tmp/segue-servers-{}", geteuid().as_raw()).into();
    let servers = PathBuf::from(env::var_os("SEGUE_SERVERS").unwrap_or_else(default));
    let prefix = servers.join(name);
    assert!(prefix.exists(), "{} is missing; run `cargo xtask servers`", prefix.display());
    prefix
}

/// One of PostgreSQL's programs, such as `psql`, of the given major version.
pub fn program(version: u32, name: &str) -> Command {
    isolated(&prefix(version).join("bin").join(name))
}

/// A value for `PATH` that finds this version's programs first.
pub fn search_path(version: u32) -> OsString {
    let inherited = env::var_os("PATH").unwrap_or_default();
    let folders = [prefix(version).join("bin")].into_iter().chain(env::split_paths(&inherited));
    env::join_paths(folders).expect("folders that fit in PATH")
}

/// A command that the developer's own connection settings cannot redirect.
pub(crate) fn isolated(path: &Path) -> Command {
    let mut command = Command::new(path);
    for (name, _) in env::vars_os() {
        if ["PG", "MYSQL_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

/// A program that the system's package manager installs, if it is there.
pub fn system_program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/sbin".into()]);
    folders.map(|folder| folder.join(name)).find(|binary| binary.is_file())
}

pub(super) fn server_program(version: u32, name: &str) -> Command {
    unprivileged(&prefix(version).join("bin").join(name))
}

pub(crate) fn unprivileged(path: &Path) -> Command {
    let mut command = isolated(path);
    command.current_dir("/").env("LC_ALL", "C").env("TZ", "UTC");
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

pub(crate) fn give_to_server(path: &Path) {
    if geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).expect("give a file to the server's user");
    }
}
