//! The servers that speak MySQL's protocol, and where their programs are.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::run;
use crate::samples::skip;
use crate::server::programs::{installed, isolated, system_program, unprivileged};
use crate::server::template::copy_template;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flavour {
    /// Has `local_infile` and `performance_schema` off.
    MySql80,
    /// Has `local_infile` off.
    MySql84,
    /// Has `local_infile` on.
    MySql9,
    /// Has `local_infile` on and `performance_schema` off. May not be installed.
    MariaDb,
}

impl Flavour {
    pub const ALL: [Self; 4] = [Self::MySql80, Self::MySql84, Self::MySql9, Self::MariaDb];

    /// Returns `None`, and reports the test as skipped, if this server is not installed.
    #[must_use]
    pub fn installed(self) -> Option<Self> {
        let programs = ["mariadbd", "mariadb", "mariadb-install-db"];
        if self == Self::MariaDb && programs.iter().any(|name| system_program(name).is_none()) {
            skip("MariaDB is not installed");
            return None;
        }
        Some(self)
    }

    /// A program such as `mysql` or `mysqldump`, which reads no option file.
    pub fn program(self, name: &str) -> Command {
        let mut command = isolated(&self.path(name));
        command.arg("--no-defaults");
        command
    }

    pub(super) fn server_program(self, name: &str) -> Command {
        let mut command = unprivileged(&self.path(name));
        command.arg("--no-defaults");
        command
    }

    fn path(self, name: &str) -> PathBuf {
        if self != Self::MariaDb {
            return self.home().join("bin").join(name);
        }
        let name = match name {
            "mysql" | "mysqld" => name.replace("mysql", "mariadb"),
            _ => name.replace("mysql", "mariadb-"),
        };
        system_program(&name).unwrap_or_else(|| panic!("{name} is not installed"))
    }

    fn home(self) -> PathBuf {
        installed(match self {
            Self::MySql80 => "mysql-8.0",
            Self::MySql84 => "mysql-8.4",
            Self::MySql9 => "mysql-9",
            Self::MariaDb => "",
        })
    }

    pub(super) fn options(self) -> &'static [&'static str] {
        match self {
            Self::MySql80 => &["--local-infile=OFF", "--performance-schema=OFF"],
            Self::MySql84 => &["--local-infile=OFF"],
            Self::MySql9 | Self::MariaDb => &["--local-infile=ON"],
        }
    }

    pub(super) fn create_data_folder(self, data: &Path) {
        let (program, options) = match self {
            Self::MariaDb => (
                "mariadb-install-db",
                [
                    "--auth-root-authentication-method=normal",
                    "--skip-test-db",
                    "--skip-name-resolve",
                    "--innodb-log-file-size=16M",
                ],
            ),
            _ => (
                "mysqld",
                [
                    "--initialize-insecure",
                    "--innodb-flush-method=nosync",
                    "--innodb-doublewrite=OFF",
                    "--innodb-redo-log-capacity=8M",
                ],
            ),
        };
        // The system may upgrade its MariaDB.
        let built = fs::metadata(self.path("mysqld")).and_then(|file| file.modified()).ok();
        copy_template(&self.home(), (options, built), data, |data| {
            let datadir = format!("--datadir={}", data.display());
            run(self.server_program(program).args(options).arg(datadir));
            // Each server makes up its own UUID.
            let _ = fs::remove_file(data.join("auto.cnf"));
        });
    }
}
