//! A server's configuration.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::Server;
use crate::scratch::temp_folder;
use crate::server::port::Port;
use crate::server::programs::give_to_server;

const COMMON: &[&str] = &[
    "--bind_ip=127.0.0.1",
    "--nounixsocket",
    "--setParameter=enableTestCommands=1",
    "--setParameter=diagnosticDataCollectionEnabled=false",
    "--setParameter=shutdownTimeoutMillisForSignaledShutdown=0",
    // The fewest that are allowed. Unoptimised clients are slow to derive their keys.
    "--setParameter=scramIterationCount=5000",
    "--setParameter=scramSHA256IterationCount=5000",
];

/// The server refuses an option that is given twice, so these yield to the test's own.
const DEFAULTS: [&str; 2] = ["--wiredTigerCacheSizeGB=0.5", "--oplogSize=1000"];

pub struct ServerBuilder {
    pub(super) version: u32,
    pub(super) options: Vec<String>,
    pub(super) is_replica_set: bool,
    pub(super) has_access_control: bool,
}

impl ServerBuilder {
    pub(super) fn new(version: u32) -> Self {
        Self { version, options: Vec::new(), is_replica_set: true, has_access_control: true }
    }

    /// An argument of `mongod`, such as `--oplogSize=1`.
    pub fn option(mut self, option: &str) -> Self {
        self.options.push(option.to_owned());
        self
    }

    /// Makes it no member of a replica set, so that it has no oplog.
    pub fn standalone(mut self) -> Self {
        self.is_replica_set = false;
        self
    }

    /// Lets anybody do anything. Its URLs have no login.
    pub fn without_access_control(mut self) -> Self {
        self.has_access_control = false;
        self
    }

    pub fn start(mut self) -> Server {
        let (folder, port) = (temp_folder(), Port::reserve());
        let (data, key) = (folder.path().join("data"), folder.path().join("key"));
        fs::create_dir(&data).expect("create the data folder");
        fs::write(&key, "membersofthetestset").expect("write the key");
        fs::set_permissions(&key, Permissions::from_mode(0o600)).expect("close the key");
        [folder.path(), &data, &key].into_iter().for_each(give_to_server);

        let is_given = |default: &str| {
            self.options.iter().any(|own| own.split('=').next() == default.split('=').next())
        };
        let defaults = DEFAULTS.iter().filter(|default| !is_given(default));
        let mut options: Vec<_> = COMMON.iter().chain(defaults).map(|&it| it.to_owned()).collect();
        options.push(format!("--dbpath={}", data.display()));
        options.push(format!("--port={}", port.number));
        if self.is_replica_set {
            options.push(format!("--replSet=set_{}", port.number));
        }
        if self.has_access_control {
            options.push(format!("--keyFile={}", key.display()));
        }
        self.options.extend(options);
        Server::create(self, port, folder)
    }
}
