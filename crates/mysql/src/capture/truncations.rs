//! `TRUNCATE` and the removal of a partition fire no trigger, so they pass the fence. The closed
//! side's own log shows them.
//!
//! That log holds all that the applier writes, so it is read only if the server's count of such
//! statements has moved.

use async_trait::async_trait;
use segue_core::{Error, Result, TableName, Truncated, Truncations};
use segue_wire::binlog::{Event, EventParser, GtidSet, Name, Statement};
use serde::{Deserialize, Serialize};

use super::decode::damaged;
use super::dump::Dump;
use super::naming::Naming;
use super::position::executed;
use crate::MySql;
use crate::error::Classify;
use crate::lexer::split_after;
use crate::session::Session;

/// Bounds how much of the log a search has to read.
const RENEWAL_SECONDS: u64 = 30;
/// The server's start is worked out from two clocks that count whole seconds.
const START_TOLERANCE_SECONDS: u64 = 2;

#[derive(Serialize, Deserialize)]
struct Look {
    /// `None` if a statement that it counts may not have been logged yet.
    statements: Option<u64>,
    server_start: u64,
    uptime: u64,
    gtids: String,
}

#[async_trait]
impl Truncations for MySql {
    async fn since(&self, cursor: Option<&str>, tables: &[TableName]) -> Result<Truncated> {
        let mut session = self.session().await?;
        let mut now = look(&mut session).await?;
        let before = cursor.and_then(|cursor| serde_json::from_str::<Look>(cursor).ok());
        let is_same = |before: &Look| {
            before.statements == now.statements
                && before.server_start.abs_diff(now.server_start) <= START_TOLERANCE_SECONDS
        };
        let is_recent = |before: &Look| now.uptime < before.uptime + RENEWAL_SECONDS;
        if before.as_ref().is_some_and(|before| is_same(before) && is_recent(before)) {
            return Ok(Truncated::default());
        }
        let unsearched = before.filter(|before| !is_same(before));
        if may_be_truncating(&mut session).await? {
            now.statements = None;
        }
        let end = executed(&mut session).await?;
        now.gtids = end.to_string();
        let mut found = Truncated { tables: Vec::new(), cursor: serde_json::to_string(&now).ok() };
        if let Some(start) = unsearched.and_then(|before| before.gtids.parse().ok()) {
            match self.search(session, start, &end, tables).await {
                Ok(tables) => found.tables = tables,
                Err(error) if error.is_transient() => return Err(error),
                // A side from which there is no way back need not have a log that we can read.
                Err(error) => tracing::warn!("cannot look for truncated tables: {error}"),
            }
        }
        Ok(found)
    }
}

async fn look(session: &mut Session) -> Result<Look> {
    let sql = "SELECT UNIX_TIMESTAMP(); SHOW GLOBAL STATUS LIKE 'Uptime';
        SHOW GLOBAL STATUS LIKE 'Com_truncate'; SHOW GLOBAL STATUS LIKE 'Com_alter_table'";
    let outcomes = session.run(sql).await?;
    let number = |index: usize, column| -> Result<u64> {
        let row = outcomes[index].rows.first();
        let row = row.ok_or_else(|| Error::failed("the server does not show its status"))?;
        row.parse(column).classify(session.role())
    };
    let (clock, uptime) = (number(0, 0)?, number(1, 1)?);
    let (statements, server_start) =
        (Some(number(2, 1)? + number(3, 1)?), clock.saturating_sub(uptime));
    Ok(Look { statements, server_start, uptime, gtids: String::new() })
}

/// Only the start of each statement is shown, and a comment may fill that.
async fn may_be_truncating(session: &mut Session) -> Result<bool> {
    Ok(session.processes().await?.iter().any(|it| {
        let statement = it.statement.to_uppercase();
        it.state.ends_with("metadata lock")
            || ["TRUNCATE", "ALTER"].iter().any(|verb| statement.contains(verb))
    }))
}

/// The tables that a statement empties, or of which it empties, drops or swaps a partition.
fn truncated(sql: &[u8]) -> Vec<Name> {
    let has =
        |verb: &&str| split_after(&String::from_utf8_lossy(sql), &[verb, "PARTITION"]).is_some();
    match Statement::parse(sql) {
        Statement::Truncate(name) => vec![name],
        Statement::Redefine(names)
            if ["TRUNCATE", "DROP", "EXCHANGE", "CONVERT"].iter().any(has) =>
        {
            names
        }
        _ => Vec::new(),
    }
}

impl MySql {
    async fn search(
        &self,
        mut session: Session,
        mut passed: GtidSet,
        end: &GtidSet,
        tables: &[TableName],
    ) -> Result<Vec<TableName>> {
        let mut found: Vec<TableName> = Vec::new();
        if passed.includes(end) {
            return Ok(found);
        }
        let naming = Naming::of(self, &mut session).await?;
        let (mut dump, mut event) = Dump::start(session, &passed).await.classify(self.role)?;
        let mut parser = EventParser::default();
        loop {
            match parser.parse(&event).map_err(damaged)? {
                Event::Open(opening) => passed.add(&opening.gtid, 1),
                Event::Executed(executed) if !passed.includes(&executed) => {
                    return Err(Error::failed("the binary log has a gap"));
                }
                other => {
                    if let Event::Query { database, sql } = other {
                        for name in truncated(&sql) {
                            let is_it = |it: &&TableName| naming.names(&name, database, &it.name);
                            let table = tables.iter().find(is_it).filter(|it| !found.contains(*it));
                            found.extend(table.cloned());
                        }
                    }
                    // The statement is the first event after its GTID.
                    if passed.includes(end) {
                        return Ok(found);
                    }
                }
            }
            event = dump.next().await.classify(self.role)?;
        }
    }
}
