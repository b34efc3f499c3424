//! Throwaway MySQL and MariaDB servers, and their databases.

mod builder;
mod database;
mod flavour;
mod judge;
mod server;
mod session;

pub use ::mysql as driver;
pub use builder::ServerBuilder;
pub use database::{Account, Database};
pub use flavour::Flavour;
pub use judge::{
    assert_same, assert_same_rows, assert_same_schema, row_differences, schema_differences,
};
pub use server::Server;
pub use session::run_all;
