//! Opens several connections that show one instant, with no global lock.
//!
//! They do if nothing commits while they open. That is tried first, since it holds up nobody. On a
//! busy server the fence holds writers for that moment; with no fence, one connection has to do.

use std::time::Duration;

use futures_util::future::try_join_all;
use segue_core::{Fence, Position, Result};

use crate::MySql;
use crate::capture::{log_status, logged_position};
use crate::fence::Hold;
use crate::polite::{LOCK_TIMEOUT, Patience};
use crate::session::Session;

pub const SAVEPOINT: &str = "segue_instant";
const CONNECTIONS: usize = 4;
const TRIES_WITHOUT_FENCE: usize = 20;
const TRIES_BEFORE_HOLDING: usize = 3;
const LONGEST_HOLD: Duration = Duration::from_secs(1);

pub async fn open(db: &MySql) -> Result<(Vec<Session>, Position)> {
    let mut observer = db.session().await?;
    let mut sessions = try_join_all((0..CONNECTIONS).map(|_| db.session())).await?;
    if Fence::read(db).await?.is_none() {
        for _ in 0..TRIES_WITHOUT_FENCE {
            if begin_undisturbed(&mut observer, &mut sessions).await? {
                return Ok((sessions, Position::default()));
            }
        }
        sessions.truncate(1);
        begin(&mut sessions).await?;
        return Ok((sessions, Position::default()));
    }
    let mut patience = Patience::new();
    loop {
        for _ in 0..TRIES_BEFORE_HOLDING {
            let position = logged_position(&mut observer).await?;
            if begin_undisturbed(&mut observer, &mut sessions).await?
                && shows_all_that_is_logged(&mut observer, &mut sessions[0]).await?
                && logged_position(&mut observer).await? == position
            {
                return Ok((sessions, position));
            }
        }
        match begin_holding_writers(db, &mut observer, &mut sessions).await {
            Ok(position) => return Ok((sessions, position)),
            Err(error) if error.is_transient() && observer.is_ready() && patience.rest().await => {}
            Err(error) => return Err(error.context("cannot take a snapshot between writes")),
        }
    }
}

async fn begin(sessions: &mut [Session]) -> Result<()> {
    let sql = format!(
        "ROLLBACK; SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
         START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY; SAVEPOINT {SAVEPOINT}"
    );
    try_join_all(sessions.iter_mut().map(|session| session.run(&sql))).await.map(drop)
}

/// Says whether the log proves that no transaction became visible meanwhile.
async fn begin_undisturbed(observer: &mut Session, sessions: &mut [Session]) -> Result<bool> {
    if !observer.is_mariadb() {
        let before = resting_log(observer).await?;
        begin(sessions).await?;
        return Ok(before.is_some() && resting_log(observer).await? == before);
    }
    begin(sessions).await?;
    let places = try_join_all(sessions.iter_mut().map(place_of_snapshot)).await?;
    Ok(observer.holds("@@log_bin").await? && places.iter().all(|place| *place == places[0]))
}

/// Where MySQL's log ends, if that can be seen and no commit is under way.
async fn resting_log(session: &mut Session) -> Result<Option<String>> {
    if session.holds("@@log_bin AND @@gtid_mode = 'ON'").await? {
        // A transaction owns its GTID from before it is visible until that is among the executed.
        let outcomes =
            session.run("SELECT @@global.gtid_owned; SELECT @@global.gtid_executed").await?;
        let [owned, executed] = [0, 1].map(|n| outcomes[n].rows[0].text(0));
        return Ok(owned.is_empty().then(|| executed.to_owned()));
    }
    let end = end_of_log(session).await;
    let ongoing =
        session.rows("SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'").await?;
    let is_resting = ongoing.first().is_some_and(|row| row.text(1) == "0");
    Ok(end.filter(|_| is_resting))
}

/// `None` if there is no log, or the account may not ask.
async fn end_of_log(session: &mut Session) -> Option<String> {
    let row = session.rows(log_status(session)).await.ok()?.pop()?;
    Some(format!("{} {}", row.text(0), row.text(1)))
}

async fn place_of_snapshot(session: &mut Session) -> Result<String> {
    let rows = session.rows("SHOW STATUS LIKE 'Binlog_snapshot_%'").await?;
    Ok(crate::sql::join(rows.iter().map(|row| row.text(1)), " "))
}

/// MariaDB counts a transaction from when it is logged, which is before it is visible.
async fn shows_all_that_is_logged(observer: &mut Session, session: &mut Session) -> Result<bool> {
    Ok(!observer.is_mariadb()
        || end_of_log(observer).await == Some(place_of_snapshot(session).await?))
}

async fn begin_holding_writers(
    db: &MySql,
    observer: &mut Session,
    sessions: &mut [Session],
) -> Result<Position> {
    let hold = Hold::take(db, db.session().await?, LOCK_TIMEOUT, LONGEST_HOLD, "").await?;
    let (position, ()) = tokio::try_join!(logged_position(observer), begin(sessions))?;
    hold.end("ROLLBACK").await?;
    Ok(position)
}
