//! Trying statements without keeping their effects or their locks.

use segue_core::{Error, Result};
use serde::Deserialize;

use super::plpgsql::block;
use crate::error::LOCK_NOT_AVAILABLE;
use crate::session::{LOCK_TIMEOUT, Session};
use crate::sql::{array, quote_literal};

const DEADLOCK: &str = "40P01";
const RAISED: &str = "P0001";

#[derive(Debug, Clone, Deserialize)]
pub struct Failure {
    /// Of the statement, in the list that was tried.
    pub place: usize,
    pub code: String,
    pub message: String,
}

impl Failure {
    /// The statement gave way to someone else, which says nothing about it.
    pub fn gave_way(&self) -> bool {
        [LOCK_NOT_AVAILABLE, DEADLOCK].contains(&self.code.as_str())
    }

    /// Whether the condition given to [`fail_if`] held.
    pub fn held(&self) -> bool {
        self.code == RAISED
    }
}

pub fn fail_if(condition: &str) -> String {
    block(&format!("BEGIN IF {condition} THEN RAISE 'the condition holds'; END IF; END"))
}

/// Tries each statement by itself, all in one round trip.
pub async fn attempt(session: &mut Session, statements: &[String]) -> Result<Vec<Failure>> {
    if statements.is_empty() {
        return Ok(Vec::new());
    }
    let attempts = block(&format!(
        "DECLARE statement text; place int := 0; failures json[] := '{{}}';
         BEGIN
           FOREACH statement IN ARRAY {}::text[] LOOP
             BEGIN
               EXECUTE statement;
               RAISE SQLSTATE 'SG000';
             EXCEPTION
               WHEN SQLSTATE 'SG000' THEN NULL;
               WHEN OTHERS THEN failures := failures
                 || json_build_object('place', place, 'code', SQLSTATE, 'message', SQLERRM);
             END;
             place := place + 1;
           END LOOP;
           PERFORM set_config('segue.failures', to_json(failures)::text, true);
         END",
        quote_literal(&array(statements))
    ));
    let sql = format!(
        "SET LOCAL lock_timeout = {}; {attempts} SELECT current_setting('segue.failures')",
        LOCK_TIMEOUT.as_millis()
    );
    let outcomes = session.run(&sql).await?;
    let report = outcomes.last().and_then(|outcome| outcome.rows.first()?.get(0));
    serde_json::from_str(report.unwrap_or_default())
        .map_err(|error| Error::failed(format!("{}: unreadable reply: {error}", session.role())))
}

/// The failures that mean something.
pub async fn refusals(session: &mut Session, statements: &[String]) -> Result<Vec<Failure>> {
    let mut failures = attempt(session, statements).await?;
    failures.retain(|failure| !failure.gave_way());
    Ok(failures)
}
