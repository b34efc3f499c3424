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

/// Packs the cells of whole rows, as the server writes them.
pub fn read_rows(text: &[u8]) -> Vec<u8> {
    let (mut packed, mut unescaped) = (Vec::with_capacity(text.len() * 3 / 2), Vec::new());
    for field in text.split_inclusive(|byte| matches!(byte, b'\t' | b'\n')) {
        let cell = match &field[..field.len() - 1] {
            b"\\N" => Cell::Null,
            value if value.contains(&b'\\') => Cell::Value(unescape(value, &mut unescaped)),
            value => Cell::Value(value),
        };
        cell.write(&mut packed);
    }
    packed
}

fn unescape<'a>(value: &[u8], out: &'a mut Vec<u8>) -> &'a [u8] {
    out.clear();
    let mut bytes = value.iter().copied();
    while let Some(byte) = bytes.next() {
        out.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
            None => byte,
            Some(b'b') => 8,
            Some(b't') => b'\t',
            Some(b'n') => b'\n',
            Some(b'v') => 11,
            Some(b'f') => 12,
            Some(b'r') => b'\r',
            Some(itself) => itself,
        });
    }
    out
}
