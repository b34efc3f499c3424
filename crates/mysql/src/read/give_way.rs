//! A long read holds a lock on its table, behind which `ALTER TABLE` would wait, and the whole
//! application behind that. So the read is ended instead, and done again later.

use std::time::Duration;

use tokio::task::JoinSet;

use crate::MySql;
use crate::processes::Process;
use crate::session::Session;

const INTERVAL: Duration = Duration::from_millis(500);

/// Watches over `reader` until it is dropped.
pub fn give_way(db: &MySql, reader: &Session, table: &str) -> JoinSet<()> {
    // The server does not say which table a statement waits for, so we go by its text. Our own
    // statements never wait for a whole second.
    let (database, table) = (db.name().to_owned(), table.to_owned());
    let is_held_up = move |it: &Process| {
        it.state == "Waiting for table metadata lock"
            && it.seconds > 1
            && it.statement.contains(&table)
            && (it.database == database || it.statement.contains(&database))
    };
    let (db, id) = (db.clone(), reader.id());
    let mut watch = JoinSet::new();
    watch.spawn(async move {
        loop {
            tokio::time::sleep(INTERVAL).await;
            // If the server cannot be reached, the read fails by itself.
            let Ok(mut session) = db.session().await else { continue };
            if session.processes().await.is_ok_and(|all| all.iter().any(&is_held_up)) {
                tracing::info!("a read on the {} gave way to a lock", db.role);
                let _ = session.run(format!("KILL {id}")).await;
                return;
            }
        }
    });
    watch
}
