//! A running or stopped server.

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bson::{Document, doc};
use mongodb::sync::Client;
use tempfile::TempDir;

use super::database::succeed;
use super::login::CLOUD_ROLES;
use super::{Database, Login, ServerBuilder};
use crate::daemon::Daemon;
use crate::scratch::read_log;
use crate::server::port::Port;
use crate::server::programs::{installed, isolated, unprivileged};
use crate::wait::eventually;

pub const OLDEST: u32 = 6;
pub const NEWEST: u32 = 8;

/// One of the database tools, such as `mongodump`.
pub fn program(name: &str) -> Command {
    isolated(&path(NEWEST, name))
}

fn path(version: u32, program: &str) -> PathBuf {
    installed(&format!("mongodb-{version}")).join("bin").join(program)
}

/// A handle to a server on a loopback port. The last handle to go stops and deletes it.
///
/// Unless it is built otherwise, it is a replica set of one, with access control.
#[derive(Clone)]
pub struct Server(Arc<Shared>);

// Fields drop in order: the process ends before its port and folder go.
struct Shared {
    /// By user, since a login is slow.
    clients: Mutex<HashMap<String, Client>>,
    daemon: Mutex<Option<Daemon>>,
    port: Port,
    folder: TempDir,
    settings: ServerBuilder,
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
        static SERVERS: [OnceLock<Server>; NEWEST as usize + 1] = [const { OnceLock::new() }; _];
        SERVERS[version as usize].get_or_init(|| Self::new(version)).clone()
    }

    /// Its `root` only reads and manages users, so that a fence can hold.
    pub fn without_superuser(version: u32) -> Self {
        let server = Self::new(version);
        let roles = ["readAnyDatabase", "userAdminAnyDatabase", "clusterMonitor"];
        server.command(doc! { "updateUser": "root", "roles": roles.to_vec() });
        // A superuser's client is told unsigned cluster times, which nobody else may pass on.
        locked(&server.0.clients).clear();
        server
    }

    pub fn shared_without_superuser(version: u32) -> Self {
        static SERVERS: [OnceLock<Server>; NEWEST as usize + 1] = [const { OnceLock::new() }; _];
        SERVERS[version as usize].get_or_init(|| Self::without_superuser(version)).clone()
    }

    pub(super) fn create(settings: ServerBuilder, port: Port, folder: TempDir) -> Self {
        let (clients, daemon) = Default::default();
        let server = Self(Arc::new(Shared { clients, daemon, port, folder, settings }));
        server.spawn();
        // Until there is a user, a client on loopback needs none.
        let admin = server.anonymous();
        if server.0.settings.is_replica_set {
            let set = doc! {
                "_id": format!("set_{}", server.port()),
                "members": [{ "_id": 0, "host": format!("127.0.0.1:{}", server.port()) }],
            };
            succeed("replSetInitiate", admin.run_command(doc! { "replSetInitiate": set }).run());
        }
        server.wait_until_writable();
        if server.0.settings.has_access_control {
            let root = creation(&Login::root(), vec!["root".into(), "__system".into()]);
            succeed("createUser", admin.run_command(root).run());
            server.create_user(&Login::admin(), CLOUD_ROLES.map(Into::into).into());
        }
        server
    }

    /// A database that no server has yet. It exists once it has a collection.
    pub fn database(&self) -> Database {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        self.database_named(&format!("db_{}", NEXT.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn database_named(&self, name: &str) -> Database {
        Database::new(self.clone(), name)
    }

    pub fn version(&self) -> u32 {
        self.0.settings.version
    }

    pub fn port(&self) -> u16 {
        self.0.port.number
    }

    /// Everything logged so far, across restarts.
    pub fn log(&self) -> String {
        read_log(&self.log_file())
    }

    /// The client of `root`.
    pub fn client(&self) -> Client {
        self.client_as(&Login::root())
    }

    pub fn client_as(&self, login: &Login) -> Client {
        let connect = || {
            let url = self.url(login, self.port(), "admin") + "&directConnection=true";
            succeed("connect", Client::with_uri_str(url))
        };
        locked(&self.0.clients).entry(login.name.clone()).or_insert_with(connect).clone()
    }

    /// Runs a command as `root`, in the database `admin`.
    #[track_caller]
    pub fn command(&self, command: Document) -> Document {
        self.database_named("admin").as_root().command(command)
    }

    /// `roles` are as `createUser` takes them.
    #[track_caller]
    pub fn create_user(&self, login: &Login, roles: Vec<bson::Bson>) {
        self.command(creation(login, roles));
    }

    pub(super) fn url(&self, login: &Login, port: u16, database: &str) -> String {
        let user = match self.0.settings.has_access_control {
            true => format!("{}:{}@", login.name, login.password()),
            false => String::new(),
        };
        let option = if user.is_empty() { "retryWrites=true" } else { "authSource=admin" };
        format!("mongodb://{user}127.0.0.1:{port}/{database}?{option}")
    }

    /// Starts a stopped or killed server again, on the same port.
    pub fn start(&self) {
        self.spawn();
        self.wait_until_writable();
    }

    /// A clean shutdown, which takes seconds.
    #[track_caller]
    pub fn stop(&self) {
        if let Some(daemon) = self.take_daemon() {
            assert!(daemon.stops(), "it did not stop:\n{}", self.log());
        }
    }

    /// The next `start` runs crash recovery.
    pub fn kill(&self) {
        self.take_daemon();
    }

    #[track_caller]
    pub fn restart(&self) {
        self.stop();
        self.start();
    }

    fn take_daemon(&self) -> Option<Daemon> {
        // Their connections would each fail once.
        locked(&self.0.clients).clear();
        locked(&self.0.daemon).take()
    }

    fn spawn(&self) {
        locked(&self.0.daemon).get_or_insert_with(|| {
            let mut command = unprivileged(&path(self.version(), "mongod"));
            let mut daemon =
                Daemon::spawn(command.args(&self.0.settings.options), &self.log_file());
            let listens = || TcpStream::connect((Ipv4Addr::LOCALHOST, self.port())).is_ok();
            assert!(daemon.comes_up(listens), "MongoDB did not start:\n{}", self.log());
            daemon
        });
    }

    fn wait_until_writable(&self) {
        let admin = self.anonymous();
        eventually("MongoDB takes writes", || {
            let hello = admin.run_command(doc! { "hello": 1 }).run();
            hello.is_ok_and(|hello| hello.get_bool("isWritablePrimary").unwrap_or(false))
        });
    }

    fn anonymous(&self) -> mongodb::sync::Database {
        let url = format!("mongodb://127.0.0.1:{}/?directConnection=true", self.port());
        succeed("connect", Client::with_uri_str(url)).database("admin")
    }

    fn log_file(&self) -> PathBuf {
        self.0.folder.path().join("log")
    }
}

fn creation(login: &Login, roles: Vec<bson::Bson>) -> Document {
    doc! { "createUser": &login.name, "pwd": login.password(), "roles": roles }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
