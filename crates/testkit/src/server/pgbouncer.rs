//! A PgBouncer that can be pointed at either of two databases.

use std::fs;
use std::net::TcpStream;
use std::path::Path;

use tempfile::TempDir;

use super::port::Port;
use super::programs::{give_to_server, system_program, unprivileged};
use crate::database::{Database, Role};
use crate::process::Process;
use crate::scratch::temp_folder;
use crate::wait::eventually;

// Fields drop in order: the process ends before its port and folder go.
pub struct PgBouncer {
    _process: Process,
    port: Port,
    folder: TempDir,
}

impl PgBouncer {
    /// What clients call the database.
    pub const NAME: &str = "shop";

    pub fn is_installed() -> bool {
        system_program("pgbouncer").is_some()
    }

    /// Points at `source`, in the given `pool_mode`.
    pub fn start(source: &Database, target: &Database, pool_mode: &str) -> Self {
        let (folder, port) = (temp_folder(), Port::reserve());
        give_to_server(folder.path());
        let write = |name: &str, text: String| {
            fs::write(folder.path().join(name), text).expect("write PgBouncer's settings");
        };
        for (file, side) in [("source.ini", source), ("target.ini", target)] {
            let (alias, port, name) = (Self::NAME, side.server().port(), side.name());
            write(file, format!("{alias} = host=127.0.0.1 port={port} dbname={name}\n"));
        }
        let user = |role: Role| format!("\"{}\" \"{}\"\n", role.name(), role.password());
        write("users.txt", [Role::Admin, Role::App].map(user).concat());
        let (path, number) = (folder.path().display(), port.number);
        write(
            "pgbouncer.ini",
            format!(
                "[databases]\n%include {path}/current.ini\n[pgbouncer]\n\
                 listen_addr = 127.0.0.1\nlisten_port = {number}\nunix_socket_dir =\n\
                 auth_type = md5\nauth_file = {path}/users.txt\nadmin_users = admin\n\
                 pool_mode = {pool_mode}\nignore_startup_parameters = options\n"
            ),
        );
        point(folder.path(), "source");
        let mut command =
            unprivileged(&system_program("pgbouncer").expect("PgBouncer is installed"));
        let mut process = Process::spawn(command.arg(folder.path().join("pgbouncer.ini")));
        eventually("PgBouncer listens", || {
            assert!(process.is_running(), "PgBouncer has exited");
            TcpStream::connect(("127.0.0.1", number)).is_ok()
        });
        Self { _process: process, port, folder }
    }

    /// Holds `source.ini`, `target.ini` and the link `current.ini`.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Takes effect at the next `RELOAD`.
    pub fn point_at(&self, side: &str) {
        point(self.folder(), side);
    }

    pub fn url(&self, role: Role) -> String {
        self.url_of(role, Self::NAME)
    }

    pub fn console_url(&self) -> String {
        self.url_of(Role::Admin, "pgbouncer")
    }

    fn url_of(&self, role: Role, database: &str) -> String {
        let (user, password, port) = (role.name(), role.password(), self.port.number);
        format!("postgres://{user}:{password}@127.0.0.1:{port}/{database}")
    }
}

fn point(folder: &Path, side: &str) {
    let link = folder.join("current.ini");
    let _ = fs::remove_file(&link);
    std::os::unix::fs::symlink(format!("{side}.ini"), link).expect("link PgBouncer's settings");
}
