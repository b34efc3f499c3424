//! A term is the time from a worker taking over both sides until its next error or switch.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use segue_core::{Checkpoint, Direction, FenceRecord, Result, Role};

use crate::Workflow;
use crate::side::Side;
use crate::state::{self, Applied};

/// Changes flowing from the side that takes writes to the other.
#[derive(Clone)]
pub struct Term {
    pub workflow: Arc<Workflow>,
    pub from: Side,
    pub to: Side,
    /// The fence of `from`.
    pub fence: FenceRecord,
    /// Whether reads are routed to `to`, which must then show only states that `from` once had.
    pub has_readers: Arc<AtomicBool>,
}

impl Term {
    pub fn direction(&self) -> Direction {
        Direction::leaving(self.from.role)
    }

    pub fn side(&self, role: Role) -> &Side {
        if self.from.role == role { &self.from } else { &self.to }
    }

    /// False after a switch that gave up the way back.
    pub fn has_stream(&self) -> bool {
        has_stream(&self.fence)
    }

    /// Where applying resumes. `None` before the first stream has been opened.
    pub async fn applied(&self) -> Result<Option<Checkpoint>> {
        Ok(resume_point(&self.fence, state::one(&*self.to.database).await?))
    }
}

pub fn has_stream(writable: &FenceRecord) -> bool {
    writable.opened_at.is_some() || writable.state.version == 1
}

/// What was applied under an earlier version ends before that side was last closed.
pub fn resume_point(writable: &FenceRecord, applied: Option<Applied>) -> Option<Checkpoint> {
    let current = applied.filter(|applied| applied.version == writable.state.version);
    current.map(|applied| applied.checkpoint).or_else(|| writable.opened_at.clone())
}
