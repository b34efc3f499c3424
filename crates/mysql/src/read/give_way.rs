//! A long read holds a lock on its table, behind which `ALTER TABLE` would wait, and the whole
//! application behind that. So the read is ended instead, and done again later.

use std::time::Duration;

use tokio::task::JoinSet;

use crate::MySql;
use crate::session::Session;
use crate::sql::quote_literal;

const INTERVAL: Duration = Duration::from_millis(500);

/// Watches over `reader` until it is dropped.
pub fn give_way(db: &MySql, reader: &Session, table: &str) -> JoinSet<()> {
    // The server does not say which table a statement waits for, so we go by its text. Our own
    // statements never wait for a whole second.
    let is_in_the_way = format!(
        "EXISTS (SELECT 1 FROM information_schema.processlist
         WHERE state = 'Waiting for table metadata lock' AND time > 1
           AND (db = DATABASE() OR INSTR(info, DATABASE())) AND INSTR(info, {}))",
        quote_literal(table)
    );
    let (db, id) = (db.clone(), reader.id());
    let mut watch = JoinSet::new();
    watch.spawn(async move {
        loop {
            tokio::time::sleep(INTERVAL).await;
            // If the server cannot be reached, the read fails by itself.
            let Ok(mut session) = db.session().await else { continue };
            if session.holds(&is_in_the_way).await == Ok(true) {
                tracing::info!("a read on the {} gave way to a lock", db.role);
                let _ = session.run(format!("KILL {id}")).await;
                return;
            }
        }
    });
    watch
}
