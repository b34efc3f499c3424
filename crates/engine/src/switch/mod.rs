//! Moving the writes from one side to the other, and finding out where they are.

mod driver;
mod machine;
#[cfg(test)]
mod model;
mod pause;
mod prepare;
pub mod slots;
mod traffic;

use std::time::Duration;

pub use driver::{read_fence, recover};
pub use prepare::{admit, prepare};
use segue_core::{Accepted, Direction, Error, Finding, Result, Role, Severity};
use serde::{Deserialize, Serialize};
pub use traffic::{Traffic, TrafficChange};

use crate::{Workflow, refusal};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SwitchOptions {
    pub change: TrafficChange,
    /// Bounds the pause, and nothing before it.
    pub timeout: Duration,
    pub verify: bool,
    pub dry_run: bool,
    /// Whether changes are to flow back afterwards.
    pub way_back: bool,
    pub accepted: Accepted,
    /// The user's word that nothing writes where the fence cannot hold.
    pub writers_stopped: bool,
    /// Other consumers' places in the log, which the other side is to get.
    pub carried_slots: Vec<String>,
}

impl SwitchOptions {
    /// Going back is the emergency exit, which no client's troubles must bar.
    pub(crate) fn weigh(&self, mut of_clients: Vec<Finding>) -> Vec<Finding> {
        if self.change.direction == Direction::Reverse && self.change.moves_writes() {
            of_clients.iter_mut().for_each(|finding| finding.severity = Severity::Warning);
        }
        of_clients
    }

    /// Fails if any of the findings stops the switch, and otherwise returns the warnings.
    pub(crate) fn pass(
        &self,
        workflow: &Workflow,
        mut findings: Vec<Finding>,
    ) -> Result<Vec<Finding>> {
        let accepted = Accepted(&workflow.accepted.0 | &self.accepted.0);
        if let Some(refusal) = refusal(&findings, &accepted) {
            return Err(refusal.context("no traffic was moved"));
        }
        findings.retain(|finding| finding.severity == Severity::Warning);
        Ok(findings)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SwitchReport {
    pub writable: Role,
    /// False for a dry run, and if the traffic was there already.
    pub switched: bool,
    /// The longest that a writer may have waited, hooks included.
    pub pause_ms: Option<f64>,
    pub warnings: Vec<Finding>,
    pub hook_error: Option<Error>,
}

impl SwitchReport {
    pub fn unmoved(writable: Role) -> Self {
        Self { writable, switched: false, pause_ms: None, warnings: Vec::new(), hook_error: None }
    }
}
