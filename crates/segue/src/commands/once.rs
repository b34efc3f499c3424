//! `check` and `copy`, which store nothing.

use segue_core::{Error, Job, Result};
use serde_json::json;

use crate::connect;
use crate::host::stop_signal;
use crate::output::{Exit, Output, plan, text};
use crate::stored::Spec;

pub async fn check(spec: Spec, for_copy: bool, output: &Output) -> Result<Exit> {
    let workflow = connect::workflow(&"check".parse()?, &spec)?;
    let job = if for_copy { Job::Copy } else { Job::Move };
    let mut plan = workflow.planner.plan(job, &spec.accepted).await?;
    if !plan.tables.is_empty() {
        plan.findings.extend(workflow.planner.scan().await?);
    }
    let report = plan::Report::new(&workflow, &plan);
    output.result(&report, || report.text());
    Ok(if report.ok { Exit::Done } else { Exit::Failed })
}

pub async fn copy(spec: Spec, output: &Output) -> Result<Exit> {
    // The same arguments give the same name, by which a rerun finds its partial copy.
    let source = connect::workflow(&"copy".parse()?, &spec)?.source.address();
    let arguments = serde_json::to_vec(&(source, &spec.selection)).expect("plain data");
    let name = format!("copy_{:016x}", xxhash_rust::xxh3::xxh3_64(&arguments)).parse()?;
    let workflow = connect::workflow(&name, &spec)?;
    let tables = tokio::select! {
        tables = segue_engine::copy(&workflow, |plan| plan::warn(&plan.findings)) => tables?,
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
