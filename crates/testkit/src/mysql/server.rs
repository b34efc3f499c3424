//! A running or stopped server.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use ::mysql::{Conn, OptsBuilder};
use tempfile::TempDir;

use super::{Account, Database, Flavour, ServerBuilder, run_all};
use crate::daemon::Daemon;
use crate::scratch::read_log;
use crate::server::port::Port;
use crate::server::tls;

/// A handle to a server on a loopback port. The last handle to go stops and deletes it.
#[derive(Clone)]
pub struct Server(Arc<Shared>);

// Fields drop in order: the process ends before its port and folder go.
struct Shared {
    daemon: Mutex<Option<Daemon>>,
    port: Port,
    folder: TempDir,
    flavour: Flavour,
    options: Vec<String>,
}

impl Server {
    /// A server of the test's own, which it may restart or reconfigure.
    pub fn new(flavour: Flavour) -> Self {
        Self::builder(flavour).start()
    }

    pub fn builder(flavour: Flavour) -> ServerBuilder {
        ServerBuilder::new(flavour)
    }

    /// The test process's common server, for tests that touch only their own databases.
    pub fn shared(flavour: Flavour) -> Self {
        static SERVERS: [OnceLock<Server>; Flavour::ALL.len()] = [const { OnceLock::new() }; _];
        SERVERS[flavour as usize].get_or_init(|| Self::new(flavour)).clone()
    }

    pub(super) fn stopped(
        flavour: Flavour,
        options: Vec<String>,
        port: Port,
        folder: TempDir,
    ) -> Self {
        Self(Arc::new(Shared { daemon: Mutex::new(None), port, folder, flavour, options }))
    }

    /// A new, empty database.
    pub fn database(&self) -> Database {
        let database = self.absent_database();
        database.create("");
        database
    }

    /// A database name that no server has yet.
    pub fn absent_database(&self) -> Database {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        self.database_named(&format!("db_{}", NEXT.fetch_add(1, Ordering::Relaxed)))
    }

    /// Does not create it.
    pub fn database_named(&self, name: &str) -> Database {
        Database::new(self.clone(), name)
    }

    pub fn flavour(&self) -> Flavour {
        self.0.flavour
    }

    pub fn port(&self) -> u16 {
        self.0.port.number
    }

    pub fn socket(&self) -> PathBuf {
        self.folder().join("socket")
    }

    pub fn data_folder(&self) -> PathBuf {
        self.folder().join("data")
    }

    /// The file to give as `ssl-ca`, if the server was built with TLS.
    pub fn root_certificate(&self) -> PathBuf {
        self.data_folder().join(tls::AUTHORITY_FILE)
    }

    /// Everything logged so far, across restarts.
    pub fn log(&self) -> String {
        read_log(&self.folder().join("log"))
    }

    /// A connection as `root`, in no database.
    #[track_caller]
    pub fn client(&self) -> Conn {
        self.connect(Account::Root, None).expect("connect to the server")
    }

    /// Runs statements as `root`.
    #[track_caller]
    pub fn execute(&self, sql: &str) {
        super::database::succeed(sql, run_all(&mut self.client(), sql));
    }

    pub(super) fn connect(
        &self,
        account: Account,
        database: Option<&str>,
    ) -> ::mysql::Result<Conn> {
        let options = OptsBuilder::new().socket(self.socket().to_str()).db_name(database);
        Conn::new(options.user(Some(account.name())).pass(Some(account.password())))
    }

    /// Starts a stopped or killed server again, on the same port.
    pub fn start(&self) {
        self.start_with(&[]);
    }

    /// Like `start`, with more options for this run.
    pub fn start_with(&self, options: &[&str]) {
        self.daemon().get_or_insert_with(|| {
            let mut command = self.flavour().server_program("mysqld");
            command.args(&self.0.options).args(options);
            let mut daemon = Daemon::spawn(&mut command, &self.folder().join("log"));
            let answers = || self.connect(Account::Root, None).is_ok();
            assert!(
                daemon.comes_up(answers),
                "{:?} did not start:\n{}",
                self.flavour(),
                self.log()
            );
            daemon
        });
    }

    /// A clean shutdown, which takes seconds.
    #[track_caller]
    pub fn stop(&self) {
        if let Some(daemon) = self.daemon().take() {
            assert!(daemon.stops(), "it did not stop:\n{}", self.log());
        }
    }

    /// The next `start` runs crash recovery.
    pub fn kill(&self) {
        self.daemon().take();
    }

    #[track_caller]
    pub fn restart(&self) {
        self.stop();
        self.start();
    }

    fn daemon(&self) -> MutexGuard<'_, Option<Daemon>> {
        self.0.daemon.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn folder(&self) -> &Path {
        self.0.folder.path()
    }
}
