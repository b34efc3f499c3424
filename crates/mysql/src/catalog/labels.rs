//! The catalog prints `?` for each character of a label that takes four bytes in UTF-8.

use segue_core::Result;

use super::{Attribute, Class};
use crate::session::Session;
use crate::sql::{join, quote_ident};

const PROBE: &str = "_segue_labels";

pub fn may_be_misprinted(column: &Attribute) -> bool {
    let is_wide =
        matches!(column.charset.as_deref(), Some("utf8mb4" | "utf16" | "utf16le" | "utf32"));
    is_wide && column.labels.iter().any(|label| label.contains('?'))
}

/// Reads the true labels from a copy of the column that holds each of them.
pub async fn mend(session: &mut Session, table: &str, column: &mut Attribute) -> Result<()> {
    let number =
        |index: usize| if column.class == Class::Set { 1 << index } else { index as u64 + 1 };
    let rows =
        join((0..column.labels.len()).map(|index| format!("(NULL, {})", number(index))), ",");
    let sql = format!(
        "DROP TEMPORARY TABLE IF EXISTS {PROBE};
         CREATE TEMPORARY TABLE {PROBE} (place SERIAL PRIMARY KEY) SELECT {} AS label FROM {} LIMIT 0;
         INSERT INTO {PROBE} VALUES {rows}; SELECT label FROM {PROBE} ORDER BY place",
        quote_ident(&column.name),
        quote_ident(table)
    );
    column.labels = session.rows(sql).await?.iter().map(|row| row.text(0).to_owned()).collect();
    let escapes = [("\\", r"\\"), ("'", "''"), ("\n", r"\n"), ("\r", r"\r"), ("\0", r"\0")];
    let quote = |label: &String| {
        format!(
            "'{}'",
            escapes.iter().fold(label.clone(), |text, (from, to)| text.replace(from, to))
        )
    };
    column.column_type =
        format!("{}({})", column.data_type, join(column.labels.iter().map(quote), ","));
    Ok(())
}
