//! Finding and running `pg_dump`.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use futures_util::future::join_all;
use segue_core::{Error, Result};
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::Postgres;
use crate::helpers::SCHEMA;

const OVERRIDE_VARIABLE: &str = "SEGUE_PG_DUMP";
/// Folders that hold one installation each, with the prefix of their names.
const INSTALL_FOLDERS: [(&str, &str); 5] = [
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/opt/homebrew/opt", "postgresql"),
    ("/usr/local/opt", "postgresql"),
    ("/Applications/Postgres.app/Contents/Versions", ""),
];
/// Its shared locks queue only behind exclusive ones, where they hold up nobody who could proceed.
const LOCK_WAIT: &str = "--lock-wait-timeout=3000";
/// Constants in definitions must print as our own connections read them.
const OPTIONS: &str = "-c standard_conforming_strings=on -c quote_all_identifiers=off \
    -c TimeZone=UTC -c bytea_output=hex -c lc_monetary=C -c jit=off";
/// pg_dump reports no error codes. Objects that vanish under it also deserve another try.
const PASSING_CAUSES: [&str; 17] = [
    "LOCK TABLE",
    "deadlock detected",
    "conflict with recovery",
    "server closed the connection",
    "terminating connection",
    "no connection to the server",
    "could not receive data",
    "SSL SYSCALL",
    "Connection refused",
    "Connection reset",
    "timeout expired",
    "the database system is",
    "too many",
    "connection slots",
    "cache lookup failed",
    "could not open relation with OID",
    "tuple concurrently",
];

pub struct Program {
    path: PathBuf,
    version: u32,
}

impl Program {
    /// The choice depends on this server alone, so that its definitions always print alike.
    pub async fn for_server(version: u32) -> Result<&'static Self> {
        static PREFERRED: OnceCell<Option<Program>> = OnceCell::const_new();
        static NEWEST: OnceCell<Option<Program>> = OnceCell::const_new();

        let chosen = std::env::var_os(OVERRIDE_VARIABLE).filter(|path| !path.is_empty());
        let path = chosen.clone().map_or_else(|| "pg_dump".into(), PathBuf::from);
        let mut best = PREFERRED.get_or_init(|| Self::at(path.clone())).await.as_ref();
        if chosen.is_none() && best.is_none_or(|program| program.version < version) {
            let newest = NEWEST.get_or_init(Self::newest_installed).await;
            best = best.into_iter().chain(newest).max_by_key(|program| program.version);
        }
        let problem = match best {
            Some(program) if program.version >= version => return Ok(program),
            Some(program) => format!(
                "{} is version {} and cannot read PostgreSQL {version}",
                program.path.display(),
                program.version
            ),
            None => format!("cannot run {}", path.display()),
        };
        Err(Error::failed(problem).hint(format!(
            "install pg_dump {version} or newer (apt install postgresql-client-{version}), \
             or set {OVERRIDE_VARIABLE} to its path"
        )))
    }

    async fn at(path: PathBuf) -> Option<Self> {
        let output = Command::new(&path).arg("--version").kill_on_drop(true).output().await.ok()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let digits = text.split(|c: char| !c.is_ascii_digit()).find(|part| !part.is_empty())?;
        Some(Self { version: digits.parse().ok()?, path })
    }

    async fn newest_installed() -> Option<Self> {
        let installations = |&(folder, prefix): &(&'static str, &'static str)| {
            let entries = Path::new(folder).read_dir().into_iter().flatten().flatten();
            entries.filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix))
        };
        let paths = INSTALL_FOLDERS.iter().flat_map(installations);
        let paths: Vec<_> = paths.map(|entry| entry.path().join("bin/pg_dump")).collect();
        let programs = join_all(paths.into_iter().map(Self::at)).await;
        programs.into_iter().flatten().max_by_key(|program| program.version)
    }

    /// `omitted_tables` are quoted and qualified names.
    pub async fn dump(
        &self,
        db: &Postgres,
        encoding: &str,
        omitted_tables: &[String],
    ) -> Result<Vec<u8>> {
        let environment = db.config.child_env();
        let given = environment.iter().find(|(name, _)| name == "PGOPTIONS");
        let options = format!("{} {OPTIONS}", given.map_or("", |(_, options)| options));
        let mut command = Command::new(&self.path);
        command
            .args(["--schema-only", "--format=custom", "--compress=0", "--no-password", LOCK_WAIT])
            .args(["--no-subscriptions", "--encoding", encoding, "--exclude-schema", SCHEMA])
            .args(omitted_tables.iter().map(|table| format!("--exclude-table={table}")));
        // The connection is wholly described by what follows.
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"PG") {
                command.env_remove(name);
            }
        }
        command
            .envs(environment)
            .env("PGOPTIONS", options)
            .env("PGAPPNAME", &db.helpers.application_name)
            .env("PGCLIENTENCODING", encoding)
            .env("LC_ALL", "C")
            .stdin(Stdio::null())
            .kill_on_drop(true);
        let output = command.output().await.map_err(|error| {
            Error::failed(format!("cannot run {}: {error}", self.path.display()))
        })?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let report = String::from_utf8_lossy(&output.stderr);
        let cause = report.lines().next().unwrap_or("pg_dump was stopped");
        let message = format!("{}: cannot read the definitions: {cause}", db.role);
        let passes = PASSING_CAUSES.iter().any(|cause| report.contains(cause))
            && !report.contains("permission denied")
            && !report.contains("out of shared memory");
        Err(if passes || output.status.code().is_none() {
            Error::transient(message)
        } else {
            Error::failed(message).hint("make `pg_dump --schema-only` work with this account")
        })
    }
}
