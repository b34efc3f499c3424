//! Names and values as SQL text.

use std::fmt::Write;

pub fn quote_ident(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Means the same with and without `NO_BACKSLASH_ESCAPES`. Text with a backslash or a NUL is
/// written in hex, which needs a place that takes an expression.
pub fn quote_literal(text: &str) -> String {
    if text.contains(['\\', '\0']) {
        return format!("_utf8mb4 {}", quote_bytes(text.as_bytes()));
    }
    format!("'{}'", text.replace('\'', "''"))
}

/// `X'..'`, a binary string under any `sql_mode`.
pub fn quote_bytes(bytes: &[u8]) -> String {
    let mut literal = String::with_capacity(bytes.len() * 2 + 3);
    literal.push_str("X'");
    for byte in bytes {
        let _ = write!(literal, "{byte:02x}");
    }
    literal + "'"
}

/// Appends `'..'` with backslash escapes: half the size of hex, but only for a session without
/// `NO_BACKSLASH_ESCAPES`.
pub fn put_escaped(sql: &mut Vec<u8>, mut bytes: &[u8]) {
    sql.push(b'\'');
    while let Some(at) = bytes.iter().position(|byte| matches!(byte, b'\'' | b'\\' | 0)) {
        sql.extend_from_slice(&bytes[..at]);
        sql.extend_from_slice(match bytes[at] {
            b'\'' => b"''",
            b'\\' => br"\\",
            _ => br"\0",
        });
        bytes = &bytes[at + 1..];
    }
    sql.extend_from_slice(bytes);
    sql.push(b'\'');
}
