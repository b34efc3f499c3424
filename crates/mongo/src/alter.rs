//! Changing the options of collections that are in use.

use std::time::{Duration, Instant};

use bson::Document;
use futures_util::{StreamExt, stream};

use crate::Mongo;
use crate::catalog::COMMANDS_AT_ONCE;
use crate::error::{Outcome, code, tolerate};

/// `collMod` waits for open transactions, and all other writers wait behind it.
pub const LOCK_WAIT: Duration = Duration::from_millis(100);
const REST: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(10);

impl Mongo {
    /// Runs `collMod` commands, each for at most `wait`. None is still running when this returns.
    pub(crate) async fn alter(&self, commands: Vec<Document>, wait: Duration) -> Outcome<()> {
        let run = |mut command: Document| async move {
            command.insert("maxTimeMS", wait.as_millis().max(1) as i64);
            // The time limit is for the lock, and would otherwise include replication.
            command.insert("writeConcern", bson::doc! { "w": 1 });
            let name = command.get_str("collMod")?.to_owned();
            let outcome = tolerate(self.run(command).await, code::NAMESPACE_NOT_FOUND);
            outcome.map(drop).map_err(|mut fault| {
                fault.error = fault.error.context(format!("cannot change the options of {name}"));
                fault
            })
        };
        let outcomes = stream::iter(commands).map(run).buffer_unordered(COMMANDS_AT_ONCE);
        outcomes.collect::<Vec<Outcome<()>>>().await.into_iter().collect()
    }
}

/// Repeats `work` for a while if it fails transiently, and lets the application run in between.
pub async fn patiently<F: Future<Output = Outcome<()>>>(work: impl Fn() -> F) -> Outcome<()> {
    let began = Instant::now();
    loop {
        match work().await {
            Err(fault) if fault.error.is_transient() && began.elapsed() < PATIENCE => {}
            outcome => return outcome,
        }
        tokio::time::sleep(REST).await;
    }
}
