//! The change stream: a [`feed`] of blocks, cut into batches for a [`Sink`](batch::Sink), which is
//! the [`backlog`] while tables load and the [`apply`]er afterwards.

mod apply;
mod backlog;
mod batch;
mod evaluate;
mod feed;
mod fold;
mod lanes;
mod tables;

pub use apply::{applier, copy_again};
pub use backlog::{BacklogReader, drainer, replay};
pub use batch::{Batcher, Sink};
pub use feed::{Link, carry, follow};
pub use fold::{Fold, order};
pub use tables::Tables;
