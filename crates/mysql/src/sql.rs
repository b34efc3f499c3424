//! Names and values as SQL text.

use segue_core::TableName;
pub use segue_core::join;
pub use segue_mysqlclient::{quote_bytes, quote_ident, quote_literal};

/// Sessions are in the workflow's database, so no table's name needs it.
pub fn qualified(name: &TableName) -> String {
    quote_ident(&name.name)
}

pub fn table_name(name: impl Into<String>) -> TableName {
    TableName::new("", name)
}

pub fn column_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    join(names.into_iter().map(quote_ident), ", ")
}

/// SQL from the user, which may end in a comment.
pub fn enclosed(expression: &str) -> String {
    format!("({expression}\n)")
}

/// The bytes that hexadecimal `digits` spell.
pub fn unhex(digits: &str) -> Option<Vec<u8>> {
    let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
    (0..digits.len()).step_by(2).map(byte).collect()
}
