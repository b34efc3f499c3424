//! A small PostgreSQL connection with libpq's settings, pipelining, COPY and replication.
//!
//! There is no background task: a [`Connection`] does its I/O only while it is awaited.

mod cancel;
mod config;
mod connect;
mod connection;
mod error;
mod inbox;
mod quote;
mod replication;
mod row;
mod wire;

pub use cancel::Canceller;
pub use config::Config;
pub use connection::{Admission, Connection, CopyChunk, Detached, Param, Stream};
pub use error::{Error, Result, ServerError};
pub use quote::{quote_ident, quote_literal};
pub use replication::{ReplicationReader, ReplicationWriter};
pub use row::{Outcome, Row};
