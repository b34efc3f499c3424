//! Creating and dropping databases: the target, and scratch ones to rehearse in.

use std::collections::BTreeSet;

use segue_core::findings::blocker;
use segue_core::{Finding, Result};
use segue_mysqlclient::Error as ClientError;

use super::probe::{attempt, grant, grant_on};
use crate::MySql;
use crate::helpers::is_helper;
use crate::lexer::statements;
use crate::programs::encoded;
use crate::session::Session;
use crate::sql::{quote_ident, quote_literal, table_name};

const SCRATCH_PREFIX: &str = "_segue_check_";

const OBJECTS: &str = "
    SELECT IF(table_type IN ('VIEW', 'SEQUENCE'), table_type, 'TABLE'), table_name
    FROM information_schema.tables WHERE table_schema = DATABASE();
    SELECT routine_type, routine_name FROM information_schema.routines WHERE routine_schema = DATABASE();
    SELECT 'EVENT', event_name FROM information_schema.events WHERE event_schema = DATABASE()";

/// A label such as `VIEW sales` for each table, view, routine and event that is not Segue's.
pub async fn object_labels(db: &MySql) -> Result<BTreeSet<String>> {
    let outcomes = db.session().await?.run(OBJECTS).await?;
    let rows =
        outcomes.iter().flat_map(|outcome| &outcome.rows).filter(|row| !is_helper(row.text(1)));
    Ok(rows.map(|row| format!("{} {}", row.text(0), table_name(row.text(1)))).collect())
}

pub async fn collations(session: &mut Session) -> Result<BTreeSet<String>> {
    // MariaDB lists its newest ones only here, and with their character set only in this column.
    let sql = "SELECT * FROM information_schema.collation_character_set_applicability";
    let outcome = session.run(sql).await?.remove(0);
    let column = outcome.column("full_collation_name").unwrap_or(0);
    Ok(outcome.rows.iter().map(|row| row.text(column).to_owned()).collect())
}

fn create_statement(name: &str, collation: &str) -> String {
    format!("CREATE DATABASE {} COLLATE {}", quote_ident(name), quote_ident(collation))
}

async fn exists(session: &mut Session, name: &str) -> Result<bool> {
    let refusal = attempt(session, format!("SHOW CREATE DATABASE {}", quote_ident(name))).await?;
    Ok(refusal.is_none())
}

/// Does nothing if it exists.
pub async fn create_database(db: &MySql, collation: &str) -> Result<()> {
    let mut session = db.server_session().await?;
    if !exists(&mut session, db.name()).await? {
        session.run(create_statement(db.name(), collation)).await?;
    }
    Ok(())
}

/// Says whether it is gone.
pub async fn drop_database_if_empty(db: &MySql) -> Result<bool> {
    let outcomes = db.session().await?.run(OBJECTS).await?;
    if outcomes.iter().any(|outcome| !outcome.rows.is_empty()) {
        return Ok(false);
    }
    db.server_session().await?.run(format!("DROP DATABASE {}", quote_ident(db.name()))).await?;
    db.readers.clear();
    db.writers.clear();
    Ok(true)
}

/// An empty database beside the target. Definitions cannot be rolled back, so they are tried here.
pub struct Scratch {
    pub db: MySql,
    /// Holds a lock of the database's name, without which the next check drops it.
    keeper: Session,
}

impl Scratch {
    /// The inner error is why there can be none.
    pub async fn create(target: &MySql, collation: &str) -> Result<Result<Self, Finding>> {
        let mut keeper = target.server_session().await?;
        let abandoned = format!(
            "SELECT schema_name FROM information_schema.schemata
             WHERE IF(schema_name REGEXP '^{SCRATCH_PREFIX}[0-9a-f]{{16}}$', IS_FREE_LOCK(schema_name), 0)"
        );
        for row in keeper.rows(abandoned).await? {
            attempt(&mut keeper, format!("DROP DATABASE IF EXISTS {}", quote_ident(row.text(0))))
                .await?;
        }

        let mut name = format!("{SCRATCH_PREFIX}{:016x}", fastrand::u64(..));
        keeper.run(format!("DO GET_LOCK({}, 0)", quote_literal(&name))).await?;
        let mut refusal = attempt(&mut keeper, create_statement(&name, collation)).await?;
        let is_missing = !exists(&mut keeper, target.name()).await?;
        // An account may have rights on the target's name alone.
        if refusal.is_some() && is_missing {
            name = target.name().to_owned();
            refusal = attempt(&mut keeper, create_statement(&name, collation)).await?;
        }
        let Some(error) = refusal else {
            return Ok(Ok(Self { db: target.sibling(&name), keeper }));
        };
        let remedy = match is_missing {
            true => format!("{}\nor create it yourself", grant(target, "ALL").await?),
            false => grant_on(target, "ALL", r"`\_segue\_check\_%`.*").await?,
        };
        Ok(Err(blocker(
            "create-database",
            format!("cannot create a database on the target: {error}"),
            remedy,
        )))
    }

    /// Runs a step's SQL, and returns the server's refusal, if any.
    pub async fn attempt(&self, script: &str) -> Result<Option<ClientError>> {
        let (mut session, mut refusal) = (self.db.writers.get().await?, None);
        for statement in statements(script) {
            let statement = encoded(&mut session, statement).await?;
            refusal = attempt(&mut session, statement).await?;
            if refusal.is_some() {
                break;
            }
        }
        session.restore_settings().await?;
        Ok(refusal)
    }

    pub async fn remove(mut self) -> Result<()> {
        self.keeper.run(format!("DROP DATABASE {}", quote_ident(self.db.name()))).await.map(drop)
    }
}
