//! Between BSON and the plain form of JSON, without losing a type.
//!
//! This is Extended JSON. A value is plain JSON where any server gives it back with its type, and
//! has its canonical wrapper otherwise. A field that is named like a wrapper gets one more `$`.

mod field;
mod id;
mod read;
#[cfg(test)]
mod tests;
mod value;
mod write;

use std::borrow::Cow;

use segue_core::Unfit;

pub use self::field::Field;
pub use self::id::{id_text, read_id, write_id};
pub use self::read::read_document;
pub use self::write::{Style, write_document};

const ID: &str = "_id";

const WRAPPERS: [&str; 17] = [
    "binary",
    "code",
    "date",
    "dbPointer",
    "maxKey",
    "minKey",
    "numberDecimal",
    "numberDouble",
    "numberInt",
    "numberLong",
    "oid",
    "regularExpression",
    "scope",
    "symbol",
    "timestamp",
    "undefined",
    "uuid",
];

/// How many `$` lead a name that is a wrapper's but for them. Zero for any other name.
fn wrapper_marks(name: &str) -> usize {
    let word = name.trim_start_matches('$');
    let marks = name.len() - word.len();
    if marks > 0 && WRAPPERS.contains(&word) { marks } else { 0 }
}

fn escaped(name: &str) -> Cow<'_, str> {
    if wrapper_marks(name) > 0 { format!("${name}").into() } else { name.into() }
}

fn unescaped(name: &str) -> &str {
    if wrapper_marks(name) > 1 { &name[1..] } else { name }
}

fn malformed(error: impl std::fmt::Display) -> Unfit {
    Unfit(format!("is malformed: {error}"))
}
