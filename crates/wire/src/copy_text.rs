//! The text format of PostgreSQL's `COPY`.

use segue_core::{Cell, Row};

/// Appends a complete row.
pub fn write_row(out: &mut Vec<u8>, row: Row<'_>) {
    for (index, cell) in row.cells().enumerate() {
        if index > 0 {
            out.push(b'\t');
        }
        match cell {
            Cell::Value(value) => write_value(out, value),
            Cell::Null | Cell::Unchanged => out.extend_from_slice(b"\\N"),
        }
    }
    out.push(b'\n');
}

fn write_value(out: &mut Vec<u8>, value: &[u8]) {
    // Without an early exit the compiler vectorizes this scan, and most values pass it.
    if !value.iter().fold(false, |found, byte| found | (*byte == b'\\') | (*byte <= b'\r')) {
        return out.extend_from_slice(value);
    }
    for byte in value {
        match byte {
            b'\\' => out.extend_from_slice(b"\\\\"),
            b'\t' => out.extend_from_slice(b"\\t"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            _ => out.push(*byte),
        }
    }
}
