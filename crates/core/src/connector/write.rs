use async_trait::async_trait;

use crate::{Counter, Epoch, Part, Position, Result, Rows, Table, TableChanges, TableId};

/// Writing to a database, and the workflow's state that is kept there beside the data.
#[async_trait]
pub trait Store {
    /// Whether the account can only read and follow the log, so that nothing can be kept here.
    async fn is_read_only(&self) -> Result<bool> {
        Ok(false)
    }

    /// The epoch in force, or `None` if there is none.
    async fn epoch(&self) -> Result<Option<Epoch>>;

    /// Puts `epoch` in force. When it returns, no write under an earlier epoch is under way, and
    /// none can commit.
    async fn take_over(&self, epoch: Epoch) -> Result<()>;

    /// Makes room for values and backlog, which only a side that receives changes needs.
    async fn create_state(&self, epoch: Epoch) -> Result<()>;

    async fn writer(&self, epoch: Epoch) -> Result<Box<dyn Writer>>;

    /// False if one open transaction keeps every other writer waiting.
    fn writes_side_by_side(&self) -> bool {
        true
    }

    /// Whether a statement that defines something commits by itself, before what records it.
    fn definitions_commit_alone(&self) -> bool {
        false
    }

    /// The stored values whose keys start with `prefix`.
    async fn values(&self, prefix: &str) -> Result<Vec<(String, String)>>;

    /// The stored frames, from the last boundary at or before `start`.
    async fn backlog(&self, start: Position) -> Result<Box<dyn Backlog>>;

    /// Describes a helper table for `table`'s rows that has none of its constraints.
    fn staging(&self, id: TableId, table: &Table) -> Table;

    /// Drops values, backlog, staging tables and the epoch.
    async fn remove_state(&self) -> Result<()>;
}

/// Compressed events, and the boundary that they end at, if they end at one.
pub struct Frame {
    pub bytes: Vec<u8>,
    pub end: Option<Position>,
}

#[async_trait]
pub trait Backlog: Send {
    /// `None` at the current end. Frames that are stored later follow in later calls.
    async fn next(&mut self) -> Result<Option<Frame>>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Load {
    Append,
    /// The rows are all that the table will hold, and nothing refers to it yet.
    Fill,
}

/// A series of transactions under one epoch. They pass the fence, and fire no trigger or cascade.
/// The first call after a commit begins the next one; dropping the writer undoes it.
#[async_trait]
pub trait Writer: Send {
    /// Takes rows that are [`PACKED`](crate::PACKED) or in a format of this engine's own. Returns
    /// their number.
    async fn load(&mut self, table: &Table, rows: &mut dyn Rows, load: Load) -> Result<u64>;

    async fn delete(&mut self, table: &Table, part: &Part) -> Result<()>;

    /// Fails, naming the row, if a row to change is not there.
    async fn apply(&mut self, changes: &[(&Table, TableChanges<'_>)]) -> Result<()>;

    /// Where definitions commit by themselves, running `sql` again after a crash must do no harm.
    async fn execute(&mut self, sql: &str) -> Result<()>;

    /// Creates `staging` anew, empty.
    async fn create_staging(&mut self, staging: &Table, table: &Table) -> Result<()>;

    async fn drop_staging(&mut self, staging: &Table) -> Result<()>;

    /// Replaces the rows of `table` with those of `staging`, and drops `staging`.
    async fn promote(&mut self, staging: &Table, table: &Table) -> Result<()>;

    /// Adds or drops a helper index that finds rows by key before the key itself can be built.
    async fn set_key_index(&mut self, id: TableId, table: &Table, present: bool) -> Result<()>;

    /// Gathers the statistics that queries on `table` need.
    async fn analyze(&mut self, table: &Table) -> Result<()>;

    /// Moves the counters that exist here to the given values plus `headroom` steps, never back.
    fn advance(&mut self, counters: &[Counter], headroom: u32);

    /// A stored value. If it exists, no other writer can lock or change it before this one commits.
    async fn locked_value(&mut self, key: &str) -> Result<Option<String>>;

    fn put(&mut self, key: &str, value: &str);

    fn remove(&mut self, prefix: &str);

    async fn append_frame(&mut self, frame: &Frame) -> Result<()>;

    fn clear_backlog(&mut self);

    /// Lets a crash undo this transaction, whole, unless a durable one commits after it.
    fn defer_durability(&mut self);

    async fn commit(&mut self) -> Result<()>;
}
