//! A test's own SQLite file.

use std::fs;
use std::path::PathBuf;

pub use rusqlite as driver;
use rusqlite::types::{FromSql, ValueRef};
use rusqlite::{Connection, Error};
use tempfile::TempDir;

use crate::any::{AnyDatabase, Connector, Engine, Failure, NormalRow, Session, normal};
use crate::samples::sample;
use crate::scratch::temp_folder;
use crate::wait::DEADLINE;
use crate::workload::FENCED;

/// Deleted when this value is dropped.
pub struct Database {
    folder: TempDir,
}

impl Database {
    /// An empty file in WAL mode.
    pub fn create() -> Self {
        let database = Self::absent();
        database.execute("PRAGMA journal_mode = WAL");
        database
    }

    /// A file that does not exist yet. Any statement creates it, with a rollback journal.
    pub fn absent() -> Self {
        Self { folder: temp_folder() }
    }

    /// A copy of Chinook. Returns `None` without the samples.
    pub fn chinook() -> Option<Self> {
        let bytes = fs::read(sample("chinook/Chinook_Sqlite.sqlite")?).expect("read Chinook");
        let database = Self::absent();
        fs::write(database.path(), bytes).expect("copy Chinook");
        Some(database)
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("database.sqlite")
    }

    pub fn exists(&self) -> bool {
        self.path().exists()
    }

    pub fn url(&self) -> String {
        format!("sqlite:{}", self.path().display())
    }

    /// A new connection, which enforces foreign keys and waits for locks.
    #[track_caller]
    pub fn client(&self) -> Connection {
        open(self.path()).expect("open the file")
    }

    /// Runs statements in one session. Each commits by itself.
    #[track_caller]
    pub fn execute(&self, sql: &str) {
        AnyDatabase::execute(self, sql);
    }

    /// The first value that a query returns.
    #[track_caller]
    pub fn scalar<T: FromSql>(&self, sql: &str) -> T {
        self.column(sql).into_iter().next().unwrap_or_else(|| panic!("`{sql}` returned no row"))
    }

    /// The first column of every row that a query returns.
    #[track_caller]
    pub fn column<T: FromSql>(&self, sql: &str) -> Vec<T> {
        let read = || self.client().prepare(sql)?.query_map([], |row| row.get(0))?.collect();
        let values: Result<_, Error> = read();
        values.unwrap_or_else(|error| panic!("{error}\nin: {sql}"))
    }
}

fn open(path: PathBuf) -> Result<Connection, Error> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(DEADLINE)?;
    connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = OFF")?;
    Ok(connection)
}

impl AnyDatabase for Database {
    fn engine(&self) -> Engine {
        Engine::Sqlite
    }

    fn url(&self) -> String {
        Database::url(self)
    }

    fn connector(&self) -> Connector {
        let path = self.path();
        Box::new(move || Ok(Box::new(open(path.clone())?)))
    }

    fn tables(&self) -> Vec<String> {
        self.column(
            "SELECT name FROM sqlite_schema WHERE type = 'table'
             AND name NOT GLOB 'sqlite_*' AND name NOT GLOB '_segue*' ORDER BY 1",
        )
    }

    fn columns(&self, table: &str) -> Vec<String> {
        let table = table.replace('\'', "''");
        self.column(&format!("SELECT name FROM pragma_table_xinfo('{table}') WHERE hidden <> 1"))
    }

    fn leftovers(&self) -> Vec<String> {
        self.column(
            "SELECT iif(name LIKE '%segue%', '', 'guard in ') || type || ' ' || name
             FROM sqlite_schema WHERE sql LIKE '%segue%' ORDER BY 1",
        )
    }

    fn tamper(&self, _workflow: &str, sql: &str) {
        let client = self.client();
        let triggers = rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER;
        client.set_db_config(triggers, false).expect("turn triggers off");
        client.execute_batch(sql).unwrap_or_else(|error| panic!("{error}\nin: {sql}"));
    }
}

impl Session for Connection {
    fn run(&mut self, sql: &str) -> Result<(), Failure> {
        Ok(self.execute_batch(sql)?)
    }

    fn rows(&mut self, sql: &str) -> Result<Vec<NormalRow>, Failure> {
        let mut statement = self.prepare(sql)?;
        let columns = statement.column_count();
        let rows = statement
            .query_map([], |row| (0..columns).map(|at| row.get_ref(at).map(cell)).collect())?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    fn change(&mut self, sql: &str) -> Result<u64, Failure> {
        Ok(self.execute(sql, [])? as u64)
    }

    fn insert(&mut self, sql: &str) -> Result<i64, Failure> {
        self.execute(sql, [])?;
        Ok(self.last_insert_rowid())
    }
}

fn cell(value: ValueRef<'_>) -> Option<String> {
    Some(match value {
        ValueRef::Null => return None,
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => number.to_string(),
        ValueRef::Text(text) => normal::text(text),
        ValueRef::Blob(bytes) => normal::bytes(bytes),
    })
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let text = error.to_string();
        if text.contains(FENCED) { Self::Fenced } else { Self::Refused(text) }
    }
}
