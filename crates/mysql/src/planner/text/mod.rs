//! Reading and rewriting the definitions that a server prints.

pub mod edit;
pub mod names;
pub mod port;
pub mod table;
