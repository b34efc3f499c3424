//! A long read holds a lock on its table, behind which `TRUNCATE` or `ALTER TABLE` would wait, and
//! the whole application behind that. So the read is ended instead, and done again later.

use std::time::Duration;

use tokio::task::JoinSet;

use crate::Postgres;
use crate::session::Session;

const INTERVAL: Duration = Duration::from_millis(500);
const END_IF_IN_THE_WAY: &str = "
    SELECT pg_terminate_backend($1::int) FROM pg_locks
    WHERE locktype = 'relation' AND NOT granted AND $1::int = ANY (pg_blocking_pids(pid)) LIMIT 1";

/// Watches over `reader` until it is dropped.
pub fn give_way(database: &Postgres, reader: &Session) -> JoinSet<()> {
    let (database, pid) = (database.clone(), reader.backend_pid().to_string());
    let mut watch = JoinSet::new();
    watch.spawn(async move {
        loop {
            tokio::time::sleep(INTERVAL).await;
            // If the server cannot be reached, the read fails by itself.
            let Ok(mut session) = database.session().await else { continue };
            if session.rows(END_IF_IN_THE_WAY, &[&pid]).await.is_ok_and(|rows| !rows.is_empty()) {
                return tracing::info!("a read on the {} gave way to a lock", database.role);
            }
        }
    });
    watch
}
