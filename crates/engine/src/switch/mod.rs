//! Moving the writes from one side to the other, and finding out where they are.

mod driver;
mod machine;
#[cfg(test)]
mod model;
mod pause;
mod prepare;

use std::time::Duration;

use async_trait::async_trait;
pub use driver::{read_fence, recover};
pub use prepare::prepare;
use segue_core::{Accepted, Direction, Error, Finding, Result, Role};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SwitchOptions {
    pub direction: Direction,
    /// Bounds the pause, and nothing before it.
    pub timeout: Duration,
    pub verify: bool,
    pub dry_run: bool,
    /// Whether changes are to flow back afterwards.
    pub way_back: bool,
    pub accepted: Accepted,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SwitchReport {
    pub writable: Role,
    /// False for a dry run, and if the writes were there already.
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

/// Whatever sends clients to one side or the other.
#[async_trait]
pub trait Traffic: Send + Sync {
    /// Called once before the pause. From here on, `settle` is owed, across crashes too.
    async fn prepare(&self, direction: Direction) -> Result<()>;

    /// Sends clients to the side that takes writes, unless that has been done.
    async fn settle(&self, writable: Role) -> Result<()>;
}
