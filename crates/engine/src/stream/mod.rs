//! The change stream: a series of blocks, cut into batches for a [`Sink`](batch::Sink), which is
//! the [`backlog`] while tables load and the [`apply`]er afterwards.

mod apply;
mod backlog;
mod batch;
mod evaluate;
mod fold;
mod follow;
mod lanes;
mod link;
mod pump;
mod tables;

pub use apply::{applier, copy_again};
pub use backlog::{BacklogReader, drainer, replay};
pub use batch::{Batcher, Sink};
pub use fold::{Fold, order};
pub use follow::{carry, follow};
pub use link::Link;
pub use tables::Tables;
