//! The spellings of a [`NormalRow`]'s cells.

use super::NormalRow;

/// Drops trailing zeros after the point, from a number or a time.
pub(crate) fn fraction(text: &str) -> String {
    let exact = if text.contains('.') { text.trim_end_matches('0') } else { text };
    exact.trim_end_matches('.').to_owned()
}

pub(crate) fn bytes(bytes: &[u8]) -> String {
    bytes.iter().fold(r"\x".to_owned(), |text, byte| text + &format!("{byte:02x}"))
}

/// Text that is not UTF-8 counts as bytes.
pub(crate) fn text(text: &[u8]) -> String {
    str::from_utf8(text).map_or_else(|_| bytes(text), str::to_owned)
}

pub(crate) fn json(text: &str) -> String {
    let document = serde_json::from_str::<serde_json::Value>(text);
    document.map_or_else(|_| text.to_owned(), |document| document.to_string())
}

pub(super) fn line(row: &NormalRow) -> String {
    row.iter().map(|cell| cell.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|")
}
