//! Pooled connections whose settings make values read and print alike on every server.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use segue_core::{Error, Result, Role, TableName, WorkflowName};
use segue_pgclient::{Config, Connection, Outcome, Param, Row};
use serde::de::DeserializeOwned;

use crate::Postgres;
use crate::error::{Classify, LOCK_NOT_AVAILABLE};
use crate::helpers::{Helpers, WRITER_SETTING};
use crate::sql::qualified;

/// A queued lock stalls everyone behind it, so we never queue for longer than this.
pub const LOCK_TIMEOUT: Duration = Duration::from_millis(100);
const LOCK_PATIENCE: Duration = Duration::from_secs(30);
const MAX_IDLE_CONNECTIONS: usize = 12;

const SETTINGS: &str = "
    SET search_path = ''; SET row_security = off; SET DateStyle = 'ISO, YMD';
    SET IntervalStyle = postgres; SET TimeZone = 'UTC'; SET extra_float_digits = 3;
    SET bytea_output = hex; SET lc_monetary = 'C'; SET xmloption = content; SET array_nulls = on;
    SET standard_conforming_strings = on; SET quote_all_identifiers = off;
    SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0;
    SET default_transaction_isolation = 'read committed'; SET check_function_bodies = off;
    SET client_min_messages = warning; SET jit = off;
    SELECT set_config('synchronous_commit', 'local', false)
    WHERE current_setting('synchronous_commit') = 'off';";

/// Where the account may not set the role, a check has already found that nothing depends on it,
/// and applying changes asserts it. Index builds get memory in proportion to the server's.
const WRITER_SETTINGS: &str = "
    DO $$ BEGIN PERFORM set_config('session_replication_role', 'replica', false);
    EXCEPTION WHEN insufficient_privilege THEN END $$;
    SELECT set_config('maintenance_work_mem', (greatest(
        pg_size_bytes(current_setting('maintenance_work_mem')),
        least(pg_size_bytes('1GB'), pg_size_bytes(current_setting('shared_buffers')) / 4)
    ) / 1024)::text, false);";

/// In a failover a server answers as a standby first, and what it refuses then it will allow soon.
pub const REQUIRE_PRIMARY: &str = "DO $$ BEGIN IF pg_catalog.pg_is_in_recovery() THEN
    RAISE 'the server is in recovery' USING ERRCODE = 'cannot_connect_now'; END IF; END $$;";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    General,
    /// Passes the fence and fires no trigger.
    Writing,
    Replication,
}

pub struct Pool {
    config: Config,
    role: Role,
    helpers: Arc<Helpers>,
    purpose: Purpose,
    idle: Mutex<Vec<Connection>>,
    needs_primary: AtomicBool,
}

impl Pool {
    pub fn new(config: Config, role: Role, helpers: Arc<Helpers>, purpose: Purpose) -> Arc<Self> {
        let (idle, needs_primary) = Default::default();
        Arc::new(Self { config, role, helpers, purpose, idle, needs_primary })
    }

    /// From now on, connecting to a standby fails with an error that passes.
    pub fn require_primary(&self) {
        self.needs_primary.store(true, Ordering::Relaxed);
    }

    /// Returns the driver's error, for callers that tell causes apart.
    pub async fn try_get(self: &Arc<Self>) -> segue_pgclient::Result<Session> {
        let reused = std::iter::from_fn(|| self.idle().pop()).find(Connection::is_idle);
        let connection = match reused {
            Some(connection) => connection,
            None => self.connect(self.purpose).await?,
        };
        Ok(Session { connection: Some(connection), pool: self.clone() })
    }

    pub async fn get(self: &Arc<Self>) -> Result<Session> {
        self.try_get().await.classify(self.role)
    }

    /// Prefers a connection that has `sql` prepared: planning a catalog query outlasts running it.
    pub async fn get_for(self: &Arc<Self>, sql: &str) -> Result<Session> {
        self.idle().sort_by_key(|connection| connection.has_prepared(sql));
        self.get().await
    }

    /// Closes the idle connections, as dropping their database requires.
    pub fn clear(&self) {
        self.idle().clear();
    }

    /// A connection that does not come back to the pool.
    pub async fn connect(&self, purpose: Purpose) -> segue_pgclient::Result<Connection> {
        let mut startup = vec![("application_name", self.helpers.application_name.as_str())];
        if purpose == Purpose::Replication {
            startup.push(("replication", "database"));
        }
        let mut connection = Connection::connect(&self.config, &startup).await?;
        // Such a database holds bytes of no known encoding, which must pass unchecked.
        let unencoded = connection.parameter("server_encoding") == Some("SQL_ASCII");
        let encoding = if unencoded { "SQL_ASCII" } else { "UTF8" };
        let mut settings = format!("{SETTINGS} SET client_encoding = '{encoding}';");
        if connection.server_version() >= 14 {
            // Not every platform can check connections, and nothing depends on it.
            settings.push_str(
                "SET idle_session_timeout = 0;
                 DO $$ BEGIN PERFORM set_config('client_connection_check_interval', '2s', false);
                 EXCEPTION WHEN invalid_parameter_value THEN END $$;",
            );
        }
        if connection.server_version() >= 17 {
            settings.push_str("SET transaction_timeout = 0;");
        }
        if self.role == Role::Target {
            // The source's database settings arrive too, and may include this one.
            settings.push_str("SET default_transaction_read_only = off;");
        }
        if purpose == Purpose::Writing {
            settings.push_str(WRITER_SETTINGS);
            settings.push_str(&format!("SET {WRITER_SETTING} = '{}';", self.helpers.identifier));
        }
        if self.needs_primary.load(Ordering::Relaxed) {
            settings.push_str(REQUIRE_PRIMARY);
        }
        connection.batch(&settings).await?;
        Ok(connection)
    }

    fn idle(&self) -> std::sync::MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A borrowed connection. One that is dropped inside a transaction is closed, which undoes it.
pub struct Session {
    connection: Option<Connection>,
    pool: Arc<Pool>,
}

impl Session {
    pub fn role(&self) -> Role {
        self.pool.role
    }

    pub fn workflow(&self) -> &WorkflowName {
        &self.pool.helpers.workflow
    }

    /// Runs statements separated by semicolons; in one transaction, unless they say otherwise.
    pub async fn run(&mut self, sql: &str) -> Result<Vec<Outcome>> {
        self.batch(sql).await.classify(self.role())
    }

    pub async fn rows(&mut self, sql: &str, params: &[&str]) -> Result<Vec<Row>> {
        self.query(sql, params).await.classify(self.role())
    }

    /// The first column of the first row, if there is one and it is not null.
    pub async fn value(&mut self, sql: &str, params: &[&str]) -> Result<Option<String>> {
        Ok(self.rows(sql, params).await?.first().and_then(|row| row.get(0)).map(str::to_owned))
    }

    pub async fn holds(&mut self, condition: &str, params: &[&str]) -> Result<bool> {
        Ok(self.value(&format!("SELECT {condition}"), params).await?.as_deref() == Some("t"))
    }

    /// Reads each row into a struct whose fields are named like the columns.
    pub async fn records<T: DeserializeOwned>(
        &mut self,
        sql: &str,
        params: &[&str],
    ) -> Result<Vec<T>> {
        let params: Vec<_> = params.iter().map(|param| Param::Text(param)).collect();
        self.queue(&as_records(sql), &params);
        let rows = self.sync().await.classify(self.role())?.remove(0).rows;
        let record = |row: &Row| {
            serde_json::from_slice(row.bytes(0).unwrap_or_default()).map_err(|error| {
                Error::failed(format!("{}: cannot read the catalog: {error}", self.role()))
            })
        };
        rows.iter().map(record).collect()
    }

    /// Like [`Self::run_politely`], for a change to one table. Its lock is not held while a
    /// synchronous standby answers.
    pub async fn alter_politely(&mut self, table: &TableName, sql: &str) -> Result<()> {
        // Autovacuum yields only to a lock that has waited a second. This one blocks no row write.
        let sql = format!(
            "SET LOCAL synchronous_commit = local; SET LOCAL lock_timeout = '5s';
             LOCK TABLE ONLY {} IN SHARE UPDATE EXCLUSIVE MODE;
             SET LOCAL lock_timeout = {}; {sql}",
            qualified(table),
            LOCK_TIMEOUT.as_millis()
        );
        self.run_politely(&sql)
            .await
            .map_err(|error| error.context(format!("cannot alter {table}")))
    }

    /// Runs `sql` as one transaction that gives way to the application whenever a lock is taken.
    pub async fn run_politely(&mut self, sql: &str) -> Result<()> {
        let sql = format!("SET LOCAL lock_timeout = {}; {sql}", LOCK_TIMEOUT.as_millis());
        let deadline = Instant::now() + LOCK_PATIENCE;
        let mut rest = LOCK_TIMEOUT;
        loop {
            match self.batch(&sql).await {
                Err(error)
                    if error.code() == Some(LOCK_NOT_AVAILABLE) && Instant::now() < deadline => {}
                result => return result.map(drop).classify(self.role()),
            }
            tokio::time::sleep(rest.mul_f32(0.5 + fastrand::f32())).await;
            rest = (rest * 2).min(Duration::from_secs(1));
        }
    }
}

pub fn as_records(sql: &str) -> String {
    format!("SELECT to_json(q) FROM ({sql}) q")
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
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.extend(self.connection.take().filter(Connection::is_idle));
        }
    }
}

impl Postgres {
    pub(crate) async fn session(&self) -> Result<Session> {
        self.readers.get().await
    }
}
