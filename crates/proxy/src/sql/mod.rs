//! Reads as much of PostgreSQL's SQL as the proxy needs, without building a syntax tree.
//!
//! Text is bytes in the client's encoding, and may be invalid: the server is the judge of that.

mod effects;
mod lexer;
mod lookups;
mod mask;
pub mod mysql;
mod relations;
mod routine;
#[cfg(test)]
mod tests;

pub use effects::{Change, Effects};
pub use lexer::Sql;
pub use lookups::{TypeArguments, names_type_column};
pub use mask::mask;
pub use relations::{Affinity, Path, Reference, Relations, name_list};
pub use routine::Routine;
