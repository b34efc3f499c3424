//! How Segue's processes find and talk to each other: a store of records, leases, and messages.
//!
//! Records and messages are serde values; nothing here knows what a workflow does.

mod caller;
mod claims;
mod database;
mod error;
mod lease;
mod listener;
mod location;
mod presence;
mod store;

pub use caller::{Holder, Replies};
pub use error::{Error, Result};
pub use lease::Lease;
pub use listener::Responder;
pub use store::Store;
