//! Routing, holding and draining. Nothing here knows a protocol or a dialect.

mod board;
mod errands;
mod freshness;
mod layout;
mod moves;
mod pass;
mod splits;

pub use board::{Board, Hold};
pub use errands::{Question, Questions, Spares};
pub use freshness::ROUTE_TRUSTED_FOR;
pub use layout::{Layout, Parts};
pub use moves::{Move, ended_session, failed_login, log_in_all, survey_all};
pub use pass::{Pass, Seat};
