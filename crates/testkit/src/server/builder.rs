//! A server's configuration.

use std::fs;
use std::path::Path;

use super::port::Port;
use super::programs::give_to_server;
use super::{Server, template, tls};
use crate::scratch::temp_folder;

const DEFAULTS: &[(&str, &str)] = &[
    ("listen_addresses", "127.0.0.1"),
    ("fsync", "off"),
    ("wal_level", "logical"),
    ("max_connections", "300"),
    ("max_replication_slots", "100"),
    ("max_wal_senders", "100"),
    ("max_slot_wal_keep_size", "20GB"),
    ("shared_buffers", "32MB"),
    ("password_encryption", "scram-sha-256"),
    ("log_line_prefix", "%m [%p] %q%u@%d %a: "),
];

pub struct ServerBuilder {
    version: u32,
    settings: Vec<(String, String)>,
    hba: String,
    tls: bool,
}

impl ServerBuilder {
    pub(super) fn new(version: u32) -> Self {
        let hba = "host all,replication all 127.0.0.1/32 scram-sha-256".to_owned();
        let empty = Self { version, settings: Vec::new(), hba, tls: false };
        DEFAULTS.iter().fold(empty, |builder, (name, value)| builder.setting(name, value))
    }

    /// A line of `postgresql.conf`. It overrides the defaults and earlier calls.
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.settings.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Replaces the TCP lines of `pg_hba.conf`, which ask everyone for a SCRAM password.
    pub fn hba(mut self, lines: &str) -> Self {
        self.hba = lines.to_owned();
        self
    }

    /// Offers TLS. The certificate names `localhost` only, so `verify-full` fails for `127.0.0.1`.
    pub fn tls(mut self) -> Self {
        self.tls = true;
        self.setting("ssl", "on")
    }

    pub fn start(self) -> Server {
        let version = self.version;
        self.start_from(|data| template::create_data_folder(version, data))
    }

    pub(super) fn start_from(self, create_data_folder: impl FnOnce(&Path)) -> Server {
        let folder = temp_folder();
        give_to_server(folder.path());
        let data = folder.path().join("data");
        create_data_folder(&data);
        if self.tls {
            tls::write_certificates(&data);
        }

        let port = Port::reserve();
        let Self { version, settings, hba, .. } = self
            .setting("port", &port.number.to_string())
            .setting("unix_socket_directories", &folder.path().to_string_lossy());
        let file = data.join("postgresql.conf");
        let mut text = fs::read_to_string(&file).expect("read postgresql.conf");
        for (name, value) in settings {
            text.push_str(&format!("{name} = '{}'\n", value.replace('\'', "''")));
        }
        fs::write(file, text).expect("write postgresql.conf");
        // The kit itself uses the socket, in a private folder, so no test's rules lock it out.
        fs::write(data.join("pg_hba.conf"), format!("local all,replication all trust\n{hba}\n"))
            .expect("write pg_hba.conf");

        let server = Server::stopped(version, port, folder);
        server.start();
        server
    }
}
