//! Running steps on the target in a transaction that is rolled back.

use segue_core::{Catalog, Finding, Rehearsal, Result, Severity, Step};

use super::read;
use crate::Postgres;
use crate::planner::one_side::stand_in;
use crate::planner::rehearsal::{OUT_OF_LOCKS, try_out};
use crate::session::LOCK_TIMEOUT;
use crate::sql::join;

pub async fn run(db: &Postgres, steps: &[Step]) -> Result<Result<Rehearsal, Finding>> {
    if db.exists().await? {
        return within(db, steps).await;
    }
    let scratch = match stand_in(db).await? {
        Ok(scratch) => scratch,
        Err(finding) => return Ok(Err(finding)),
    };
    let rehearsal = within(&scratch.db, steps).await;
    scratch.remove().await?;
    rehearsal
}

async fn within(db: &Postgres, steps: &[Step]) -> Result<Result<Rehearsal, Finding>> {
    let mut session = db.writers.get().await?;
    let timeout = LOCK_TIMEOUT.as_millis();
    session.run(&format!("BEGIN; SET LOCAL lock_timeout = {timeout}; SAVEPOINT tried")).await?;
    let mut rehearsal = Rehearsal::default();
    let mut pending = Vec::from_iter(Some(0..steps.len()));
    // Halving finds a few failures among many steps in a few round trips.
    while let Some(places) = pending.pop() {
        let sql = join(steps[places.clone()].iter().map(|step| &step.sql), "\n;");
        let Some(error) = try_out(&mut session, &sql).await? else { continue };
        if error.code() == Some(OUT_OF_LOCKS) {
            return Ok(Err(Finding::new(
                Severity::Warning,
                "rehearsal",
                "the definitions were not tried on the target, which has too few locks for them",
                "to have them tried, raise max_locks_per_transaction there",
            )));
        } else if places.len() > 1 {
            let middle = places.start + places.len() / 2;
            pending.extend([middle..places.end, places.start..middle]);
        } else {
            let error = crate::error::classify(&error, db.role);
            if error.is_transient() {
                return Err(error);
            }
            let reason = error.message.trim_start_matches(&format!("{}: ", db.role));
            rehearsal.failures.insert(places.start, reason.to_owned());
        }
    }
    let design = read::tables(db, &mut session).await?;
    session.run("ROLLBACK").await?;
    Ok(Ok(Rehearsal { designs: design.tables, ..rehearsal }))
}
