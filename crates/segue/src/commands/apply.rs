//! `--role apply`: take a share of the topic, and no lease.

use std::sync::Arc;
use std::time::{Duration, Instant};

use segue_core::{Error, Result, WorkflowName};
use segue_engine::via::{self, Outcome};
use serde_json::json;

use crate::connect;
use crate::host::stop_signal;
use crate::output::{Exit, Output};
use crate::stored::{Ending, Spec, Stored};

const ENDING_INTERVAL: Duration = Duration::from_millis(500);
const START_INTERVAL: Duration = Duration::from_millis(50);
/// How much later than an applier its `move` may be started.
const START_GRACE: Duration = Duration::from_secs(5);

/// Also ends when the control store says so, since an abort may not have reached the target.
pub async fn resume(stored: &Stored, output: &Output) -> Result<Exit> {
    let has_ended =
        async || matches!(stored.get().await, Ok(Some(Ending::Completed | Ending::Aborted)));
    tokio::select! {
        started = await_start(stored) => started?,
        () = stop_signal() => return Ok(report(&stored.name, Outcome::Stopped, output)),
    }
    let spec = stored.spec().await?;
    let ended = async {
        while !has_ended().await {
            tokio::time::sleep(ENDING_INTERVAL).await;
        }
    };
    tokio::select! {
        result = apply(&stored.name, &spec, output) => result,
        () = ended => Ok(report(&stored.name, Outcome::Ended, output)),
    }
}

/// `move` holds the lease while it checks, and stores the workflow only then.
async fn await_start(stored: &Stored) -> Result<()> {
    let began = Instant::now();
    while !stored.exists().await?
        && (began.elapsed() < START_GRACE || stored.holder().await?.is_some())
    {
        tokio::time::sleep(START_INTERVAL).await;
    }
    Ok(())
}

pub async fn apply(name: &WorkflowName, spec: &Spec, output: &Output) -> Result<Exit> {
    if spec.via.is_none() {
        return Err(Error::usage(format!("workflow {name} has no topic to apply"))
            .hint("--role apply is for a workflow that was started with --via"));
    }
    let workflow = Arc::new(connect::workflow(name, spec)?);
    tokio::select! {
        outcome = via::attend(workflow.clone(), stop_signal()) => Ok(report(name, outcome?, output)),
        never = output.follow(&workflow.activity, true) => match never {},
    }
}

fn report(name: &WorkflowName, outcome: Outcome, output: &Output) -> Exit {
    let (outcome, text) = match outcome {
        Outcome::Ended => ("ended", format!("workflow {name} has ended")),
        Outcome::Stopped => ("stopped", "stopped; the other appliers take this share".to_owned()),
    };
    output.result(&json!({"workflow": name, "outcome": outcome}), || text);
    Exit::Done
}
