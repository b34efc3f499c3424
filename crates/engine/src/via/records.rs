//! What the worker and the appliers tell each other, through the target.

use segue_core::{Checkpoint, Database, Position, Result};
use serde::{Deserialize, Serialize};

use crate::state::{self, Record, record};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Topic {
    /// Whether Segue created it, and so may trim and delete it.
    pub created: bool,
    /// Tells the appliers to leave.
    pub ended: bool,
}
record!(Topic, "via/topic/");

/// While this is stored, it takes the place of [`Applied`](crate::state::Applied).
#[derive(Clone, Serialize, Deserialize)]
pub struct Relay {
    /// The term that sends. Appliers write under it.
    pub epoch: i64,
    /// Of the source's fence. One from before a switch and its reversal is void.
    pub version: u64,
    /// The broker holds all changes before this.
    pub confirmed: Checkpoint,
    /// For each partition, the end of the last confirmed batch that has something for it.
    pub ends: Vec<Position>,
    /// Earlier terms whose batches may be waiting, each with the position that it confirmed.
    pub earlier: Vec<(i64, Position)>,
}
record!(Relay, "via/relay/");

impl Relay {
    /// Whether a batch of the term `epoch` that starts at `start` is confirmed, or yet may be.
    pub fn admits(&self, epoch: i64, start: Position) -> bool {
        epoch == self.epoch || self.earlier.iter().any(|it| it.0 == epoch && start < it.1)
    }
}

/// How far one partition is in the tables.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Consumed {
    pub partition: usize,
    pub offset: i64,
    pub position: Position,
}
record!(Consumed, "via/consumed/", |consumed| consumed.partition.to_string());

impl Consumed {
    /// By partition.
    pub async fn all(target: &dyn Database) -> Result<Vec<Self>> {
        let mut all = state::all::<Self>(target).await?;
        all.sort_by_key(|consumed| consumed.partition);
        Ok(all)
    }

    /// The least position among the partitions that have yet to reach their end.
    pub fn behind(all: &[Self], ends: &[Position]) -> Option<Position> {
        let position = |number: usize| all.get(number).map_or(Position(0), |it| it.position);
        (0..ends.len()).filter(|number| position(*number) < ends[*number]).map(position).min()
    }
}

/// In the term of this epoch, a partition's former applier does not let go of its transaction.
#[derive(Serialize, Deserialize)]
pub struct Stalled(pub i64);
record!(Stalled, "via/stalled/");
