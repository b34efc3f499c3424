//! A server's configuration.

use std::fs;

use super::{Account, Flavour, Server};
use crate::scratch::temp_folder;
use crate::server::port::Port;
use crate::server::programs::give_to_server;
use crate::server::tls;

/// An option that is `loose` is ignored by the flavours that lack it.
const COMMON: &[&str] = &[
    "--bind-address=127.0.0.1",
    "--skip-name-resolve",
    "--loose-mysqlx=OFF",
    "--log-bin=binlog",
    "--relay-log=relay",
    "--binlog-format=ROW",
    "--loose-gtid-mode=ON",
    "--loose-enforce-gtid-consistency=ON",
    "--log-bin-trust-function-creators=1",
    // What the vendors' packages have. These builds were compiled with other defaults.
    "--character-set-server=utf8mb4",
    "--max-connections=500",
];

/// Commits still survive a killed server, though not a crashed machine.
const QUICK: &[&str] = &[
    "--sync-binlog=0",
    "--innodb-flush-log-at-trx-commit=2",
    "--innodb-flush-method=nosync",
    "--innodb-doublewrite=OFF",
    "--innodb-use-native-aio=OFF",
    "--innodb-buffer-pool-size=64M",
    "--innodb-buffer-pool-load-at-startup=OFF",
    "--loose-innodb-redo-log-capacity=32M",
    "--innodb-log-buffer-size=8M",
    "--loose-innodb-log-writer-threads=OFF",
];

const CLOUD_PRIVILEGES: &str = "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, RELOAD, PROCESS, \
    REFERENCES, INDEX, ALTER, SHOW DATABASES, CREATE TEMPORARY TABLES, LOCK TABLES, EXECUTE, \
    REPLICATION SLAVE, REPLICATION CLIENT, CREATE VIEW, SHOW VIEW, CREATE ROUTINE, ALTER ROUTINE, \
    CREATE USER, EVENT, TRIGGER";

pub struct ServerBuilder {
    flavour: Flavour,
    options: Vec<String>,
    durable: bool,
    tls: bool,
}

impl ServerBuilder {
    pub(super) fn new(flavour: Flavour) -> Self {
        Self { flavour, options: Vec::new(), durable: false, tls: false }
    }

    /// An argument of `mysqld`, such as `--sql-mode=`. It overrides the defaults and earlier calls.
    pub fn option(mut self, option: &str) -> Self {
        self.options.push(option.to_owned());
        self
    }

    /// Leaves flushing and the sizes of buffers as the server has them.
    pub fn durable(mut self) -> Self {
        self.durable = true;
        self.option("--sync-binlog=1")
    }

    /// Gives it a certificate that names `localhost` only. Without this, MySQL offers TLS with a
    /// certificate of its own making, and MariaDB offers none.
    pub fn tls(mut self) -> Self {
        self.tls = true;
        self
    }

    pub fn start(self) -> Server {
        let (folder, port) = (temp_folder(), Port::reserve());
        give_to_server(folder.path());
        let data = folder.path().join("data");
        self.flavour.create_data_folder(&data);
        let setup = folder.path().join("setup.sql");
        fs::write(&setup, self.setup()).expect("write the setup");
        give_to_server(&setup);

        let quick = if self.durable { &[] } else { QUICK };
        let fixed = [COMMON, quick, self.flavour.options()].concat();
        let mut options: Vec<String> = fixed.into_iter().map(str::to_owned).collect();
        let (path, number) = (folder.path().display(), port.number);
        options.extend([
            format!("--datadir={path}/data"),
            format!("--socket={path}/socket"),
            format!("--pid-file={path}/pid"),
            format!("--tmpdir={path}"),
            format!("--port={number}"),
            format!("--server-id={number}"),
        ]);
        match self.flavour {
            Flavour::MariaDb if self.durable => {}
            Flavour::MariaDb => options.push("--innodb-log-file-size=16M".to_owned()),
            _ => options.push("--collation-server=utf8mb4_0900_ai_ci".to_owned()),
        }
        if self.tls {
            tls::write_certificates(&data);
            options.push(format!("--ssl-cert={path}/data/server.crt"));
            options.push(format!("--ssl-key={path}/data/server.key"));
        }
        options.extend(self.options);

        let server = Server::stopped(self.flavour, options, port, folder);
        server.start_with(&[&format!("--init-file={}", setup.display())]);
        server
    }

    /// One statement a line, as an init file has them.
    fn setup(&self) -> String {
        let mut lines = vec!["SET sql_log_bin = 0".to_owned()];
        for account in [Account::Root, Account::Admin, Account::App] {
            let (name, password) = (account.name(), account.password());
            lines.push(format!("CREATE USER {name}@'%' IDENTIFIED BY '{password}'"));
        }
        lines.push("GRANT ALL ON *.* TO root@'%' WITH GRANT OPTION".to_owned());
        lines.push(format!("GRANT {CLOUD_PRIVILEGES} ON *.* TO admin@'%' WITH GRANT OPTION"));
        if self.flavour == Flavour::MariaDb {
            lines.push("GRANT SLAVE MONITOR ON *.* TO admin@'%' WITH GRANT OPTION".to_owned());
        }
        // These have no password, and would be preferred.
        lines.push("DROP USER IF EXISTS root@localhost, root@'127.0.0.1', root@'::1'".to_owned());
        lines.join(";\n") + ";\n"
    }
}
