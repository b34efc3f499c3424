//! Routing, holding and draining. Nothing here knows a protocol or a dialect.

mod board;
mod freshness;
mod layout;
mod pass;
mod splits;

pub use board::{Board, Hold};
pub use layout::{Layout, Parts};
pub use pass::{Pass, Seat};
