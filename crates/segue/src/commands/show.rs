use std::time::Duration;

use segue_control::Store;
use segue_core::{Job, Result, Role, WorkflowName};
use segue_engine::Stage;
use serde_json::json;

use crate::output::route::RouteReport;
use crate::output::status::{Report, WorkerReport};
use crate::output::{Exit, Output};
use crate::request::{Request, ask};
use crate::stored::{Ending, Entry, Spec, Stored, control_error};
use crate::traffic::Unsettled;
use crate::traffic::membership::Membership;
use crate::traffic::proxies::Proxies;
use crate::traffic::routes::StoredRoute;
use crate::work::Work;

const WATCH_INTERVAL: Duration = Duration::from_secs(2);
/// A frozen worker holds its lease for a while, and must not hang this command.
const WORKER_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn show(
    store: Store,
    name: Option<WorkflowName>,
    watch: bool,
    output: &Output,
) -> Result<Exit> {
    loop {
        let read = async |name| report(&Stored { store: store.clone(), name }).await;
        if let Some(name) = &name {
            let report = read(name.clone()).await?;
            output.clear_screen_if(watch);
            output.result(&report, || report.text());
        } else {
            let mut reports = Vec::new();
            for name in store.workflows(Spec::KEY).await.map_err(control_error)? {
                reports.push(read(name.parse()?).await?);
            }
            output.clear_screen_if(watch);
            output.result(&json!({"workflows": reports}), || Report::list(&reports));
        }
        if !watch {
            return Ok(Exit::Done);
        }
        tokio::time::sleep(WATCH_INTERVAL).await;
    }
}

async fn report(stored: &Stored) -> Result<Report> {
    let work = Work::new(&stored.name, &stored.spec().await?, Job::Move)?;
    let ending = stored.get::<Ending>().await?;
    let ended = ending.map(|ending| match ending {
        Ending::Completed | Ending::Completing(_) => Stage::Completed,
        Ending::Aborted | Ending::Aborting { .. } => Stage::Aborted,
    });
    let status = work.status(ended).await;
    let mut worker = None;
    if let Some(holder) = stored.holder().await? {
        let reply =
            tokio::time::timeout(WORKER_TIMEOUT, ask(stored, &holder, &Request::Activity)).await;
        let activity =
            reply.ok().flatten().and_then(|reply| serde_json::from_value(reply.ok()?).ok());
        worker = Some(WorkerReport { pid: holder.pid, activity });
    }
    let mut route = None;
    if let Some(membership) = stored.get::<Membership>().await? {
        let stored_route =
            StoredRoute { store: stored.store.clone(), name: membership.route.clone() };
        let proxies = Proxies::registered(&stored_route).await?.report().await;
        let (mut current, target) = (stored_route.read().await?, membership.database(Role::Target));
        let placement = membership.placements(&mut current).next();
        route = placement
            .map(|placement| RouteReport::new(stored_route.name, placement, target, proxies));
    }
    let unsettled = stored.get::<Unsettled>().await?;
    Ok(Report::new(stored.name.clone(), status, worker, route, ending, unsettled))
}
