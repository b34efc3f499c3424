//! Quoting for SQL that cannot take parameters.

/// Always quotes, so that case and keywords need no thought.
pub fn quote_ident(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Reads back the same whatever `standard_conforming_strings` is.
pub fn quote_literal(value: &str) -> String {
    let value = value.replace('\'', "''");
    if value.contains('\\') {
        format!("E'{}'", value.replace('\\', "\\\\"))
    } else {
        format!("'{value}'")
    }
}
