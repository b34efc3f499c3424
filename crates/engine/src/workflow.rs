use std::sync::Arc;

use segue_core::{
    Accepted, Capture, Database, Error, Fence, Planner, Result, Role, Selection, WorkflowName,
};
use segue_mapping::Mapping;
use serde::{Deserialize, Serialize};

use crate::via::Via;
use crate::{Activity, UnstoredFence};

/// What the user asked for, wired to connectors.
pub struct Workflow {
    pub name: WorkflowName,
    pub source: Arc<dyn Database>,
    pub target: Arc<dyn Database>,
    pub planner: Arc<dyn Planner>,
    pub selection: Selection,
    pub mapping: Arc<Mapping>,
    pub accepted: Accepted,
    pub tuning: Tuning,
    pub via: Option<Via>,
    pub activity: Activity,
    pub unstored_fence: UnstoredFence,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tuning {
    /// How many chunks, index builds or comparisons run side by side.
    pub jobs: usize,
    pub chunk_bytes: u64,
}

impl Workflow {
    pub(crate) fn database(&self, role: Role) -> &Arc<dyn Database> {
        if role == Role::Source { &self.source } else { &self.target }
    }
}

pub(crate) fn capture(database: &dyn Database) -> Result<&dyn Capture> {
    let unable = || Error::failed(format!("{} has no log to follow", database.address()));
    database.capture().ok_or_else(unable)
}

pub(crate) fn fence(database: &dyn Database) -> Result<&dyn Fence> {
    let unable = || Error::failed(format!("{} cannot refuse writes", database.address()));
    database.fence().ok_or_else(unable)
}
