//! Real servers, workloads and independent judges for Segue's tests and benchmarks.
//!
//! Nothing here uses Segue's code, so a bug in Segue cannot hide itself. Helpers panic rather than
//! return errors, and whatever they start ends with the test process, however that ends.

mod any;
mod daemon;
mod database;
pub mod debezium;
mod drivers;
mod judge;
pub mod kafka;
pub mod ldes;
pub mod mongo;
pub mod mysql;
mod process;
mod relay;
mod runner;
mod samples;
mod scratch;
mod server;
pub mod sqlite;
mod wait;
mod workload;

pub use any::{
    AnyDatabase, Connector, Engine, Failure, NormalRow, Session, assert_equal_tables,
    table_difference, table_differences,
};
pub use database::{Database, Role};
pub use drivers::driver;
pub use judge::{
    SegueObjects, assert_same, assert_same_rows, assert_same_schema, assert_same_table, leftovers,
    row_differences, schema_differences,
};
pub use postgres;
pub use process::{Output, Process, Signal, raise_file_limit};
pub use relay::Relay;
pub use runner::Segue;
pub use samples::{sample, skip};
pub use scratch::temp_folder;
pub use server::{
    NEWEST, PgBouncer, Server, ServerBuilder, VERSIONS, program, search_path, system_program,
};
pub use tempfile::TempDir;
pub use wait::{DEADLINE, eventually, eventually_within};
pub use workload::{Counts, FENCED, Ledger, Side, Workload, WorkloadBuilder};
