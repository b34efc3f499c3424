//! Statements that decide on the server what they have to do.

use crate::sql::quote_literal;

/// `body` is a whole block, from `DECLARE` or `BEGIN` to `END`.
pub fn block(body: &str) -> String {
    format!("DO {};", quote_literal(body))
}

pub fn execute(sql: &str) -> String {
    format!("EXECUTE {};", quote_literal(sql))
}

/// Executes a statement that has the current database's name in the middle.
pub fn execute_on_database(before: &str, after: &str) -> String {
    let (before, after) = (format!("{before} "), format!(" {after}"));
    let (before, after) = (quote_literal(&before), quote_literal(&after));
    format!("EXECUTE {before} || quote_ident(current_database()) || {after};")
}

/// Runs `commands`, and undoes them quietly if they raise one of `conditions`.
pub fn tolerating(commands: &str, conditions: &str) -> String {
    block(&format!("BEGIN {commands} EXCEPTION WHEN {conditions} THEN NULL; END"))
}

/// Like `IF EXISTS`, for any statement and for whatever it names.
pub fn unless_gone(commands: &str) -> String {
    tolerating(
        commands,
        "undefined_object OR undefined_table OR undefined_column OR undefined_function \
         OR invalid_schema_name",
    )
}
