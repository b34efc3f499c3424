//! Copy, stream, verify, switch and keep the way back, for any pair of connectors.

mod activity;
mod copy;
mod failpoint;
pub mod feed;
mod finish;
mod jobs;
mod load;
mod pair;
mod read_only;
mod retry;
mod schema;
mod setup;
mod side;
mod state;
mod status;
mod stream;
mod switch;
mod term;
mod verify;
pub mod via;
mod worker;
mod workflow;

pub use activity::{Activity, ActivityReport};
pub use copy::{CopiedTable, copy};
pub use finish::{Aborted, CompleteOptions};
pub use read_only::UnstoredFence;
pub use setup::{Progress, refusal};
pub use status::{SideStatus, Stage, Status, TableStatus, VerificationStatus};
pub use switch::{SwitchOptions, SwitchReport, Traffic, TrafficChange};
pub use verify::{Difference, DifferenceKind, TableReport, VerifyReport};
pub use worker::Worker;
pub use workflow::{Tuning, Workflow};
