//! A position counts the transactions that a server has executed.

use std::time::Duration;

use segue_core::{Error, Position, Result};
use segue_wire::binlog::GtidSet;

use crate::session::Session;

/// Without a semi-synchronous replica, a logged commit is visible within microseconds.
const IMMEDIATE_ATTEMPTS: u64 = 2;

/// A transaction, with the file and offset by which MariaDB says what is visible.
#[derive(Debug, Clone, Copy, Default)]
pub struct Place {
    pub position: Position,
    pub file: u64,
    pub offset: u64,
}

pub fn file_number(name: &str) -> u64 {
    name.rsplit('.').next().and_then(|number| number.parse().ok()).unwrap_or(0)
}

/// The union of the sets that `sql` yields.
pub async fn gtids(session: &mut Session, sql: &str) -> Result<GtidSet> {
    let mut set = GtidSet::default();
    for row in session.run(sql).await?.iter().flat_map(|outcome| &outcome.rows) {
        let unreadable = |_| Error::failed(format!("cannot read the GTIDs {}", row.text(0)));
        set.add_text(row.text(0)).map_err(unreadable)?;
    }
    Ok(set)
}

pub async fn executed(session: &mut Session) -> Result<GtidSet> {
    let variable = if session.is_mariadb() { "gtid_binlog_pos" } else { "gtid_executed" };
    gtids(session, &format!("SELECT @@global.{variable}")).await
}

/// After every transaction that has committed and given up its table locks. On MariaDB it is also
/// after those that are logged and not yet visible.
pub async fn committed_position(session: &mut Session) -> Result<Position> {
    Ok(Position(executed(session).await?.count()))
}

/// After every transaction that is in the log. MySQL frees a transaction's row locks before it
/// counts it as executed, so one that a closing fence has waited for may only own its GTID yet.
pub async fn logged_position(session: &mut Session) -> Result<Position> {
    if session.is_mariadb() {
        return committed_position(session).await;
    }
    let sql = "SELECT @@global.gtid_owned; SELECT @@global.gtid_executed";
    Ok(Position(gtids(session, sql).await?.count()))
}

/// How far readers see the log.
#[derive(Default)]
pub struct Horizon(Place);

impl Horizon {
    pub async fn look(session: &mut Session) -> Result<Self> {
        let mut place = Place { position: committed_position(session).await?, ..Place::default() };
        if session.is_mariadb() {
            let rows = session.rows("SHOW STATUS LIKE 'binlog_snapshot_%'").await?;
            for row in rows {
                match row.text(0) {
                    "Binlog_snapshot_file" => place.file = file_number(row.text(1)),
                    "Binlog_snapshot_position" => place.offset = row.parse(1).unwrap_or(0),
                    _ => {}
                }
            }
        }
        Ok(Self(place))
    }

    pub fn position(&self) -> Position {
        self.0.position
    }

    /// A commit is logged before it is visible, by as long as a semi-synchronous replica takes.
    pub async fn wait_for(&mut self, session: &mut Session, place: Place) -> Result<()> {
        for attempts in 0.. {
            let is_visible = match session.is_mariadb() {
                true => (place.file, place.offset) <= (self.0.file, self.0.offset),
                false => place.position < self.0.position,
            };
            if is_visible {
                break;
            } else if attempts > IMMEDIATE_ATTEMPTS {
                tokio::time::sleep(Duration::from_millis((attempts / 10).min(100))).await;
            }
            *self = Self::look(session).await?;
        }
        Ok(())
    }
}

/// The statement that shows where the log ends, and which databases it leaves out.
pub fn log_status(session: &Session) -> &'static str {
    let is_renamed = !session.is_mariadb() && session.version() >= (8, 2, 0);
    if is_renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" }
}

/// MySQL counts a transaction as executed only once it is visible, so there is nothing to wait for.
pub async fn wait_until_visible(session: &mut Session) -> Result<()> {
    if !session.is_mariadb() {
        return Ok(());
    }
    let rows = session.rows(log_status(session)).await?;
    let Some(end) = rows.first() else { return Ok(()) };
    let (file, offset) = (file_number(end.text(0)), end.parse(1).unwrap_or(0));
    Horizon::default().wait_for(session, Place { file, offset, ..Place::default() }).await
}
