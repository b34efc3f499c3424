use std::time::Duration;

use segue_core::{Error, Result};

use crate::MySql;
use crate::session::{LONG_SECONDS, Session};

/// The exclusive lock on the fence's row: earlier writers have finished, and new ones wait.
pub struct Hold {
    session: Session,
    /// As it was when the lock was granted.
    pub record: String,
}

impl Hold {
    /// Waits for at most `wait`, and then runs the statements `then`. The server ends the session
    /// if it is silent for longer than `hold`.
    ///
    /// The lock is the transaction's first, which makes it the lightest in any deadlock, and so
    /// the one that the server undoes.
    pub async fn take(
        db: &MySql,
        mut session: Session,
        wait: Duration,
        hold: Duration,
        then: &str,
    ) -> Result<Self> {
        let millis = wait.as_millis().max(1);
        let select = if session.is_mariadb() {
            format!("SET STATEMENT max_statement_time = {millis}e-3 FOR SELECT")
        } else {
            format!("SELECT /*+ MAX_EXECUTION_TIME({millis}) */")
        };
        let sql = format!(
            "BEGIN; SET wait_timeout = {}; {select} record FROM {} WHERE id = 1 FOR UPDATE; {then}",
            hold.as_millis().div_ceil(1000).clamp(1, LONG_SECONDS.into()),
            db.helpers.fence
        );
        let missing = || Error::failed(format!("{} on the {} is empty", db.helpers.fence, db.role));
        let locked = session.run(sql.trim_end_matches([';', ' '])).await;
        match locked.and_then(|mut outcomes| outcomes[2].rows.pop().ok_or_else(missing)) {
            Ok(row) => Ok(Self { session, record: row.text(0).to_owned() }),
            Err(error) => {
                let _ = Self { session, record: String::new() }.end("ROLLBACK").await;
                Err(error)
            }
        }
    }

    /// `how` is `COMMIT` or `ROLLBACK`.
    pub async fn end(mut self, how: &str) -> Result<()> {
        self.session.run(format!("SET wait_timeout = {LONG_SECONDS}; {how}")).await.map(drop)
    }
}
