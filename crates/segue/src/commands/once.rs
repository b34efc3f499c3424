//! `check` and `copy`, which store nothing.

use std::sync::Arc;

use segue_core::{Error, Job, Result};
use segue_engine::feed::{Feed, Feeder};
use segue_engine::{Workflow, refusal};
use serde_json::json;

use crate::host::stop_signal;
use crate::output::{Exit, Output, plan, text};
use crate::stored::Spec;
use crate::work::Work;

pub async fn check(spec: Spec, for_copy: bool, output: &Output) -> Result<Exit> {
    let job = if for_copy { Job::Copy } else { Job::Move };
    let work = Work::new(&"check".parse()?, &spec, job)?;
    let mut plan = work.plan(job).await?;
    if let Work::Move(workflow) = &work
        && !plan.tables.is_empty()
    {
        plan.findings.extend(workflow.planner.scan().await?);
    }
    let report = plan::Report::new(work.addresses(), &spec.accepted, &plan);
    output.result(&report, || report.text());
    Ok(if report.ok { Exit::Done } else { Exit::Failed })
}

pub async fn copy(spec: Spec, output: &Output) -> Result<Exit> {
    // The same arguments give the same name, by which a rerun finds its partial copy.
    let [source, _] = Work::new(&"copy".parse()?, &spec, Job::Copy)?.addresses();
    let arguments = serde_json::to_vec(&(source, &spec.selection)).expect("plain data");
    let name = format!("copy_{:016x}", xxhash_rust::xxh3::xxh3_64(&arguments)).parse()?;
    match Work::new(&name, &spec, Job::Copy)? {
        Work::Move(workflow) => copy_database(&workflow, output).await,
        Work::Feed(feed) => copy_feed(feed, &spec, output).await,
    }
}

async fn copy_feed(feed: Arc<dyn Feed>, spec: &Spec, output: &Output) -> Result<Exit> {
    let feeder = Feeder::new(feed.clone(), true);
    let copy = async {
        if !feed.has_started().await.unwrap_or(false) {
            let findings = feed.check().await?.findings;
            plan::warn(&findings);
            refusal(&findings, &spec.accepted).map_or(Ok(()), Err)?;
        }
        feeder.run().await?;
        feeder.complete(false, async { Ok(()) }).await
    };
    tokio::select! {
        ended = copy => ended?,
        never = output.follow(feed.activity(), false) => match never {},
        () = stop_signal() => return Err(Error::failed("interrupted").hint("the same command goes on")),
    }
    let [from, to] = feed.addresses();
    output.result(&json!({"source": from, "target": to}), || format!("copied {from} to {to}"));
    Ok(Exit::Done)
}

async fn copy_database(workflow: &Workflow, output: &Output) -> Result<Exit> {
    let tables = tokio::select! {
        tables = segue_engine::copy(workflow, |plan| plan::warn(&plan.findings)) => tables?,
        never = output.follow(&workflow.activity, false) => match never {},
        () = stop_signal() => {
            return Err(Error::failed("interrupted").hint("the same command discards the partial copy and starts over"));
        }
    };
    let (rows, bytes) = (tables.iter().map(|t| t.rows).sum(), tables.iter().map(|t| t.bytes).sum());
    output.result(&json!({"rows": rows, "bytes": bytes, "tables": tables}), || {
        let (rows, tables) = (text::count(rows, "row"), text::count(tables.len() as u64, "table"));
        format!("copied {rows} ({}) in {tables}", text::bytes(bytes))
    });
    Ok(Exit::Done)
}
