//! A test's own database, and the roles that every server has.

use std::error::Error as _;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use postgres::Client;
use postgres::types::FromSqlOwned;

use crate::server::{NEWEST, Server, program};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// `postgres`.
    Superuser,
    /// `admin`, a managed cloud's account: CREATEDB, CREATEROLE and REPLICATION. It may set
    /// `session_replication_role` from PostgreSQL 15 on.
    Admin,
    /// `app`, which may log in and has only the rights that it is granted.
    App,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Superuser => "postgres",
            Self::Admin => "admin",
            Self::App => "app",
        }
    }

    /// Distinctive, so that a test can search any output for it.
    pub fn password(self) -> &'static str {
        match self {
            Self::Superuser => "hunter2-of-postgres",
            Self::Admin => "hunter2-of-admin",
            Self::App => "hunter2-of-app",
        }
    }
}

/// Dropped, with its replication slots, when this value is.
pub struct Database {
    server: Server,
    name: String,
}

impl Database {
    pub(crate) fn named_uniquely(server: Server) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        Self { server, name: format!("db_{}", NEXT.fetch_add(1, Ordering::Relaxed)) }
    }

    /// Creates the database as `admin`. `options` follow `CREATE DATABASE name`.
    #[track_caller]
    pub fn create(&self, options: &str) {
        let statement = format!("CREATE DATABASE {} OWNER admin {options}", self.name);
        succeed(&statement, self.server.client().batch_execute(&statement));
        if self.server.version() < 15 {
            // As managed clouds do. Later versions give the schema to the database's owner.
            self.execute_as(Role::Superuser, "ALTER SCHEMA public OWNER TO admin");
        }
    }

    pub fn exists(&self) -> bool {
        let query = "SELECT FROM pg_database WHERE datname = $1";
        !succeed(query, self.server.client().query(query, &[&self.name])).is_empty()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    /// The URL for `admin`, with its password.
    pub fn url(&self) -> String {
        self.url_as(Role::Admin)
    }

    pub fn url_as(&self, role: Role) -> String {
        self.url_at(role, self.server.port())
    }

    /// The URL of the weakest role that may set `session_replication_role`. Before PostgreSQL 15
    /// that is the superuser: clouds allow it there through an extension or a patch.
    pub fn applier_url(&self) -> String {
        self.url_as(if self.server.version() >= 15 { Role::Admin } else { Role::Superuser })
    }

    /// The URL through another loopback port, such as a relay's or a proxy's.
    pub fn url_at(&self, role: Role, port: u16) -> String {
        format!("postgres://{}:{}@127.0.0.1:{port}/{}", role.name(), role.password(), self.name)
    }

    /// A new connection as `admin`.
    #[track_caller]
    pub fn client(&self) -> Client {
        self.client_as(Role::Admin)
    }

    #[track_caller]
    pub fn client_as(&self, role: Role) -> Client {
        succeed("connect", self.server.connect(role, &self.name))
    }

    /// Runs statements as `admin`. Several in one call form one transaction.
    #[track_caller]
    pub fn execute(&self, sql: &str) {
        self.execute_as(Role::Admin, sql);
    }

    #[track_caller]
    pub fn execute_as(&self, role: Role, sql: &str) {
        succeed(sql, self.client_as(role).batch_execute(sql));
    }

    /// Runs statements as `admin` that must fail, and returns the SQLSTATE.
    #[track_caller]
    pub fn sqlstate_of(&self, sql: &str) -> String {
        match self.client().batch_execute(sql).as_ref().map_err(postgres::Error::code) {
            Err(Some(state)) => state.code().to_owned(),
            other => panic!("expected the server to refuse `{sql}`, but got {other:?}"),
        }
    }

    /// The one value that a query returns. Queries run as the superuser, who sees everything.
    #[track_caller]
    pub fn scalar<T: FromSqlOwned>(&self, sql: &str) -> T {
        let row = succeed(sql, self.client_as(Role::Superuser).query_one(sql, &[]));
        succeed(sql, row.try_get(0))
    }

    /// The first column of every row that a query returns.
    #[track_caller]
    pub fn column<T: FromSqlOwned>(&self, sql: &str) -> Vec<T> {
        let rows = succeed(sql, self.client_as(Role::Superuser).query(sql, &[]));
        succeed(sql, rows.iter().map(|row| row.try_get(0)).collect())
    }

    /// The newest version of a client program such as `psql`, aimed at this database.
    pub fn program(&self, role: Role, name: &str) -> Command {
        let mut command = program(NEWEST, name);
        command
            .env("PGHOST", self.server.socket_folder())
            .env("PGPORT", self.server.port().to_string())
            .env("PGUSER", role.name())
            .env("PGDATABASE", &self.name);
        command
    }

    fn remove(&self) -> Result<(), postgres::Error> {
        let mut client = self.server.connect(Role::Superuser, "postgres")?;
        client.execute(
            "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = $1",
            &[&self.name],
        )?;
        client.batch_execute(&format!("DROP DATABASE IF EXISTS {} WITH (FORCE)", self.name))
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // The server may be down by now. Its files go with it in any case.
        let _ = self.remove();
    }
}

/// Unwraps a result, with the server's message if there is one.
#[track_caller]
pub(crate) fn succeed<T>(what: &str, result: Result<T, postgres::Error>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{}\nin: {what}", explain(&error)),
    }
}

pub(crate) fn explain(error: &postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => format!("{refusal} (SQLSTATE {})", refusal.code().code()),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
