//! Keeps rows from joining a cascade between its notes and its end.
//!
//! `READ COMMITTED` locks no gaps. A new child waits only for an exclusive lock on the index entry
//! that it refers to, so a trigger takes that lock before it reads the children.

use std::fmt::Display;

use super::steps::Step;
use crate::catalog::{Details, Index};
use crate::helpers::PREFIX;
use crate::sql::join;

/// No alias of the application's is the same.
pub fn alias(name: impl Display) -> String {
    format!("{PREFIX}{name}")
}

/// Makes each locking read of these tables, under these aliases, lock exclusively.
///
/// `FOR UPDATE` fails with error 1442 on a table that the application's statement uses. But the
/// server opens each alias once, for the strongest lock in the trigger's text, and InnoDB goes by
/// that. So it is enough to write `FOR UPDATE` where it never runs.
pub fn exclusive(tables: impl IntoIterator<Item = String>) -> String {
    let lock = |table| format!("SELECT count(*) INTO locked FROM {table} FOR UPDATE;\n");
    format!("IF FALSE THEN\n{}END IF;\n", join(tables.into_iter().map(lock), ""))
}

/// The secondary indexes of `above` in which the step's key may look for its parent. A lock on a
/// row covers only its primary key.
pub fn referred_indexes<'a>(above: &'a Details, step: &Step<'_>) -> Vec<&'a Index> {
    let referred: Vec<_> = step.pairs.iter().map(|(_, it)| it.name.as_str()).collect();
    let serves = |index: &&Index| {
        index.columns().is_some_and(|columns| columns.starts_with(&referred))
            && index.parts[..referred.len()].iter().all(|part| part.prefix_length.is_none())
    };
    let serving: Vec<_> = above.indexes.iter().filter(serves).collect();
    if serving.iter().any(|index| index.name == "PRIMARY") { Vec::new() } else { serving }
}
