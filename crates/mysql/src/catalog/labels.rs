//! The catalog prints `?` for each character of a label that takes four bytes in UTF-8.

use segue_core::Result;

use super::{Attribute, Class};
use crate::session::Session;
use crate::sql::{join, quote_ident};

pub fn may_be_misprinted(column: &Attribute) -> bool {
    let is_wide =
        matches!(column.charset.as_deref(), Some("utf8mb4" | "utf16" | "utf16le" | "utf32"));
    is_wide && column.labels.iter().any(|label| label.contains('?'))
}

/// Reads the labels from a copy of the column that holds each of them.
pub async fn true_labels(
    session: &mut Session,
    table: &str,
    column: &Attribute,
) -> Result<Vec<Vec<u8>>> {
    let number =
        |index: usize| if column.class == Class::Set { 1 << index } else { index as u64 + 1 };
    let rows =
        join((0..column.labels.len()).map(|index| format!("(NULL, {})", number(index))), ",");
    let sql = format!(
        "DROP TEMPORARY TABLE IF EXISTS _segue_labels;
         CREATE TEMPORARY TABLE _segue_labels (place SERIAL PRIMARY KEY)
           SELECT {} AS label FROM {} LIMIT 0;
         INSERT INTO _segue_labels VALUES {rows}; SELECT label FROM _segue_labels ORDER BY place",
        quote_ident(&column.name),
        quote_ident(table)
    );
    let rows = session.rows(sql).await?;
    Ok(rows.iter().map(|row| row.bytes(0).unwrap_or_default().to_vec()).collect())
}

pub async fn mend(session: &mut Session, table: &str, column: &mut Attribute) -> Result<()> {
    let labels = true_labels(session, table, column).await?;
    column.labels =
        labels.iter().map(|label| String::from_utf8_lossy(label).into_owned()).collect();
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
