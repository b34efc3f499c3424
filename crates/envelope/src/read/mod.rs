//! Reads messages as changes to rows, and their values in plain form.

mod array;
mod form;
mod moment;
mod number;
mod origin;
mod record;
mod schema;
mod untyped;

use std::sync::{Arc, LazyLock};

use segue_core::{Kind, Length, Unfit};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use self::form::Form;
pub use self::origin::{Order, Origin};
pub use self::record::{Field, Fields, Record};
use self::schema::Schemas;

const TEXT: Kind = Kind::Text { length: Length::Unlimited, nul: true };
const OLD_KEY_HEADER: &str = "__debezium.oldkey";

/// What a topic's messages are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Envelope,
    /// Values that are kept as they are.
    Plain,
    /// Debezium's notes of schema changes, transactions and heartbeats.
    Notes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Read,
    Create,
    Update,
    Delete,
    Truncate,
}

/// One message. A tombstone is a delete with nothing but a key.
pub struct Change<'a> {
    pub operation: Operation,
    pub key: Option<Record<'a>>,
    pub before: Option<Record<'a>>,
    pub after: Option<Record<'a>>,
    pub origin: Origin<'a>,
}

#[derive(Deserialize)]
struct Payload<'a> {
    op: &'a str,
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    #[serde(borrow)]
    after: Option<&'a RawValue>,
    #[serde(borrow)]
    source: Option<Origin<'a>>,
}

/// Reads one topic, whose schemas it remembers.
#[derive(Default)]
pub struct Decoder {
    keys: Schemas,
    values: Schemas,
}

impl Decoder {
    /// The format of a topic that has this message, if there is no doubt.
    pub fn recognize(&mut self, key: Option<&[u8]>, value: &[u8]) -> Option<Format> {
        let is_text = |bytes: &[u8]| {
            let is_json = bytes.trim_ascii_start().starts_with(b"{");
            !is_json && !bytes.contains(&0) && str::from_utf8(bytes).is_ok()
        };
        if is_text(value) && key.is_none_or(is_text) {
            return Some(Format::Plain);
        }
        let (_, payload) = self.values.open(value, Some("after")).ok()?;
        let members: std::collections::BTreeMap<String, IgnoredAny> =
            serde_json::from_slice(payload).ok()?;
        let has = |names: &[&str]| names.iter().all(|name| members.contains_key(*name));
        let is_note = has(&["source", "ddl"])
            || has(&["source", "position"])
            || has(&["source", "op", "message"])
            || has(&["status", "id", "event_count", "data_collections"])
            || (has(&["ts_ms"]) && members.len() == 1);
        let is_change =
            [["op", "source"], ["op", "after"], ["op", "before"]].iter().any(|it| has(it));
        if is_note { Some(Format::Notes) } else { is_change.then_some(Format::Envelope) }
    }

    pub fn change<'a>(
        &mut self,
        key: Option<&'a [u8]>,
        value: Option<&'a [u8]>,
    ) -> Result<Change<'a>, Unfit> {
        let key = key.map(|key| self.key(key)).transpose()?.flatten();
        let (fields, payload) = self.values.open(value.unwrap_or(b"null"), Some("after"))?;
        let payload: Option<Payload<'a>> = serde_json::from_slice(payload)
            .map_err(|error| Unfit(format!("is not a change in Debezium's JSON: {error}")))?;
        let Some(Payload { op, before, after, source }) = payload else {
            return Ok(Change::of(Operation::Delete, key, None));
        };
        let operation = match op {
            "r" => Operation::Read,
            "c" => Operation::Create,
            "u" => Operation::Update,
            "d" => Operation::Delete,
            "t" => Operation::Truncate,
            _ => return Err(Unfit(format!("has the unknown operation {op:?}"))),
        };
        let origin = source.unwrap_or_default();
        if origin.is_document() {
            let after = after.zip(key.as_ref()).map(|(after, key)| key.document(after));
            return Ok(Change { operation, key: key.map(Record::id), before: None, after, origin });
        }
        let row = |row: Option<&'a RawValue>| {
            row.map(|row| Record::parse(row.get().as_bytes(), fields.clone())).transpose()
        };
        // The key tells which row it is.
        let before = row(before.filter(|_| key.is_none()))?;
        Ok(Change { operation, key, before, after: row(after)?, origin })
    }

    /// The key that a row had before, if a message with these headers creates it under a new one.
    pub fn old_key<'a>(
        &mut self,
        mut headers: impl Iterator<Item = (&'a str, &'a [u8])>,
    ) -> Option<Record<'a>> {
        self.key(headers.find(|(name, _)| *name == OLD_KEY_HEADER)?.1).ok()?
    }

    fn key<'a>(&mut self, key: &'a [u8]) -> Result<Option<Record<'a>>, Unfit> {
        let unreadable = |_| Unfit("has a key that is not a JSON object".into());
        match self.keys.open(key, None)? {
            (_, b"null") => Ok(None),
            (fields, payload) => Record::parse(payload, fields).map(Some).map_err(unreadable),
        }
    }
}

impl<'a> Change<'a> {
    fn of(operation: Operation, key: Option<Record<'a>>, after: Option<Record<'a>>) -> Self {
        Self { operation, key, before: None, after, origin: Origin::default() }
    }

    /// A message without an envelope. `place` is its partition and offset, in digits.
    pub fn plain(key: &'a [u8], value: Option<&'a [u8]>, place: [&'a [u8]; 2]) -> Self {
        static FIELDS: LazyLock<Fields> = LazyLock::new(|| {
            let number = |max: i64| Kind::Integer { min: 0, max: max.into() };
            let field = |(name, kind): (&str, Kind)| Field::new(name, Form::Verbatim(kind));
            Arc::new(
                [
                    ("key", TEXT),
                    ("value", TEXT),
                    ("kafka_partition", number(i32::MAX.into())),
                    ("kafka_offset", number(i64::MAX)),
                ]
                .map(field),
            )
        });
        let row = value.map(|value| Record::of(&FIELDS, &[key, value, place[0], place[1]]));
        let operation = if row.is_some() { Operation::Create } else { Operation::Delete };
        Self::of(operation, Some(Record::of(&FIELDS, &[key])), row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_leaves_no_doubt_is_recognized() {
        let cases: [(&[u8], _); 7] = [
            (b"<a> <b> \"c\" .", Some(Format::Plain)),
            (br#"{"op":"c","after":{"id":1}}"#, Some(Format::Envelope)),
            (br#"{"schema":null,"payload":{"op":"t","source":{}}}"#, Some(Format::Envelope)),
            (br#"{"source":{},"ddl":"DROP TABLE t"}"#, Some(Format::Notes)),
            (br#"{"id":1,"op":"c"}"#, None),
            (br#"{"op":"c","aft"#, None),
            (b"\0\0\0\0\x01\x02", None),
        ];
        for (value, format) in cases {
            assert_eq!(Decoder::default().recognize(None, value), format);
        }
        assert_eq!(Decoder::default().recognize(Some(br#"{"id":1}"#), b"damaged"), None);
    }
}
