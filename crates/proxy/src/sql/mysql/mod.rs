//! Reads as much of MySQL's SQL as the proxy needs.

mod effects;
mod lexer;
mod rewrite;
mod tables;
#[cfg(test)]
mod tests;

pub use effects::{CHARACTER_SETS, Change, Effects};
pub use lexer::Sql;
pub use rewrite::Recalled;
