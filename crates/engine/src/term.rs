//! A term is the time from a worker taking over both sides until its next error or switch.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use segue_core::{
    Checkpoint, Direction, Error, FenceRecord, Result, Role, Table, TableId, TableName,
};

use crate::Workflow;
use crate::side::Side;
use crate::state::{self, Applied, TableRecord};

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

/// One table on both sides, with the same columns in the same order.
#[derive(Debug, Clone)]
pub struct Pair {
    pub record: TableRecord,
    pub from: Table,
    pub to: Table,
}

pub type Tables = HashMap<TableName, Table>;

pub async fn list_tables(side: &Side) -> Result<Tables> {
    let tables = side.database.tables().await?;
    Ok(tables.into_iter().map(|table| (table.name.clone(), table)).collect())
}

impl Pair {
    pub fn new(record: TableRecord, from: &Table, to: &Side, receiving: &Tables) -> Result<Self> {
        let missing = || Error::failed(format!("{} does not exist", from.name));
        let found = receiving.get(&from.name).ok_or_else(missing);
        let paired = found.and_then(|table| table.ordered_like(from));
        let to = paired.map_err(|error| error.context(format!("on the {}", to.role)))?;
        Ok(Self { record, from: from.clone(), to })
    }

    pub fn id(&self) -> TableId {
        self.record.id
    }
}

/// Reads the receiving side's tables again, after their indexes or constraints have changed.
pub async fn refresh_receiving(to: &Side, pairs: &mut [Pair]) -> Result<()> {
    let receiving = list_tables(to).await?;
    for pair in pairs {
        *pair = Pair::new(pair.record.clone(), &pair.from, to, &receiving)?;
    }
    Ok(())
}

pub fn writable_tables(pairs: &[Pair]) -> Vec<Table> {
    pairs.iter().map(|pair| pair.from.clone()).collect()
}

pub fn receiving_tables(pairs: &[Pair]) -> Vec<Table> {
    pairs.iter().map(|pair| pair.to.clone()).collect()
}
