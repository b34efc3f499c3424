//! Pooled connections whose settings make values read and print alike on every server.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use segue_core::{Lull, Result, Role, WorkflowName};
use segue_mysqlclient::{Config, Connection, Outcome, Row};

use crate::MySql;
use crate::error::{Classify, NO_SUCH_TABLE};
use crate::helpers::{Helpers, WRITER_VARIABLE};

const MAX_IDLE_CONNECTIONS: usize = 12;
/// A connection that has rested for longer is tried before it is lent out.
const TRUSTED_REST: Duration = Duration::from_secs(1);

/// Refuses what does not fit, and takes zero ids and invalid dates as they are.
pub const SQL_MODE: &str =
    "STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION";
/// For the timeouts that are not meant to end anything.
pub const LONG_SECONDS: u32 = 7 * 24 * 3600;

const MYSQL_SETTINGS: &str = "max_execution_time = 0, information_schema_stats_expiry = 0,
    range_optimizer_max_mem_size = 0";
const MARIADB_SETTINGS: &str = "max_statement_time = 0, idle_transaction_timeout = 0,
    idle_readonly_transaction_timeout = 0, idle_write_transaction_timeout = 0,
    in_predicate_conversion_threshold = 0";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    General,
    /// Passes the fence, fires no trigger or cascade, and is ended by the next take-over.
    Writing,
}

/// What the server allows one connection.
#[derive(Clone, Copy)]
pub struct Limits {
    pub packet_bytes: usize,
    pub loads_local_data: bool,
}

struct Idle {
    connection: Connection,
    limits: Limits,
    since: Instant,
}

pub struct Pool {
    pub lull: OnceLock<Arc<dyn Lull>>,
    config: Config,
    role: Role,
    helpers: Arc<Helpers>,
    purpose: Purpose,
    idle: Mutex<Vec<Idle>>,
    /// Connections from before the last [`Self::clear`] do not come back.
    generation: AtomicU64,
}

impl Pool {
    pub fn new(config: Config, role: Role, helpers: Arc<Helpers>, purpose: Purpose) -> Arc<Self> {
        let (idle, generation) = Default::default();
        Arc::new(Self { lull: OnceLock::new(), config, role, helpers, purpose, idle, generation })
    }

    /// Returns the driver's error, for callers that tell causes apart.
    pub async fn try_get(self: &Arc<Self>) -> segue_mysqlclient::Result<Session> {
        let generation = Some(self.generation.load(Ordering::Relaxed));
        let (connection, limits) = loop {
            let Some(mut idle) = self.idle().pop() else { break self.open().await? };
            if idle.since.elapsed() < TRUSTED_REST || idle.connection.batch("DO 0").await.is_ok() {
                break (idle.connection, idle.limits);
            }
        };
        Ok(Session { connection: Some(connection), limits, generation, pool: self.clone() })
    }

    pub async fn get(self: &Arc<Self>) -> Result<Session> {
        self.try_get().await.classify(self.role)
    }

    /// Closes the idle connections, and the others when they are returned.
    pub fn clear(&self) {
        self.generation.fetch_add(1, Ordering::Relaxed);
        self.idle().clear();
    }

    async fn open(&self) -> segue_mysqlclient::Result<(Connection, Limits)> {
        let mut connection = Connection::connect(&self.config).await?;
        let mut sql = self.settings(connection.is_mariadb());
        if self.purpose == Purpose::Writing {
            let lock = self.helpers.writer_lock(self.config.database().unwrap_or_default());
            sql += &format!("; DO GET_LOCK(CONCAT('{lock}', CONNECTION_ID()), 0)");
        }
        let rows = connection.query(sql + "; SELECT @@max_allowed_packet, @@local_infile").await?;
        let limits = Limits { packet_bytes: rows[0].parse(0)?, loads_local_data: rows[0].flag(1) };
        Ok((connection, limits))
    }

    fn settings(&self, is_mariadb: bool) -> String {
        let own = if is_mariadb { MARIADB_SETTINGS } else { MYSQL_SETTINGS };
        let mut sql = format!(
            "SET NAMES utf8mb4; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
             SET sql_mode = '{SQL_MODE}', time_zone = '+00:00', autocommit = 1, completion_type = 0,
               sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_safe_updates = 0,
               sql_auto_is_null = 0, sql_quote_show_create = 1, lc_messages = 'en_US',
               wait_timeout = {LONG_SECONDS}, net_write_timeout = {LONG_SECONDS},
               lock_wait_timeout = {LONG_SECONDS}, innodb_lock_wait_timeout = {LONG_SECONDS}, {own}"
        );
        if self.purpose == Purpose::Writing {
            let identifier = &self.helpers.identifier;
            sql += &format!(
                ", foreign_key_checks = 0, unique_checks = 1, {WRITER_VARIABLE} = '{identifier}'"
            );
        }
        sql
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Idle>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A borrowed connection. One that is dropped inside a transaction is closed, which undoes it.
pub struct Session {
    connection: Option<Connection>,
    limits: Limits,
    /// `None` if the connection must not be lent out again.
    generation: Option<u64>,
    pool: Arc<Pool>,
}

impl Session {
    pub fn role(&self) -> Role {
        self.pool.role
    }

    pub fn lull(&self) -> Option<Arc<dyn Lull>> {
        self.pool.lull.get().cloned()
    }

    pub fn workflow(&self) -> &WorkflowName {
        &self.pool.helpers.workflow
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Another connection like this one.
    pub async fn sibling(&self) -> Result<Session> {
        self.pool.get().await
    }

    /// Keeps the connection out of the pool. Call it before changing a setting or taking a lock.
    pub fn discard(&mut self) {
        self.generation = None;
    }

    /// Puts back the settings that the connection began with.
    pub async fn restore_settings(&mut self) -> Result<()> {
        let sql = self.pool.settings(self.is_mariadb());
        self.run(sql).await.map(drop)
    }

    /// Runs statements separated by semicolons, up to the first that fails.
    pub async fn run(&mut self, sql: impl AsRef<[u8]>) -> Result<Vec<Outcome>> {
        self.batch(sql).await.classify(self.role())
    }

    /// The rows of the last statement.
    pub async fn rows(&mut self, sql: impl AsRef<[u8]>) -> Result<Vec<Row>> {
        self.query(sql).await.classify(self.role())
    }

    /// The first column of the first row, if there is one and it is not null.
    pub async fn value(&mut self, sql: impl AsRef<[u8]>) -> Result<Option<String>> {
        Ok(self.rows(sql).await?.first().and_then(|row| row.get(0)).map(str::to_owned))
    }

    pub async fn holds(&mut self, condition: &str) -> Result<bool> {
        Ok(self.value(format!("SELECT {condition}")).await?.as_deref() == Some("1"))
    }

    /// Like [`Self::rows`], for a helper table that has no rows until it exists.
    pub async fn rows_if_present(&mut self, sql: impl AsRef<[u8]>) -> Result<Vec<Row>> {
        match self.query(sql).await {
            Err(error) if error.code() == Some(NO_SUCH_TABLE) => Ok(Vec::new()),
            rows => rows.classify(self.role()),
        }
    }
}

impl Deref for Session {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.as_ref().expect("present until dropped")
    }
}

impl DerefMut for Session {
    fn deref_mut(&mut self) -> &mut Connection {
        self.connection.as_mut().expect("present until dropped")
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let mut idle = self.pool.idle();
        let is_current = self.generation == Some(self.pool.generation.load(Ordering::Relaxed));
        if is_current
            && idle.len() < MAX_IDLE_CONNECTIONS
            && let Some(connection) = self.connection.take().filter(Connection::is_idle)
        {
            idle.push(Idle { connection, limits: self.limits, since: Instant::now() });
        }
    }
}

impl MySql {
    pub(crate) async fn session(&self) -> Result<Session> {
        self.readers.get().await
    }

    /// A session in no database, for when this one may not exist.
    pub(crate) async fn server_session(&self) -> Result<Session> {
        let config = self.config.with_database(None);
        Pool::new(config, self.role, self.helpers.clone(), Purpose::General).get().await
    }
}
