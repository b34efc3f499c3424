//! Connections. SQLite blocks, so all work on one is a closure that runs on another thread.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;
use rusqlite::{Connection, InterruptHandle, OpenFlags};
use segue_core::{Epoch, Error, Result, Role};
use tokio::sync::OwnedMutexGuard;

use crate::error::{Fault, Outcome, is_busy};
use crate::{Sqlite, cell};

/// For a lock that another process holds. Waiting for the write lock keeps nobody else waiting.
pub const LOCK_PATIENCE: Duration = Duration::from_secs(5);
/// SQLite has no queue for the write lock, so only frequent tries find the gaps between writers.
const LOCK_RETRY: Duration = Duration::from_micros(300);
const MOST_IDLE_CONNECTIONS: usize = 6;
const CACHED_STATEMENTS: usize = 256;
/// There is one writer, but a reader for each job.
const WRITER_CACHE: &str = "PRAGMA cache_size = -16000";
const READER_CACHE: &str = "PRAGMA cache_size = -2000";
/// The SQL function for [`cell::are_identical`].
pub const IDENTICAL: &str = "segue_identical";

pub struct Pool {
    pub path: PathBuf,
    role: Role,
    /// Each with the inode that it has open, since the file may be replaced.
    idle: Mutex<Vec<(u64, Connection)>>,
    /// This process's writers take turns here, in order and for as long as it takes.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Pool {
    pub fn new(path: PathBuf, role: Role) -> Arc<Self> {
        Arc::new(Self { path, role, idle: Mutex::default(), turn: Arc::default() })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(u64, Connection)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn close_idle(&self) {
        self.idle().clear();
    }

    pub fn lend(self: &Arc<Self>) -> Result<Lent> {
        let (role, path) = (self.role, self.path.display());
        let unopened = |cause| Error::failed(format!("{role}: cannot open {path}: {cause}"));
        let inode = self.path.metadata().map_err(|error| unopened(error.to_string()))?.ino();
        let idle = self.idle().pop().filter(|(open, _)| *open == inode);
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = match idle {
            Some((_, connection)) => connection,
            None => configure(Connection::open_with_flags(&self.path, flags))
                .map_err(|fault| fault.classify(role))?,
        };
        Ok(Lent { connection: Some(connection), inode, pool: self.clone(), turn: None })
    }
}

/// Without triggers and foreign keys, a connection passes the fence, logs nothing, and repeats no
/// effect that the other side has streamed.
pub fn configure(opened: rusqlite::Result<Connection>) -> Outcome<Connection> {
    let connection = opened?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, false)?;
    connection.busy_timeout(LOCK_PATIENCE)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    connection.create_scalar_function(IDENTICAL, 2, FunctionFlags::default(), |call| {
        Ok(cell::are_identical(call.get_raw(0), call.get_raw(1)))
    })?;
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA analysis_limit = 1000;
         PRAGMA journal_size_limit = 67108864",
    )?;
    Ok(connection)
}

/// A connection that undoes its open transaction and returns to the pool when it is dropped.
pub struct Lent {
    connection: Option<Connection>,
    inode: u64,
    pool: Arc<Pool>,
    turn: Option<OwnedMutexGuard<()>>,
}

impl std::ops::Deref for Lent {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.as_ref().expect("taken only when dropped")
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        let is_clean = connection.is_autocommit() || connection.execute_batch("ROLLBACK").is_ok();
        if is_clean && (self.turn.is_none() || connection.execute_batch(READER_CACHE).is_ok()) {
            let mut idle = self.pool.idle();
            if idle.len() < MOST_IDLE_CONNECTIONS {
                idle.push((self.inode, connection));
            }
        }
    }
}

pub struct Session {
    /// Away while work runs, and for good if that is cancelled.
    lent: Option<Lent>,
    role: Role,
}

struct InterruptOnDrop(Option<InterruptHandle>);

impl Drop for InterruptOnDrop {
    fn drop(&mut self) {
        self.0.iter().for_each(InterruptHandle::interrupt);
    }
}

impl Session {
    /// Cancelling stops the running statement, and undoes the transaction.
    pub async fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let role = self.role;
        let cancelled = || Error::transient(format!("{role}: the transaction was cancelled"));
        let lent = self.lent.take().ok_or_else(cancelled)?;
        let handle = lent.get_interrupt_handle();
        let mut task = tokio::task::spawn_blocking(move || (work(&lent), lent));
        // Dropped before the task is, so it cannot hit the connection's next user.
        let mut interrupt = InterruptOnDrop(Some(handle));
        let (outcome, lent) = match (&mut task).await {
            Ok(finished) => finished,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            Err(_) => return Err(cancelled()),
        };
        (interrupt.0, self.lent) = (None, Some(lent));
        outcome.map_err(|fault| fault.classify(role))
    }

    /// Undoes the transaction. All further work fails.
    pub fn abandon(&mut self) {
        self.lent = None;
    }

    pub async fn commit(mut self) -> Result<()> {
        self.run(|connection| Ok(connection.execute_batch("COMMIT")?)).await
    }
}

impl Sqlite {
    pub(crate) fn session(&self) -> Result<Session> {
        Ok(Session { lent: Some(self.pool.lend()?), role: self.role })
    }

    /// Runs `work` in one snapshot, and undoes whatever it writes.
    pub(crate) async fn query<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, &Self) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let database = self.clone();
        let in_snapshot = move |connection: &Connection| {
            connection.execute_batch("BEGIN")?;
            work(connection, &database)
        };
        self.session()?.run(in_snapshot).await
    }

    /// Runs `work` under the write lock, and commits. With an `epoch`, fails unless it is in force.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        epoch: Option<Epoch>,
        work: impl FnOnce(&Connection, &Self) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let (mut session, database) = (self.begin(epoch, LOCK_PATIENCE).await?, self.clone());
        let result = session.run(move |connection| work(connection, &database)).await?;
        session.commit().await.map(|()| result)
    }

    /// Takes the write lock. `patience` bounds the wait for other processes.
    pub(crate) async fn begin(&self, epoch: Option<Epoch>, patience: Duration) -> Result<Session> {
        let turn = self.pool.turn.clone().lock_owned().await;
        let mut lent = self.pool.lend()?;
        lent.turn = Some(turn);
        let (mut session, helpers) =
            (Session { lent: Some(lent), role: self.role }, self.helpers.clone());
        let lock = move |connection: &Connection| {
            persistently(connection, patience, "BEGIN IMMEDIATE")?;
            connection.execute_batch(WRITER_CACHE)?;
            epoch.map_or(Ok(()), |epoch| helpers.guard(connection, epoch))
        };
        session.run(lock).await.map(|()| session)
    }
}

/// Runs `sql` as soon as the lock that it needs is free.
pub fn persistently(connection: &Connection, patience: Duration, sql: &str) -> Outcome<()> {
    let began = Instant::now();
    connection.busy_timeout(Duration::ZERO)?;
    let result = loop {
        match connection.execute_batch(sql) {
            Err(error) if is_busy(&error) && began.elapsed() < patience => {
                std::thread::sleep(LOCK_RETRY);
            }
            result => break result,
        }
    };
    connection.busy_timeout(LOCK_PATIENCE)?;
    result.map_err(Fault::from)
}
