//! `move` and `run`: hold the workflow until it ends.

use std::time::Duration;

use segue_control::Lease;
use segue_core::{Error, Job, Plan, Result, Selection};
use segue_engine::{CompleteOptions, Progress, refusal};
use serde_json::json;

use crate::args::HookArgs;
use crate::host::{Host, RAN_TO_ITS_END, stop_signal};
use crate::output::{Exit, Output, plan};
use crate::request::Request;
use crate::stored::{Ending, Spec, Stored};
use crate::traffic::Unsettled;
use crate::traffic::hooks::{self, Hooks};
use crate::traffic::membership::Membership;
use crate::work::Work;

const STANDBY_INTERVAL: Duration = Duration::from_millis(100);

pub async fn start(
    stored: &Stored,
    mut spec: Spec,
    hooks: HookArgs,
    output: &Output,
) -> Result<Exit> {
    let work = Work::new(&stored.name, &spec, Job::Move)?;
    spec.client_replicas()?;
    let was_live = earlier_spec(stored, &work, &spec).await?.is_some();
    let prepare = async {
        let lease = take_lease(stored).await?;
        let earlier = earlier_spec(stored, &work, &spec).await?;
        if stored.get::<Ending>().await?.is_some() && (was_live || earlier.is_some()) {
            return Ok((lease, None));
        }
        spec.accepted.0.extend(earlier.iter().flat_map(|earlier| earlier.accepted.0.clone()));
        // A stored workflow is left to the worker, which waits for servers that are down.
        let plan = if earlier.is_none() { begin(stored, &work, &spec).await? } else { None };
        if let Work::Move(workflow) = &work
            && (earlier.is_none() || spec.replicas.iter().any(|replicas| !replicas.is_empty()))
        {
            Membership::join(stored, workflow, &spec).await?;
        } else if let Some(earlier) = earlier {
            spec.replicas = earlier.replicas;
        }
        stored.put(&spec).await?;
        hooks::store(stored, hooks).await?;
        Ok::<_, Error>((lease, plan))
    };
    let (lease, plan) = tokio::select! {
        prepared = prepare => prepared?,
        () = stop_signal() => return Ok(Exit::Done),
    };
    drop(work);
    hold(stored, Host::new(stored, &spec, plan, None)?, lease, output).await
}

/// The stored spec, unless its workflow was aborted. Fails if it is for other databases or shapes.
async fn earlier_spec(stored: &Stored, work: &Work, asked: &Spec) -> Result<Option<Spec>> {
    let aborted = matches!(stored.get().await?, Some(Ending::Aborted));
    let Some(spec) = stored.get::<Spec>().await?.filter(|_| !aborted) else { return Ok(None) };
    let addresses = Work::new(&stored.name, &spec, Job::Move)?.addresses();
    if addresses != work.addresses() || !spec.moves_the_same_as(asked) {
        let ([from, to], name) = (addresses, &stored.name);
        return Err(Error::failed(format!(
            "workflow {name} exists with other arguments: from {from} to {to}"
        ))
        .hint(format!("resume it with segue run {name}, or choose another name")));
    }
    Ok(Some(spec))
}

/// Checks a workflow that is new to this control store, and frees its name. Returns its plan,
/// unless the databases show that it has started elsewhere.
async fn begin(stored: &Stored, work: &Work, spec: &Spec) -> Result<Option<Plan>> {
    let progress = work.progress().await;
    let mut checked = None;
    if !matches!(progress, Ok(Progress::Started | Progress::Completed)) {
        tracing::info!("checking");
        let plan = work.plan(Job::Move).await?;
        plan::warn(&plan.findings);
        // The check says best why a server cannot be reached, but knows nothing of names in use.
        match (refusal(&plan.findings, &spec.accepted), &progress) {
            (_, Err(error)) if error.hint.is_some() => return Err(error.clone()),
            (Some(refusal), _) => return Err(refusal),
            (None, _) => checked = Some(plan),
        }
    }
    stored.delete::<Spec>().await?;
    stored.delete::<Hooks>().await?;
    stored.delete::<Unsettled>().await?;
    Membership::leave(stored).await?;
    stored.delete::<Ending>().await?;
    if progress? == Progress::Completed {
        stored
            .put(&Ending::Completing(CompleteOptions { drop_source: false, source_gone: false }))
            .await?;
    }
    Ok(checked)
}

pub async fn resume(
    stored: &Stored,
    recopy: &[String],
    accept: Vec<String>,
    output: &Output,
) -> Result<Exit> {
    let recopy = (!recopy.is_empty()).then(|| Selection::parse(recopy, &[])).transpose()?;
    stored.spec().await?;
    if let Some(holder) = stored.holder().await?.filter(|_| recopy.is_some()) {
        return Err(Error::failed(format!("process {} is running this workflow", holder.pid))
            .hint("stop it first; it is safe to stop at any time"));
    }
    let lease = tokio::select! {
        lease = take_lease(stored) => lease?,
        () = stop_signal() => return Ok(Exit::Done),
    };
    let mut spec = stored.spec().await?;
    spec.accepted.0.extend(accept);
    hold(stored, Host::new(stored, &spec, None, recopy)?, lease, output).await
}

async fn take_lease(stored: &Stored) -> Result<Lease> {
    let mut announced = None;
    loop {
        if let Some(lease) = stored.try_lease().await? {
            return Ok(lease);
        }
        let holder = stored.holder().await?.map(|holder| holder.pid);
        if let Some(pid) = holder.filter(|pid| announced.replace(*pid) != Some(*pid)) {
            tracing::info!("process {pid} is running this workflow; waiting as a standby");
        }
        tokio::time::sleep(STANDBY_INTERVAL).await;
    }
}

async fn hold(stored: &Stored, host: Host, lease: Lease, output: &Output) -> Result<Exit> {
    let mut is_done = false;
    match stored.get::<Ending>().await? {
        None => is_done = host.serve(lease, output, None).await? == RAN_TO_ITS_END,
        Some(Ending::Completing(options)) => {
            drop(host.serve(lease, output, Some(Request::Complete(options))).await?)
        }
        Some(Ending::Aborting { keep_data }) => {
            drop(host.serve(lease, output, Some(Request::Abort { keep_data })).await?)
        }
        Some(Ending::Completed | Ending::Aborted) => {}
    }
    let name = &stored.name;
    let (outcome, text) = match stored.get::<Ending>().await? {
        Some(Ending::Completed) => ("completed", format!("workflow {name} is completed")),
        Some(Ending::Aborted) => ("aborted", format!("workflow {name} was aborted")),
        None if is_done => {
            ("caught_up", format!("caught up; read what is new with: segue run {name}"))
        }
        _ if stored.spec().await?.cursor.is_some() => {
            ("stopped", format!("stopped; resume with: segue run {name}"))
        }
        _ => (
            "stopped",
            format!("stopped; the source keeps its log until you resume with: segue run {name}"),
        ),
    };
    output.result(&json!({"workflow": name, "outcome": outcome}), || text);
    Ok(Exit::Done)
}
