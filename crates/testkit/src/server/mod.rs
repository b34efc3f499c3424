//! Throwaway PostgreSQL servers.

mod builder;
mod pgbouncer;
pub(crate) mod port;
mod postmaster;
pub(crate) mod programs;
pub(crate) mod template;
pub(crate) mod tls;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use postgres::{Client, Config, NoTls};
use tempfile::TempDir;

pub use builder::ServerBuilder;
pub use pgbouncer::PgBouncer;
use port::Port;
use postmaster::Postmaster;
pub use programs::{NEWEST, VERSIONS, program, search_path, system_program};
pub(crate) use programs::{installed, isolated};

use crate::database::{Database, Role};
use crate::process::Signal;
use crate::scratch::read_log;

/// A handle to a server on a loopback port. The last handle to go stops and deletes it.
#[derive(Clone)]
pub struct Server(Arc<Shared>);

// Fields drop in order: the process ends before its port and folder go.
struct Shared {
    postmaster: Mutex<Option<Postmaster>>,
    port: Port,
    folder: TempDir,
    version: u32,
}

impl Server {
    /// A server of the test's own, which it may restart or reconfigure.
    pub fn new(version: u32) -> Self {
        Self::builder(version).start()
    }

    pub fn builder(version: u32) -> ServerBuilder {
        ServerBuilder::new(version)
    }

    /// The test process's common server, for tests that touch only their own databases.
    pub fn shared(version: u32) -> Self {
        static SERVERS: [OnceLock<Server>; VERSIONS.len()] = [const { OnceLock::new() }; _];
        let index = VERSIONS.iter().position(|&known| known == version).expect("a known version");
        SERVERS[index].get_or_init(|| Self::new(version)).clone()
    }

    fn stopped(version: u32, port: Port, folder: TempDir) -> Self {
        Self(Arc::new(Shared { postmaster: Mutex::new(None), port, folder, version }))
    }

    /// A streaming replica of this server, as it is now.
    pub fn standby(&self) -> Self {
        ServerBuilder::new(self.version()).start_from(|data| {
            let mut backup = programs::server_program(self.version(), "pg_basebackup");
            backup.args(["--username=postgres", "--checkpoint=fast", "--write-recovery-conf"]);
            backup.arg("--host").arg(self.socket_folder()).arg(format!("--port={}", self.port()));
            crate::process::run(backup.arg("--no-sync").arg("--pgdata").arg(data));
        })
    }

    /// A new, empty database that `admin` owns.
    pub fn database(&self) -> Database {
        let database = self.absent_database();
        database.create("");
        database
    }

    /// A unique database name that does not exist yet.
    pub fn absent_database(&self) -> Database {
        Database::named_uniquely(self.clone())
    }

    pub fn version(&self) -> u32 {
        self.0.version
    }

    pub fn port(&self) -> u16 {
        self.0.port.number
    }

    pub fn socket_folder(&self) -> &Path {
        self.0.folder.path()
    }

    pub fn data_folder(&self) -> PathBuf {
        self.0.folder.path().join("data")
    }

    /// The file to give as `sslrootcert`, if the server was built with TLS.
    pub fn root_certificate(&self) -> PathBuf {
        self.data_folder().join(tls::AUTHORITY_FILE)
    }

    /// Everything logged so far, across restarts.
    pub fn log(&self) -> String {
        read_log(&self.log_file())
    }

    /// A superuser's connection to the `postgres` database.
    pub fn client(&self) -> Client {
        self.connect(Role::Superuser, "postgres").expect("connect to the server")
    }

    pub(crate) fn connect(&self, role: Role, database: &str) -> Result<Client, postgres::Error> {
        let mut config = Config::new();
        config.host_path(self.socket_folder()).port(self.port());
        config.user(role.name()).dbname(database).application_name("testkit").connect(NoTls)
    }

    /// Starts a stopped or crashed server again, on the same port.
    pub fn start(&self) {
        self.postmaster().get_or_insert_with(|| {
            Postmaster::start(self.version(), &self.data_folder(), &self.log_file())
        });
    }

    /// A fast shutdown: sessions are ended and a checkpoint is written.
    #[track_caller]
    pub fn stop(&self) {
        self.shut_down(Signal::Interrupt);
    }

    /// An immediate shutdown. The next `start` runs crash recovery.
    #[track_caller]
    pub fn crash(&self) {
        self.shut_down(Signal::Quit);
    }

    #[track_caller]
    pub fn restart(&self) {
        self.stop();
        self.start();
    }

    #[track_caller]
    fn shut_down(&self, signal: Signal) {
        if let Some(mut postmaster) = self.postmaster().take() {
            assert!(postmaster.shut_down(signal), "the server did not stop:\n{}", self.log());
        }
    }

    fn postmaster(&self) -> MutexGuard<'_, Option<Postmaster>> {
        self.0.postmaster.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn log_file(&self) -> PathBuf {
        self.0.folder.path().join("log")
    }
}
