use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use segue_core::{Direction, Finding, Result, Role, TrafficType};
use serde::{Deserialize, Serialize};

/// The traffic that a switch moves.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TrafficChange {
    pub direction: Direction,
    pub types: BTreeSet<TrafficType>,
    /// Narrows the read types. Empty stands for every cell.
    pub cells: Vec<String>,
}

impl TrafficChange {
    pub fn moves_writes(&self) -> bool {
        self.types.contains(&TrafficType::Primary)
    }
}

/// Whatever sends clients to one side or the other: a route with its proxies, and hooks.
#[async_trait]
pub trait Traffic: Send + Sync {
    /// Whether clients already go where `change` would send them.
    async fn is_done(&self, change: &TrafficChange) -> Result<bool>;

    async fn has_reads_on(&self, role: Role) -> Result<bool>;

    /// Finds what `change` would break for clients.
    async fn check(&self, change: &TrafficChange) -> Result<Vec<Finding>>;

    /// Does ahead whatever would lengthen the pause, and says for whom that failed.
    async fn prepare(&self, change: &TrafficChange) -> Result<Vec<Finding>>;

    /// Called once before the pause; from here on `settle` is owed, across crashes too. Returns
    /// for how long it has already kept clients waiting.
    async fn begin(&self, change: &TrafficChange) -> Result<Duration>;

    /// Holds new transactions, for at most `most`. Fails, transiently, if open ones have not
    /// ended after `wait`.
    async fn hold(&self, wait: Duration, most: Duration) -> Result<()>;

    /// Lets held clients go on where they were.
    async fn resume(&self);

    /// Sends writers to the side that takes writes, unless that has been done, and lets them go.
    async fn settle(&self, writable: Role) -> Result<()>;

    /// Carries out the part of `change` that concerns reads.
    async fn move_reads(&self, change: &TrafficChange) -> Result<()>;
}
