//! One field of a document, as the value of a column.

use std::io::Write;

use bson::Decimal128;
use bson::spec::ElementType;
use chrono::{DateTime, Datelike, NaiveTime};
use segue_core::{Cell, Codec, Kind, Length, Unfit};
use segue_mapping::plain::{self, Converted};

use super::ID;
use super::value::Value;
use super::write::{Style, write_hex, write_value};

const UUID_SUBTYPE: u8 = 4;

/// Which of MongoDB's types a column takes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Text,
    Number,
    Boolean,
    Day,
    Instant,
    Bytes,
    Uuid,
    Json,
}

impl Class {
    /// For engines that have no type of that name, or leave types to each value.
    fn named(type_name: &str) -> Self {
        let name = type_name.to_ascii_lowercase();
        let classes: [(&[&str], Self); 7] = [
            (&["bool"], Self::Boolean),
            (&["json"], Self::Json),
            (&["uuid"], Self::Uuid),
            (&["blob", "bytea", "binary"], Self::Bytes),
            (&["time"], Self::Instant),
            (&["date"], Self::Day),
            (&["int", "real", "floa", "doub", "num", "dec"], Self::Number),
        ];
        let found = classes.iter().find(|(words, _)| words.iter().any(|it| name.contains(it)));
        found.map_or(Self::Text, |(_, class)| *class)
    }

    fn of(type_name: &str, kind: &Kind) -> Self {
        match (kind, Self::named(type_name)) {
            (Kind::Any, named)
            | (Kind::Integer { .. }, named @ Self::Boolean)
            | (Kind::Text { .. }, named @ Self::Json) => named,
            (Kind::Boolean, _) => Self::Boolean,
            (Kind::Integer { .. } | Kind::Decimal(_) | Kind::Float { .. }, _) => Self::Number,
            (Kind::Date(_), _) => Self::Day,
            (Kind::DateTime { .. } | Kind::Instant { .. }, _) => Self::Instant,
            (Kind::Bytes(_), _) => Self::Bytes,
            (Kind::Uuid, _) => Self::Uuid,
            (Kind::Json { .. }, _) => Self::Json,
            _ => Self::Text,
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Text => "a string",
            Self::Number => "a number",
            Self::Boolean => "a boolean",
            Self::Day | Self::Instant => "a date",
            Self::Bytes => "binary data",
            Self::Uuid => "a UUID",
            Self::Json => "JSON",
        }
    }
}

/// Decodes the cell that holds the field to a packed cell, which is NULL if the field is missing.
pub struct Field {
    path: String,
    class: Class,
    style: Style,
}

impl Field {
    /// `type_name` is the column's as the spec has it, and `kind` what its server makes of that.
    pub fn new(path: &str, type_name: &str, kind: &Kind, style: Style) -> Self {
        Self { path: path.to_owned(), class: Class::of(type_name, kind), style }
    }

    pub fn kind(type_name: &str) -> Kind {
        match Class::named(type_name) {
            Class::Bytes => Kind::Bytes(Length::Unlimited),
            _ => Kind::Text { length: Length::Unlimited, nul: true },
        }
    }

    fn find<'a>(&self, cell: &'a [u8]) -> Result<Option<Value<'a>>, Unfit> {
        let mut names = self.path.split('.').peekable();
        let is_of_id = names.next_if_eq(&ID).is_some();
        let mut value = if is_of_id { Value::of_cell(cell)? } else { Value::document(cell) };
        for name in names {
            match value.kind {
                ElementType::Array if !name.bytes().all(|byte| byte.is_ascii_digit()) => {
                    let why = format!("has an array where {} needs an object", self.path);
                    return Err(Unfit(why));
                }
                ElementType::Array | ElementType::EmbeddedDocument => {}
                _ => return Ok(None),
            }
            let found = value.fields()?.find(|it| !matches!(it, Ok((own, _)) if *own != name));
            let Some((_, inner)) = found.transpose()? else { return Ok(None) };
            value = inner;
        }
        Ok(Some(value).filter(|value| value.kind != ElementType::Null))
    }

    fn write(&self, value: Value<'_>, out: &mut Vec<u8>) -> Converted {
        let mut digits = itoa::Buffer::new();
        match (self.class, value.kind) {
            (Class::Json, _) => write_value(value, self.style, out)?,
            (Class::Text | Class::Uuid, ElementType::String) => out.extend(value.text()?.bytes()),
            (Class::Text, ElementType::ObjectId) => write_hex(value.bytes, out),
            (Class::Boolean, ElementType::Boolean) => out.push(b'0' + u8::from(value.bytes != [0])),
            (Class::Number, ElementType::Int32) => {
                out.extend(digits.format(i32::from_le_bytes(value.fixed()?)).bytes());
            }
            (Class::Number, ElementType::Int64) => {
                out.extend(digits.format(i64::from_le_bytes(value.fixed()?)).bytes());
            }
            (Class::Number, ElementType::Double) => {
                plain::write_float(f64::from_le_bytes(value.fixed()?), false, out);
            }
            (Class::Number, ElementType::Decimal128) => write_decimal(value.fixed()?, out)?,
            (Class::Day | Class::Instant, ElementType::DateTime) => {
                self.write_date(i64::from_le_bytes(value.fixed()?), out)?;
            }
            (Class::Bytes, ElementType::Binary) => out.extend_from_slice(value.binary()?.1),
            (Class::Uuid | Class::Text, ElementType::Binary)
                if let (UUID_SUBTYPE, bytes) = value.binary()?
                    && bytes.len() == 16 =>
            {
                for group in [0..4, 4..6, 6..8, 8..10, 10..16] {
                    out.extend((group.start > 0).then_some(b'-'));
                    write_hex(&bytes[group], out);
                }
            }
            _ => return Err(self.mismatch(value)),
        }
        Ok(())
    }

    /// A day keeps any time but midnight, for which its column then refuses it.
    fn write_date(&self, milliseconds: i64, out: &mut Vec<u8>) -> Converted {
        let too_far = || Unfit(format!("has a date at {} that is out of range", self.path));
        let date = DateTime::from_timestamp_millis(milliseconds).ok_or_else(too_far)?;
        let (is_common_era, year) = date.year_ce();
        _ = write!(out, "{year:04}-{:02}-{:02}", date.month(), date.day());
        if self.class == Class::Instant || date.time() != NaiveTime::MIN {
            let start = out.len();
            _ = write!(out, " {}", date.time());
            out.truncate(start + plain::without_spare_zeros(&out[start..]).len());
        }
        plain::as_it_is(if is_common_era { b"" } else { b" BC" }, out)
    }

    fn mismatch(&self, value: Value<'_>) -> Unfit {
        const SHOWN_CHARACTERS: usize = 80;
        let mut json = Vec::new();
        _ = write_value(value, Style::Ordered, &mut json);
        let shown: String = String::from_utf8_lossy(&json).chars().take(SHOWN_CHARACTERS).collect();
        Unfit(format!("has {shown} at {}, which is not {}", self.path, self.class.noun()))
    }
}

fn write_decimal(bytes: [u8; 16], out: &mut Vec<u8>) -> Converted {
    let (text, start) = (Decimal128::from_bytes(bytes).to_string(), out.len());
    if !text.ends_with(|last: char| last.is_ascii_digit()) {
        return plain::as_it_is(text.as_bytes(), out);
    }
    plain::json::normalize(text.as_bytes(), false, out)?;
    out.truncate(start + plain::without_spare_zeros(&out[start..]).len());
    Ok(())
}

impl Codec for Field {
    fn decode(&self, cell: &[u8], out: &mut Vec<u8>) -> Converted {
        let Some(value) = self.find(cell)? else {
            Cell::Null.write(out);
            return Ok(());
        };
        Cell::write_with(out, |out| self.write(value, out))
    }

    fn encode(&self, _: &[u8], _: &mut Vec<u8>) -> Converted {
        Err(Unfit(format!("is a copy of {}, and is written with its document", self.path)))
    }
}
