//! What the engine needs from a database. Methods are called once a batch, never once a row.

mod broker;
mod capture;
mod catalog;
mod cursor;
mod design;
mod dialect;
mod fence;
mod lull;
mod planner;
mod read;
mod write;

pub use broker::{
    Broker, Consumer, Fetched, Member, Message, Outgoing, Partition, Producer, Receipt, TopicShape,
    partition_of,
};
pub use capture::{Acknowledge, Capture, Changes, LogUsage, Slot, Truncated, Truncations};
pub use catalog::{Catalog, Split};
pub use cursor::{Cursor, Series, Span, no_cursor, nth_or_last};
pub use design::{Designer, Examination, Habits, Rehearsal};
pub use dialect::{ColumnDefault, Declaration, Dialect, Engine};
pub use fence::{Fence, FenceChange, FenceTimeouts};
pub use lull::Lull;
pub use planner::Planner;
pub use read::{Buckets, Digest, Digester, PACKED, Reader, RowChunk, Rows, Snapshot, Snapshots};
pub use write::{Backlog, Frame, Load, Store, Writer};

/// One database, as one workflow sees it: helper objects and the selection are that workflow's.
pub trait Database: Catalog + Dialect + Snapshots + Store + Send + Sync {
    /// Where it is, without any secret.
    fn address(&self) -> String;

    /// What its server calls it.
    fn own_name(&self) -> &str;

    /// How clients reach it, without the workflow's account.
    fn client_url(&self) -> String;

    /// For an engine in which even a short wait for a table's lock can fail other transactions.
    fn use_lull(&self, _lull: std::sync::Arc<dyn Lull>) {}

    /// `None` if the engine has no log to follow.
    fn capture(&self) -> Option<&dyn Capture>;

    /// `None` if the engine cannot refuse writes.
    fn fence(&self) -> Option<&dyn Fence>;
}
