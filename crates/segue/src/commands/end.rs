//! `complete` and `abort`.

use std::io::IsTerminal;

use segue_core::{Accepted, Error, Job, Result};
use segue_engine::{Aborted, CompleteOptions, Workflow, refusal};
use serde_json::json;

use crate::host::{ended, one_way};
use crate::output::{Exit, Output};
use crate::request::{Request, send};
use crate::stored::{Ending, Stored};
use crate::work::Work;

pub async fn complete(
    stored: &Stored,
    options: CompleteOptions,
    accept: Vec<String>,
    yes: bool,
    output: &Output,
) -> Result<Exit> {
    let (name, spec) = (&stored.name, stored.spec().await?);
    let ending = stored.get::<Ending>().await?;
    let Work::Move(workflow) = Work::new(name, &spec, Job::Move)? else {
        return complete_feed(stored, options, output).await;
    };
    if ending.is_none() && !options.source_gone {
        workflow.may_complete(options, false).await?;
        let accepted = Accepted(accept.into_iter().collect());
        refusal(&workflow.strays().await?, &accepted).map_or(Ok(()), Err)?;
    }
    let mut dropped = Vec::new();
    if options.drop_source && !matches!(ending, Some(Ending::Aborted | Ending::Aborting { .. })) {
        workflow.may_complete(options, ending.is_some()).await?;
        dropped = workflow.complete_drops().await?;
        confirm("source", &dropped, yes).await?;
    }
    let keeps_source = !options.drop_source && !options.source_gone;
    let is_repeated = matches!(ending, Some(Ending::Completed));
    let fate = match keeps_source {
        true => format!("; {}", fate_of_source(&workflow, is_repeated).await),
        false => String::new(),
    };
    if !is_repeated || !dropped.is_empty() || (!options.source_gone && workflow.owes_source().await)
    {
        send::<()>(stored, output, Request::Complete(options)).await?;
    }
    output.result(&json!({"workflow": name, "outcome": "completed", "dropped": dropped}), || {
        format!("workflow {name} is completed{fate}")
    });
    Ok(Exit::Done)
}

/// What completing makes of a source that is kept.
async fn fate_of_source(workflow: &Workflow, is_repeated: bool) -> String {
    if is_repeated {
        return "the source is kept".to_owned();
    }
    if workflow.source.is_read_only().await.unwrap_or(false) {
        return "the source is as it was, and still takes writes".to_owned();
    }
    let is_whole = workflow.selection.is_everything();
    let renames =
        async || workflow.planner.retire_source_steps().await.is_ok_and(|it| !it.is_empty());
    let kept = match is_whole {
        true => "the source is kept, closed to writes",
        false if renames().await => "the source's tables are kept, renamed and closed to writes",
        false => "the source's tables are kept, closed to writes",
    };
    let Some(fence) = workflow.source.fence() else { return kept.to_owned() };
    match fence.leak().await {
        Ok(Some(leak)) => format!("{kept}, but {leak}"),
        _ => kept.to_owned(),
    }
}

async fn complete_feed(stored: &Stored, options: CompleteOptions, output: &Output) -> Result<Exit> {
    let name = &stored.name;
    if options.drop_source {
        return Err(one_way(stored, "drop its source"));
    }
    let ending = stored.get::<Ending>().await?;
    if ending.is_none() && !options.source_gone {
        let remedy =
            format!("to end it without what is still to come: segue abort {name} --keep-data");
        send::<()>(stored, output, Request::Wait).await.map_err(|error| error.or_hint(remedy))?;
    }
    if !matches!(ending, Some(Ending::Completed)) {
        send::<()>(stored, output, Request::Complete(options)).await?;
    }
    let result = json!({"workflow": name, "outcome": "completed", "dropped": []});
    output.result(&result, || format!("workflow {name} is completed"));
    Ok(Exit::Done)
}

pub async fn abort(stored: &Stored, keep_data: bool, yes: bool, output: &Output) -> Result<Exit> {
    let name = &stored.name;
    let work = Work::new(name, &stored.spec().await?, Job::Move)?;
    if let Some(ending @ (Ending::Completed | Ending::Completing(_))) = stored.get().await? {
        return Err(ended(stored, ending));
    }
    if let Work::Move(workflow) = &work {
        workflow.may_abort(keep_data).await?;
    }
    let listed = match &work {
        _ if keep_data => Ok(Vec::new()),
        Work::Move(workflow) => workflow.abort_drops().await,
        Work::Feed(feed) => feed.created().await,
    };
    let dropped = listed
        .unwrap_or_else(|_| vec!["all that Segue created there, if it can be reached".into()]);
    // Our own connections would keep the target database from being dropped.
    drop(work);
    confirm("target", &dropped, yes).await?;
    let aborted: Aborted = send(stored, output, Request::Abort { keep_data }).await?;
    for kept in &aborted.kept {
        tracing::warn!("kept {kept}");
    }
    if let Some(error) = &aborted.target_error {
        tracing::warn!(
            "the source is free, but the target was not cleaned up: {error}\n  hint: if it comes back, abort again"
        );
    }
    let target_cleaned = aborted.target_error.is_none();
    let result = json!({"workflow": name, "outcome": "aborted", "target_cleaned": target_cleaned, "kept": aborted.kept});
    output.result(&result, || format!("workflow {name} was aborted"));
    Ok(Exit::Done)
}

async fn confirm(side: &str, objects: &[String], yes: bool) -> Result<()> {
    if objects.is_empty() {
        return Ok(());
    }
    tracing::info!("this drops from the {side}:\n  {}", objects.join("\n  "));
    if yes {
        return Ok(());
    }
    let mut answer = String::new();
    if std::io::stdin().is_terminal() {
        eprint!("drop them? [y/N] ");
        let _ = tokio::task::block_in_place(|| std::io::stdin().read_line(&mut answer));
    }
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::failed("nothing was dropped without a confirmation").hint("add --yes")),
    }
}
