//! Throwaway MongoDB servers, and their databases.

mod builder;
mod database;
mod judge;
mod login;
mod server;

pub use ::bson;
pub use builder::ServerBuilder;
pub use database::{Database, error_code};
pub use judge::{
    assert_same, assert_same_documents, assert_same_schema, document_differences,
    schema_differences,
};
pub use login::Login;
pub use mongodb as driver;
pub use server::{NEWEST, OLDEST, Server, program};
