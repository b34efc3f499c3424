//! One interface to the databases of all engines, for tests that are written once.

mod judge;
pub(crate) mod normal;
mod postgres;

pub(crate) use self::postgres::application_at;
pub use judge::{assert_equal_tables, table_difference, table_differences};

/// Cells as text that is equal whenever two engines hold the same value. Numbers are plain
/// decimals and times are in UTC, both without trailing zeros after the point. Booleans are `0`
/// and `1`, bytes are `\x` and hexadecimal, and JSON is compact, with sorted keys.
pub type NormalRow = Vec<Option<String>>;

/// Opens a session, on any thread.
pub type Connector = Box<dyn Fn() -> Result<Box<dyn Session>, Failure> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Postgres,
    MySql,
    Sqlite,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Segue's fence refused a write.
    Fenced,
    Refused(String),
    Disconnected(String),
}

pub trait Session {
    /// Takes several statements.
    fn run(&mut self, sql: &str) -> Result<(), Failure>;

    fn rows(&mut self, sql: &str) -> Result<Vec<NormalRow>, Failure>;

    /// Runs an `UPDATE` or a `DELETE`, and returns how many rows it changed.
    fn change(&mut self, sql: &str) -> Result<u64, Failure>;

    /// Inserts one row, and returns the `id` that the database gave it.
    fn insert(&mut self, sql: &str) -> Result<i64, Failure>;
}

pub trait AnyDatabase {
    fn engine(&self) -> Engine;

    /// What Segue is given.
    fn url(&self) -> String;

    fn connector(&self) -> Connector;

    /// The tables that are not Segue's, in order. In PostgreSQL, those on the search path.
    fn tables(&self) -> Vec<String>;

    fn columns(&self, table: &str) -> Vec<String>;

    /// Describes each of Segue's objects, as `KIND NAME`.
    fn leftovers(&self) -> Vec<String>;

    /// Writes behind a workflow's fence, as only its applier should.
    fn tamper(&self, workflow: &str, sql: &str);

    /// How a [`Workload`](crate::Workload) connects.
    fn application(&self) -> Connector {
        self.connector()
    }

    #[track_caller]
    fn session(&self) -> Box<dyn Session> {
        self.connector()().expect("connect")
    }

    fn try_execute(&self, sql: &str) -> Result<(), Failure> {
        self.session().run(sql)
    }

    #[track_caller]
    fn execute(&self, sql: &str) {
        if let Err(failure) = self.try_execute(sql) {
            panic!("{failure:?}\nin: {sql}");
        }
    }

    #[track_caller]
    fn rows(&self, sql: &str) -> Vec<NormalRow> {
        match self.session().rows(sql) {
            Ok(rows) => rows,
            Err(failure) => panic!("{failure:?}\nin: {sql}"),
        }
    }

    /// Each row as its cells between `|`, with `NULL` spelled out.
    #[track_caller]
    fn lines(&self, sql: &str) -> Vec<String> {
        self.rows(sql).iter().map(normal::line).collect()
    }

    fn quote(&self, name: &str) -> String {
        let mark = if self.engine() == Engine::MySql { "`" } else { "\"" };
        format!("{mark}{}{mark}", name.replace(mark, &mark.repeat(2)))
    }
}

impl AnyDatabase for Box<dyn AnyDatabase> {
    fn engine(&self) -> Engine {
        self.as_ref().engine()
    }

    fn url(&self) -> String {
        self.as_ref().url()
    }

    fn connector(&self) -> Connector {
        self.as_ref().connector()
    }

    fn application(&self) -> Connector {
        self.as_ref().application()
    }

    fn tables(&self) -> Vec<String> {
        self.as_ref().tables()
    }

    fn columns(&self, table: &str) -> Vec<String> {
        self.as_ref().columns(table)
    }

    fn leftovers(&self) -> Vec<String> {
        self.as_ref().leftovers()
    }

    fn tamper(&self, workflow: &str, sql: &str) {
        self.as_ref().tamper(workflow, sql);
    }
}
