//! Running a script on the target in transactions that are rolled back.

use std::collections::{BTreeMap, BTreeSet};

use segue_core::{Phase, Result};
use segue_pgclient::Error as ClientError;

use super::script::Task;
use crate::Postgres;
use crate::error::classify;
use crate::session::{LOCK_TIMEOUT, Session};
use crate::sql::join;

/// A transaction keeps a few locks for each object, and the server has room for some thousands.
const OBJECTS_PER_TRANSACTION: usize = 200;
pub const OUT_OF_LOCKS: &str = "53200";

/// Adds the reason for each task that fails to `failures`. Those that need one are not tried.
pub(super) async fn rehearse(
    target: &Postgres,
    tasks: &[Task],
    failures: &mut BTreeMap<usize, String>,
) -> Result<()> {
    let mut session = target.writers.get().await?;
    for slice in slices(tasks) {
        let begin = format!("BEGIN; SET LOCAL lock_timeout = {};", LOCK_TIMEOUT.as_millis());
        session.run(&format!("{begin} SAVEPOINT tried")).await?;
        let mut absent = BTreeSet::new();
        let mut pending = vec![&slice[..]];
        // Halving finds a few failures among many tasks in a few round trips.
        while let Some(places) = pending.pop() {
            let mut runnable = Vec::new();
            for &place in places {
                let lacks = tasks[place].needs.iter().any(|needed| absent.contains(needed));
                if lacks || failures.contains_key(&place) {
                    absent.insert(place);
                } else {
                    runnable.push(place);
                }
            }
            let sql = join(runnable.iter().map(|&place| &tasks[place].step.sql), "\n;");
            let Some(error) = try_out(&mut session, &sql).await? else { continue };
            if let [place] = runnable[..] {
                absent.insert(place);
                failures.extend(reason(&session, &error).map(|reason| (place, reason)));
            } else if places.len() > 1 {
                let (first, second) = places.split_at(places.len() / 2);
                pending.extend([second, first]);
            }
        }
        session.run("ROLLBACK").await?;
    }
    Ok(())
}

pub async fn try_out(session: &mut Session, sql: &str) -> Result<Option<ClientError>> {
    match session.batch(&format!("{sql}\n; RELEASE tried; SAVEPOINT tried")).await {
        Ok(_) => Ok(None),
        Err(error @ ClientError::Server(_)) => {
            session.run("ROLLBACK TO tried").await?;
            Ok(Some(error))
        }
        Err(error) => Err(classify(&error, session.role())),
    }
}

/// `None` if the error says nothing about the task.
fn reason(session: &Session, error: &ClientError) -> Option<String> {
    match error {
        ClientError::Server(server)
            if server.code != OUT_OF_LOCKS && !classify(error, session.role()).is_transient() =>
        {
            Some(server.message.clone())
        }
        _ => None,
    }
}

/// Lists of tasks, in order, that each hold all that their tasks need.
fn slices(tasks: &[Task]) -> Vec<Vec<usize>> {
    let mut by_root: BTreeMap<Option<usize>, Vec<usize>> = BTreeMap::new();
    for (place, task) in tasks.iter().enumerate() {
        by_root.entry(task.root).or_default().push(place);
    }
    let groups: Vec<_> = by_root.values().collect();
    let slice = |groups: &[&Vec<usize>]| {
        let of_roles = by_root.get(&None).into_iter().flatten();
        let mut pending: Vec<_> =
            groups.iter().copied().flatten().chain(of_roles).copied().collect();
        let (mut included, mut roots) = (BTreeSet::new(), BTreeSet::new());
        while let Some(place) = pending.pop() {
            if included.insert(place) {
                pending.extend(&tasks[place].needs);
            }
            // Tasks also count on what nothing records, such as a partition being attached.
            if roots.insert(tasks[place].root) {
                let parts = by_root[&tasks[place].root].iter();
                pending.extend(parts.filter(|&&part| tasks[part].step.phase == Phase::Tables));
            }
        }
        included.into_iter().collect()
    };
    groups.chunks(OBJECTS_PER_TRANSACTION).map(slice).collect()
}
