//! A MySQL connection with the mysql client's settings, LOAD DATA and the binlog.
//!
//! There is no background task: a [`Connection`] does its I/O only while it is awaited.

mod config;
mod connection;
mod error;
mod login;
mod packets;
pub mod password;
mod quote;
mod row;

pub use config::Config;
pub use connection::Connection;
pub use error::{Error, Result};
pub use login::Dialogue;
pub use packets::Packets;
pub use quote::{put_escaped, quote_bytes, quote_ident, quote_literal};
pub use row::{Outcome, Row};
pub use segue_wire::mysql::Column;
