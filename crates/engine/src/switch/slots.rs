//! Gives other consumers of the log a place on the side that a switch opens.
//!
//! The places are forked from the workflow's own, which stays at the opening until the way back
//! streams. So they are made after the point of no return, and an undone switch leaves none.

use segue_core::{FenceState, Finding, Position, Result, Slot};

use super::SwitchOptions;
use crate::failpoint;
use crate::side::Side;
use crate::state::{self, OwedSlots, Record};
use crate::term::Term;

/// Replaces the findings about consumers that would be left behind with those about carrying them.
pub async fn admit(
    term: &Term,
    options: &SwitchOptions,
    findings: &mut Vec<Finding>,
) -> Result<()> {
    for name in &options.carried_slots {
        findings.retain(|finding| finding.id.strip_prefix("consumer:") != Some(name));
        findings.extend(term.workflow.planner.check_slot(term.direction(), name).await?);
    }
    Ok(())
}

/// Stores that `slots` are to start `at` if `side` opens with this `state`.
pub async fn promise(side: &Side, state: FenceState, at: Position, slots: &[Slot]) -> Result<()> {
    if slots.is_empty() {
        return Ok(());
    }
    let mut writer = side.writer().await?;
    OwedSlots { state, at, slots: slots.to_vec() }.put(&mut *writer);
    writer.commit().await
}

/// Creates what is owed on the side that takes writes. It must come before any hook, since a
/// consumer that finds no slot makes its own, at a later place.
pub async fn settle(writable: &Side) -> Result<()> {
    let Some(owed) = state::one::<OwedSlots>(&*writable.database).await? else { return Ok(()) };
    let fence = writable.fence()?.read().await?;
    if let Some(fence) = fence.filter(|fence| fence.state == owed.state) {
        let log = writable.capture()?;
        for slot in &owed.slots {
            failpoint::around("switch.slot", log.fork(slot, owed.at)).await?;
        }
        if fence.opened_at.is_none() {
            log.release().await?;
        }
    }
    let mut writer = writable.writer().await?;
    writer.remove(OwedSlots::KIND);
    writer.commit().await
}
