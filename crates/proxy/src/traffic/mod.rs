//! Routing, holding and draining. Nothing here knows a protocol or a dialect.

mod board;
mod freshness;
mod layout;
mod pass;
mod splits;

pub use board::{Board, Hold};
pub use freshness::ROUTE_TRUSTED_FOR;
pub use layout::{Layout, Parts};
pub use pass::{Pass, Seat};
