//! Results, in text format.

use std::str::FromStr;

use bytes::Buf;

use crate::{Error, Result};

/// What one statement returned.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub rows: Vec<Row>,
    /// The count in the command tag, or 0 if it has none.
    pub affected: u64,
}

/// One result row. A column past the end reads as NULL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    values: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Value {
    Null,
    Text(Box<str>),
    /// Possible under another `client_encoding`; it must not pass for NULL.
    NotUtf8 {
        bytes: Box<[u8]>,
        lossy: Box<str>,
    },
}

impl Row {
    pub(crate) fn decode(mut body: &[u8]) -> Option<Self> {
        let count = usize::from(body.try_get_u16().ok()?);
        let mut values = Vec::with_capacity(count.min(body.len() / 4));
        for _ in 0..count {
            let Ok(length) = usize::try_from(body.try_get_i32().ok()?) else {
                values.push(Value::Null);
                continue;
            };
            let bytes = body.split_off(..length)?;
            values.push(match str::from_utf8(bytes) {
                Ok(text) => Value::Text(text.into()),
                Err(_) => Value::NotUtf8 {
                    bytes: bytes.into(),
                    lossy: String::from_utf8_lossy(bytes).into(),
                },
            });
        }
        Some(Self { values })
    }

    /// Invalid UTF-8 shows as U+FFFD here; [`Row::bytes`] is always exact.
    pub fn get(&self, column: usize) -> Option<&str> {
        match self.values.get(column)? {
            Value::Null => None,
            Value::Text(text) | Value::NotUtf8 { lossy: text, .. } => Some(text),
        }
    }

    /// Like [`Row::get`], with NULL as the empty string.
    pub fn text(&self, column: usize) -> &str {
        self.get(column).unwrap_or_default()
    }

    pub fn bytes(&self, column: usize) -> Option<&[u8]> {
        match self.values.get(column)? {
            Value::Null => None,
            Value::Text(text) => Some(text.as_bytes()),
            Value::NotUtf8 { bytes, .. } => Some(bytes),
        }
    }

    /// Fails on NULL.
    pub fn parse<T: FromStr>(&self, column: usize) -> Result<T> {
        let value = self.get(column);
        value.and_then(|text| text.parse().ok()).ok_or_else(|| {
            let (found, wanted) = (value.unwrap_or("NULL"), std::any::type_name::<T>());
            Error::Protocol(format!("column {column} holds {found:.80}, which is not a {wanted}"))
        })
    }

    /// Whether a boolean column is true; NULL is not.
    pub fn flag(&self, column: usize) -> bool {
        self.get(column) == Some("t")
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }
}

/// The count that ends a command tag such as `INSERT 0 5`.
pub(crate) fn affected_rows(tag: &[u8]) -> u64 {
    let tag = str::from_utf8(tag).unwrap_or_default().trim_end_matches('\0');
    tag.rsplit(' ').next().and_then(|count| count.parse().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const BODY: &[u8] = b"\0\x03\0\0\0\x0242\xff\xff\xff\xff\0\0\0\x01\xe9";

    #[test]
    fn invalid_utf8_is_neither_null_nor_lost() {
        let row = Row::decode(BODY).unwrap();
        assert_eq!(row.parse::<u8>(0).unwrap(), 42);
        assert_eq!((row.get(1), row.text(1), row.get(9)), (None, "", None));
        assert_eq!((row.get(2), row.bytes(2)), (Some("\u{fffd}"), Some(&b"\xe9"[..])));
    }

    #[test]
    fn a_truncated_row_is_refused() {
        assert!((0..BODY.len()).all(|length| Row::decode(&BODY[..length]).is_none()));
    }
}
