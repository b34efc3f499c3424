//! Reads may move only to replicas that have what their primary has.

use std::time::Duration;

use segue_core::{Database, Finding, Replica, Result, Severity};
use segue_engine::TrafficChange;

const PATIENCE: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// `replicas` are those of `database`, with the URLs that the workflow was given.
pub async fn lagging(
    database: &dyn Database,
    replicas: &[Replica],
    change: &TrafficChange,
) -> Result<Vec<Finding>> {
    let in_cells = |replica: &Replica| {
        change.cells.is_empty()
            || replica.cell.as_ref().is_none_or(|cell| change.cells.contains(cell))
    };
    let concerned = replicas.iter().filter(|r| change.types.contains(&r.traffic) && in_cells(r));
    let Some(log) = database.capture() else { return Ok(Vec::new()) };
    let mut findings = Vec::new();
    for replica in concerned {
        let wanted = log.flushed().await?;
        let caught_up = async {
            while log.replica_position(&replica.url).await? < wanted {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
            Result::<_>::Ok(())
        };
        let problem = match tokio::time::timeout(PATIENCE, caught_up).await {
            Ok(Ok(())) => continue,
            Ok(Err(error)) => error.message,
            Err(_) => format!("it is more than {} seconds behind", PATIENCE.as_secs()),
        };
        let address = crate::connect::client_url(&replica.url)?;
        findings.push(Finding::new(
            Severity::Blocker,
            format!("replica:{address}"),
            format!("{} reads cannot move to {address}: {problem}", replica.traffic),
            "let the replica catch up, or leave its reads for later with --traffic",
        ));
    }
    Ok(findings)
}
