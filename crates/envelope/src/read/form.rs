//! The ways in which a message spells a value, and the plain form of each.

use std::borrow::Cow;
use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use segue_core::{Calendar, Digits, Kind, Length, Unfit};
use segue_mapping::plain::{self, Converted, as_it_is, json};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::moment::{self, Unit};
use super::record::Text;
use super::{TEXT, array, number, untyped};
use crate::UNAVAILABLE;

const UNAVAILABLE_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
const UNAVAILABLE_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
const MOST_DIGITS: i32 = 1000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Form {
    Boolean,
    /// Of so many bits.
    Integer(u8),
    Float {
        single: bool,
    },
    Decimal {
        scale: i32,
        precision: Option<i32>,
    },
    VariableDecimal,
    Bits(Option<u32>),
    Text,
    Bytes,
    Uuid,
    /// A string that holds JSON.
    Json,
    /// A string that holds a document's `_id` as JSON.
    Id,
    Date,
    Time(Unit),
    Timestamp(Unit),
    Duration(Unit),
    IsoDate,
    IsoTime,
    IsoTimestamp {
        zoned: bool,
    },
    ZonedTime,
    Interval,
    Geometry {
        is_point: bool,
    },
    Array(Box<Form>),
    /// Any other structure, which is kept as JSON.
    Object,
    /// Not JSON: the bytes are the value.
    Verbatim(Kind),
    /// There is no schema, and the target's column is of this kind.
    Untyped {
        kind: Kind,
        items: Option<Box<Form>>,
    },
}

#[derive(Deserialize)]
struct Shape<'a> {
    #[serde(borrow)]
    x: Option<&'a RawValue>,
    #[serde(borrow)]
    y: Option<&'a RawValue>,
    #[serde(borrow)]
    wkb: &'a RawValue,
    srid: Option<u32>,
}

impl Form {
    /// The values that it stands for. In MySQL a time is a span, and not a time of day.
    pub fn kind(&self, is_mysql: bool) -> Kind {
        let calendar = Calendar::Wide;
        match *self {
            Self::Boolean => Kind::Boolean,
            Self::Integer(bits) => {
                Kind::Integer { min: -1 << (bits - 1), max: (1 << (bits - 1)) - 1 }
            }
            Self::Float { single } => Kind::Float { single, finite: false },
            Self::Decimal { scale, precision: Some(precision @ 1..=MOST_DIGITS) }
                if (0..=precision).contains(&scale) =>
            {
                Kind::Decimal(Some(Digits { precision: precision as u16, scale: scale as u16 }))
            }
            Self::Decimal { .. } | Self::VariableDecimal => Kind::Decimal(None),
            Self::Bits(Some(count @ 1..=64)) => Kind::Bits(count),
            Self::Bytes => Kind::Bytes(Length::Unlimited),
            Self::Geometry { .. } if is_mysql => Kind::Bytes(Length::Unlimited),
            Self::Uuid => Kind::Uuid,
            Self::Json | Self::Object | Self::Geometry { is_point: false } => {
                Kind::Json { nul: true, any_number: true }
            }
            Self::Date | Self::IsoDate => Kind::Date(calendar),
            Self::Time(unit) => Kind::Time { of_day: !is_mysql, precision: unit.precision() },
            Self::IsoTime => Kind::Time { of_day: !is_mysql, precision: 6 },
            Self::Timestamp(unit) => Kind::DateTime { calendar, precision: unit.precision() },
            Self::IsoTimestamp { zoned: false } => Kind::DateTime { calendar, precision: 6 },
            Self::IsoTimestamp { zoned: true } => Kind::Instant { calendar, precision: 6 },
            Self::Verbatim(ref kind) | Self::Untyped { ref kind, .. } => kind.clone(),
            Self::Text | Self::Id => TEXT,
            _ => Kind::Other,
        }
    }

    /// The type in which PostgreSQL keeps what no kind describes.
    pub fn postgres_type(&self) -> Option<&'static str> {
        match self {
            Self::Duration(_) | Self::Interval => Some("interval"),
            Self::ZonedTime => Some("time with time zone"),
            Self::Geometry { is_point: true } => Some("point"),
            Self::Bits(_) => Some("bit varying"),
            _ => None,
        }
    }

    /// Whether the value stands in for one that the source's log has left out.
    #[inline]
    pub fn is_unavailable(&self, value: &[u8]) -> bool {
        const LONGEST: usize = 160;
        if !(UNAVAILABLE.len()..LONGEST).contains(&value.len()) || matches!(self, Self::Verbatim(_))
        {
            return false;
        }
        let is_word = |text: &[u8]| {
            let word = text.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\""));
            [UNAVAILABLE, UNAVAILABLE_BASE64].iter().any(|it| word == Some(it.as_bytes()))
        };
        let is_map = |text: &str| {
            let rest = text.replace(UNAVAILABLE, "").replace(['"', '\\', ' '], "");
            text.matches(UNAVAILABLE).count() == 2 && rest == "{:}"
        };
        match value {
            [b'[', item @ .., b']'] => {
                let is_bytes = |it: Vec<u8>| it == UNAVAILABLE.as_bytes();
                is_word(item)
                    || item.get(1..item.len() - 1) == Some(UNAVAILABLE_UUID.as_bytes())
                    || serde_json::from_slice(value).is_ok_and(is_bytes)
            }
            [b'{', ..] if *self == Self::VariableDecimal => {
                number::Scaled::parse(value).is_ok_and(|it| is_word(it.value.get().as_bytes()))
            }
            [b'{', ..] | [b'"', b'{', ..] => str::from_utf8(value).is_ok_and(is_map),
            _ => is_word(value),
        }
    }

    /// Appends the plain form that `value` has in a column of the kind `to`, but a decimal with the
    /// zeros of its scale. `is_mysql` is as for [`kind`](Self::kind).
    pub fn write(&self, value: &[u8], to: &Kind, is_mysql: bool, out: &mut Vec<u8>) -> Converted {
        match self {
            Self::Verbatim(_) => as_it_is(value, out),
            Self::Untyped { items: Some(items), .. } | Self::Array(items) => {
                array::write(items, value, out)
            }
            Self::Untyped { kind, .. } => {
                untyped::form(kind, value, is_mysql)?.write(value, to, is_mysql, out)
            }
            Self::Boolean => match value {
                b"true" => as_it_is(b"1", out),
                b"false" => as_it_is(b"0", out),
                _ => Err(Unfit("is not a truth value".into())),
            },
            Self::Integer(_) => whole(value).and_then(|_| as_it_is(value, out)),
            Self::Float { single } => number::float(value, *single, to, out),
            Self::Decimal { scale, .. } => number::decimal(value, *scale, out),
            Self::VariableDecimal => {
                let scaled = number::Scaled::parse(value)?;
                number::decimal(scaled.value.get().as_bytes(), scaled.scale, out)
            }
            Self::Bits(count) => number::bits(&bytes(value)?, *count, to, out),
            Self::Bytes => BASE64_STANDARD.decode_vec(&*text(value)?, out).map_err(not_base64),
            Self::Text | Self::Uuid | Self::Json | Self::Interval => string(&text(value)?, to, out),
            Self::Id => id(&text(value)?, out),
            Self::Object => json::normalize(value, false, out),
            Self::Geometry { is_point } => geometry(value, *is_point, to, out),
            Self::Date => moment::date(whole(value)?, out),
            Self::Time(unit) | Self::Duration(unit) => moment::span(whole(value)?, *unit, out),
            Self::Timestamp(unit) => moment::timestamp(whole(value)?, *unit, out),
            Self::IsoDate => moment::iso_date(&text(value)?, out),
            Self::IsoTime => moment::iso_time(&text(value)?, "", out),
            Self::ZonedTime => moment::iso_time(&text(value)?, "+00", out),
            Self::IsoTimestamp { .. } => moment::iso_timestamp(&text(value)?, out),
        }
    }
}

pub(super) fn whole(value: &[u8]) -> Result<i128, Unfit> {
    plain::integer(value).ok_or_else(|| Unfit("is not a whole number".into()))
}

#[inline]
pub(super) fn text(value: &[u8]) -> Result<Cow<'_, str>, Unfit> {
    let text = serde_json::from_slice(value).map(|Text(text)| text);
    text.map_err(|_| Unfit("is not a string of Unicode".into()))
}

pub(super) fn bytes(value: &[u8]) -> Result<Vec<u8>, Unfit> {
    BASE64_STANDARD.decode(&*text(value)?).map_err(not_base64)
}

fn not_base64(_: base64::DecodeError) -> Unfit {
    Unfit("is not Base64".into())
}

fn string(text: &str, to: &Kind, out: &mut Vec<u8>) -> Converted {
    let bytes = text.as_bytes();
    match to {
        Kind::Json { .. } => json::normalize(bytes, false, out),
        Kind::Text { length: Length::Fixed(_), .. } => as_it_is(plain::without_padding(bytes), out),
        Kind::Bytes(_) => Err(Unfit("is text, which may or may not encode the bytes".into())),
        Kind::Decimal(_) => as_it_is(number::special(text).unwrap_or(text).as_bytes(), out),
        _ => as_it_is(bytes, out),
    }
}

/// A string as it is and an ObjectId as its digits, unless that could be taken for another `_id`.
fn id(spelled: &str, out: &mut Vec<u8>) -> Converted {
    let is_digits = |text: &str| text.len() == 24 && text.bytes().all(|it| it.is_ascii_hexdigit());
    let mut id = Vec::new();
    json::normalize(spelled.as_bytes(), false, &mut id)?;
    let digits = id.strip_prefix(br#"{"$oid":""#).and_then(|it| it.strip_suffix(br#""}"#));
    match (digits, text(&id)) {
        (Some(digits), _) => as_it_is(digits, out),
        (_, Ok(text)) if !is_digits(&text) && !text.starts_with('{') => {
            as_it_is(text.as_bytes(), out)
        }
        _ => as_it_is(&[br#"{"_id":"#, &id[..], b"}"].concat(), out),
    }
}

fn geometry(value: &[u8], is_point: bool, to: &Kind, out: &mut Vec<u8>) -> Converted {
    let shape: Shape<'_> =
        serde_json::from_slice(value).map_err(|_| Unfit("is not a geometry".into()))?;
    match (to, shape.x.zip(shape.y)) {
        // As MySQL stores it.
        (Kind::Bytes(_), _) => {
            out.extend(shape.srid.unwrap_or(0).to_le_bytes());
            as_it_is(&bytes(shape.wkb.get().as_bytes())?, out)
        }
        (Kind::Other | Kind::Text { .. }, Some((x, y))) if is_point && shape.srid.is_none() => {
            for (opening, number) in [("(", x), (",", y)] {
                let _ = write!(out, "{opening}");
                number::float(number.get().as_bytes(), false, &Kind::Any, out)?;
            }
            as_it_is(b")", out)
        }
        _ => json::normalize(value, false, out),
    }
}
