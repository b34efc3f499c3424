//! `wait`, `verify`, `switch` and `reverse`.

use std::time::Duration;

use segue_core::{Accepted, Direction, Error, Job, Result, TrafficType};
use segue_engine::{SwitchOptions, SwitchReport, TrafficChange, VerifyReport};
use serde_json::json;

use crate::args::SwitchArgs;
use crate::connect;
use crate::host::one_way;
use crate::output::{Exit, Output, plan, verification};
use crate::request::{Request, send};
use crate::stored::{Ending, Stored};
use crate::traffic::hooks;
use crate::work::Work;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub async fn wait(stored: &Stored, timeout: Duration, output: &Output) -> Result<Exit> {
    let caught_up = async {
        while !stored.exists().await? {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        match send::<()>(stored, output, Request::Wait).await {
            Err(_) if matches!(stored.get().await?, Some(Ending::Completed)) => Ok(()),
            result => result,
        }
    };
    let (name, limit) = (&stored.name, if timeout.is_zero() { Duration::MAX } else { timeout });
    let Ok(result) = tokio::time::timeout(limit, caught_up).await else {
        let state = if stored.exists().await? { "has not caught up" } else { "has not started" };
        let error = Error::failed(format!(
            "workflow {name} {state} after {}",
            humantime::format_duration(timeout)
        ));
        if let Some(absence) = absence_of_appliers(stored).await {
            return Err(absence.context(error));
        }
        return Err(error.hint(format!("see segue show {name}, or wait longer with --timeout")));
    };
    result?;
    output.result(&json!({"workflow": name, "caught_up": true}), || "caught up".to_owned());
    Ok(Exit::Done)
}

async fn absence_of_appliers(stored: &Stored) -> Option<Error> {
    let spec = stored.spec().await.ok().filter(|spec| spec.via.is_some())?;
    let workflow = connect::workflow(&stored.name, &spec).ok()?;
    workflow.via?.absence(&stored.name).await
}

pub async fn verify(stored: &Stored, repair: bool, output: &Output) -> Result<Exit> {
    stored.spec().await?;
    let report: VerifyReport = send(stored, output, Request::Verify { repair }).await?;
    output.result(&report, || verification::text(&stored.name, &report));
    Ok(if report.equal { Exit::Done } else { Exit::Different })
}

pub async fn switch(
    stored: &Stored,
    args: SwitchArgs,
    direction: Direction,
    output: &Output,
) -> Result<Exit> {
    let SwitchArgs {
        name,
        traffic,
        cells,
        verify,
        no_reverse,
        dry_run,
        timeout,
        accept,
        hooks,
        writers_stopped,
        carry_slot,
    } = args;
    let way_back = !no_reverse;
    let change = traffic_change(direction, traffic, cells)?;
    let moves_writes = change.moves_writes();
    if let Work::Feed(_) = Work::new(&name, &stored.spec().await?, Job::Move)? {
        return Err(one_way(stored, "move traffic"));
    }
    if !carry_slot.is_empty() && !moves_writes {
        return Err(Error::usage("a slot moves with the writes").hint("add primary to --traffic"));
    }
    if !dry_run {
        hooks::store(stored, hooks).await?;
    }
    let accepted = Accepted(accept.into_iter().collect());
    let options = SwitchOptions {
        change,
        timeout,
        verify,
        dry_run,
        way_back,
        accepted,
        writers_stopped,
        carried_slots: carry_slot,
    };
    let completed = matches!(stored.get().await?, Some(Ending::Completed));
    let report = match direction {
        Direction::Forward if completed => SwitchReport::unmoved(direction.to()),
        _ => send(stored, output, Request::Switch(options)).await?,
    };
    plan::warn(&report.warnings);
    let writable = report.writable;
    output.result(&report, || match report.pause_ms {
        Some(pause) => format!("the {writable} takes writes now; they paused for {pause:.1} ms"),
        None if report.switched => format!("those reads go to the {} now", direction.to()),
        None if moves_writes && writable == direction.to() => {
            format!("the {writable} takes writes already")
        }
        None if dry_run => format!("nothing stands in the way; the {writable} still takes writes"),
        None => format!("those reads go to the {} already", direction.to()),
    });
    if report.switched && way_back && stored.holder().await?.is_none() {
        tracing::warn!("no worker is running; keep the other side current with: segue run {name}");
    }
    let Some(error) = report.hook_error else { return Ok(Exit::Done) };
    tracing::error!(
        "{error}\n  hint: clients may still be pointed at the old side; this command runs the hook again"
    );
    Ok(Exit::HookFailed)
}

fn traffic_change(
    direction: Direction,
    types: Vec<TrafficType>,
    cells: Vec<String>,
) -> Result<TrafficChange> {
    let types = match (&types[..], &cells[..]) {
        ([], []) => TrafficType::ALL.into(),
        ([], _) => TrafficType::READS.into(),
        (_, [_, ..]) if types.contains(&TrafficType::Primary) => {
            return Err(Error::usage("writes move in all cells at once")
                .hint("use --cells with replica and rdonly only"));
        }
        _ => types.into_iter().collect(),
    };
    Ok(TrafficChange { direction, types, cells })
}
