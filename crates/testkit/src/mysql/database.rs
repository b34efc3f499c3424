//! A test's own database, and the accounts that every server has.

use std::fs;
use std::process::Command;

use ::mysql::Conn;
use ::mysql::prelude::{FromValue, Queryable};

use super::{Server, run_all};
use crate::process::run;
use crate::samples::sample;
use crate::scratch::temp_folder;

/// Each may log in from any host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Account {
    Root,
    /// A managed cloud's account: no SUPER, and none of the privileges that it was split into.
    Admin,
    /// Has only the rights that it is granted.
    App,
}

impl Account {
    pub fn name(self) -> &'static str {
        match self {
            Self::Root => "root",
            Self::Admin => "admin",
            Self::App => "app",
        }
    }

    /// Distinctive, so that a test can search any output for it.
    pub fn password(self) -> &'static str {
        match self {
            Self::Root => "hunter2-of-root",
            Self::Admin => "hunter2-of-admin",
            Self::App => "hunter2-of-app",
        }
    }
}

/// Goes with its server: dropping a database is slow, and waits for its users.
#[derive(Clone)]
pub struct Database {
    server: Server,
    name: String,
}

impl Database {
    pub(super) fn new(server: Server, name: &str) -> Self {
        Self { server, name: name.to_owned() }
    }

    /// `options` follow `CREATE DATABASE name`.
    #[track_caller]
    pub fn create(&self, options: &str) {
        self.server.execute(&format!("CREATE DATABASE `{}` {options}", self.name));
    }

    pub fn exists(&self) -> bool {
        let query = "SELECT 1 FROM information_schema.schemata WHERE schema_name = ?";
        succeed(query, self.server.client().exec_first::<u8, _, _>(query, (&self.name,))).is_some()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    /// The URL for `admin`, with its password.
    pub fn url(&self) -> String {
        self.url_as(Account::Admin)
    }

    pub fn url_as(&self, account: Account) -> String {
        self.url_at(account, self.server.port())
    }

    /// The URL through another loopback port, such as a relay's or a proxy's.
    pub fn url_at(&self, account: Account, port: u16) -> String {
        format!("mysql://{}:{}@127.0.0.1:{port}/{}", account.name(), account.password(), self.name)
    }

    /// A new connection as `admin`.
    #[track_caller]
    pub fn client(&self) -> Conn {
        self.client_as(Account::Admin)
    }

    #[track_caller]
    pub fn client_as(&self, account: Account) -> Conn {
        succeed("connect", self.server.connect(account, Some(&self.name)))
    }

    /// Runs statements as `admin`, in one session. Each commits by itself.
    #[track_caller]
    pub fn execute(&self, sql: &str) {
        self.execute_as(Account::Admin, sql);
    }

    #[track_caller]
    pub fn execute_as(&self, account: Account, sql: &str) {
        succeed(sql, run_all(&mut self.client_as(account), sql));
    }

    /// Runs statements as `admin` that must fail, and returns the SQLSTATE.
    #[track_caller]
    pub fn sqlstate_of(&self, sql: &str) -> String {
        match run_all(&mut self.client(), sql) {
            Err(::mysql::Error::MySqlError(refusal)) => refusal.state,
            other => panic!("expected the server to refuse `{sql}`, but got {other:?}"),
        }
    }

    /// The one value that a query returns. Queries run as `root`, who sees everything.
    #[track_caller]
    pub fn scalar<T: FromValue>(&self, sql: &str) -> T {
        let mut values = self.column(sql);
        assert!(values.len() == 1, "`{sql}` returned {} rows", values.len());
        values.remove(0)
    }

    /// The one column of every row that a query returns.
    #[track_caller]
    pub fn column<T: FromValue>(&self, sql: &str) -> Vec<T> {
        succeed(sql, self.client_as(Account::Root).query(sql))
    }

    /// The server's own client program, such as `mysql`, with the login but not the database.
    pub fn program(&self, account: Account, name: &str) -> Command {
        let mut command = self.server.flavour().program(name);
        command.arg(format!("--socket={}", self.server.socket().display()));
        command.arg(format!("--user={}", account.name())).env("MYSQL_PWD", account.password());
        command
    }

    /// Runs a script, which may use `DELIMITER`, with the real client. Stops at the first error.
    #[track_caller]
    pub fn run_script(&self, account: Account, script: impl AsRef<[u8]>) {
        let folder = temp_folder();
        let file = folder.path().join("script.sql");
        fs::write(&file, script).expect("write the script");
        let mut client = self.program(account, "mysql");
        client.args(["--default-character-set=utf8mb4", "--comments", &self.name]);
        // A script that is given by `source` goes on after an error.
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"exec "$@" < "$0""#]).arg(file).arg(client.get_program());
        run(shell.args(client.get_args()).env("MYSQL_PWD", account.password()));
    }

    /// Loads Sakila as `admin`. Returns `None` without the samples.
    #[must_use]
    pub fn load_sakila(&self) -> Option<()> {
        let sakila = sample("sakila")?;
        for file in ["sakila-mv-schema.sql", "sakila-mv-data.sql"] {
            let script = fs::read_to_string(sakila.join(file)).expect("read Sakila");
            let script = (script.replace("sakila;", &format!("{};", self.name)))
                .replace(" sakila.", &format!(" {}.", self.name))
                // MariaDB skips what is marked as new in MySQL 5.7.
                .replace("/*!50705", "/*!50005");
            self.run_script(Account::Admin, script);
        }
        Some(())
    }
}

#[track_caller]
pub(super) fn succeed<T>(what: &str, result: ::mysql::Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}\nin: {what}"),
    }
}
