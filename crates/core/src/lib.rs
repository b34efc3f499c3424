//! Segue's data model and the traits that connectors implement. Nothing here does I/O.

mod change;
mod connector;
pub mod design;
mod error;
mod fence;
mod finding;
pub mod findings;
mod name;
mod part;
mod plan;
mod position;
mod route;
mod row;
mod schema;
mod selection;
mod text;
mod value;

pub use change::{Block, BlockWriter, Boundary, Event, TableChanges, TableId, TransactionId};
pub use connector::*;
pub use error::{Error, ErrorKind, Result};
pub use fence::{Direction, Epoch, FENCED, FenceRecord, FenceState, Role};
pub use finding::{Accepted, Finding, Severity, shell_word};
pub use name::{TableName, WorkflowName};
pub use part::Part;
pub use plan::{ColumnMapping, Job, Phase, Plan, Step, TableMapping};
pub use position::{Checkpoint, Position, Timeline};
pub use route::{DatabaseId, Placement, Reads, Replica, Route, RouteDatabase, Scope, TrafficType};
pub use row::{Cell, Key, Row};
pub use schema::{Column, Counter, Definition, Definitions, Table};
pub use selection::Selection;
pub use text::join;
pub use value::{Calendar, Codec, Digits, Kind, Length, Unfit};

/// The version of everything Segue stores in a database. Raise it with any incompatible change.
pub const FORMAT_VERSION: u32 = 1;
