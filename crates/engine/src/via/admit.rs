//! What a topic adds to the conditions of a switch.

use segue_core::{Direction, Error, Finding, Result, Role, Severity, TrafficType};

use crate::worker::Live;
use crate::{Traffic, TrafficChange};

/// Partitions are applied each at its own pace, so the target must have no readers meanwhile.
pub async fn admit(
    live: &Live,
    traffic: &dyn Traffic,
    change: &TrafficChange,
) -> Result<Option<Finding>> {
    if live.term.workflow.via.is_none() {
        return Ok(None);
    }
    let moves_all = change.cells.is_empty()
        && [TrafficType::Replica, TrafficType::Rdonly].iter().all(|it| change.types.contains(it));
    let parts_reads = match change.direction {
        Direction::Forward => !change.moves_writes(),
        Direction::Reverse => {
            change.moves_writes() && !moves_all && traffic.has_reads_on(Role::Target).await?
        }
    };
    if parts_reads {
        return Ok(Some(Finding::new(
            Severity::Blocker,
            "via-reads",
            "with --via, reads switch only together with writes: while appliers fill the target, \
             it may show a part of a transaction",
            "leave out --traffic and --cells",
        )));
    }
    let Some(appliers) = live.link.appliers() else { return Ok(None) };
    Ok(appliers.require_one().await.err().map(|Error { message, hint, .. }| {
        Finding::new(Severity::Blocker, "no-applier", message, hint.unwrap_or_default())
    }))
}
