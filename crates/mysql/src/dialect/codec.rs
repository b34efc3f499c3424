//! Between MySQL's cells and the plain form of values.

mod charset;

use std::io::Write;

use segue_core::{Calendar, Codec, Column, Digits, Kind, Length, Unfit};
use segue_mapping::plain::{self, as_it_is};

use crate::catalog::{Attribute, Class};

pub fn kind(column: &Column) -> Kind {
    let attribute = Attribute::new(&column.name, &column.type_name, None);
    let (name, sizes) = (attribute.data_type.as_str(), sizes(&column.type_name));
    let size = |unstated| sizes.first().copied().unwrap_or(unstated);
    let bits = match name {
        _ if name.starts_with("tiny") => 8,
        "smallint" | "text" | "blob" => 16,
        _ if name.starts_with("medium") => 24,
        "bigint" => 64,
        _ => 32,
    };
    let length = match name {
        "char" | "binary" => Length::Fixed(size(1)),
        "varchar" | "varbinary" => Length::UpTo(size(0)),
        _ if bits >= 32 => Length::Unlimited,
        _ if charset_of(column).is_some_and(|charset| charset.starts_with("utf8")) => {
            Length::UpToBytes((1 << bits) - 1)
        }
        _ => Length::UpTo((1 << bits) - 1),
    };
    let precision = size(0) as u8;
    match (attribute.class, name) {
        (Class::Integer, _) if attribute.is_unsigned => {
            Kind::Integer { min: 0, max: (1 << bits) - 1 }
        }
        (Class::Integer, _) => {
            Kind::Integer { min: -(1 << (bits - 1)), max: (1 << (bits - 1)) - 1 }
        }
        (Class::Year, _) => Kind::Integer { min: 0, max: 2155 },
        (Class::Bit, _) => Kind::Bits(size(1) as u32),
        (Class::Decimal, _) => {
            let scale = sizes.get(1).map_or(0, |scale| *scale as u16);
            Kind::Decimal(Some(Digits { precision: size(10) as u16, scale }))
        }
        (Class::Float, _) => Kind::Float { single: name == "float", finite: true },
        (Class::Temporal, "date") => Kind::Date(Calendar::FourDigits),
        (Class::Temporal, "time") => Kind::Time { of_day: false, precision },
        (Class::Temporal, "datetime") => {
            Kind::DateTime { calendar: Calendar::FourDigits, precision }
        }
        (Class::Temporal, _) => Kind::Instant { calendar: Calendar::Unix32, precision },
        (Class::Text, _) => Kind::Text { length, nul: true },
        (Class::Bytes | Class::Spatial, _) => Kind::Bytes(length),
        (Class::Enum, _) => Kind::Enum(attribute.labels),
        (Class::Set, _) => Kind::Set(attribute.labels),
        (Class::Json, _) => Kind::Json { nul: true, any_number: false },
        (Class::Printed, "uuid") => Kind::Uuid,
        (Class::Printed, _) => Kind::Other,
    }
}

pub fn codec(column: &Column, _other: &Kind) -> Option<Box<dyn Codec>> {
    match kind(column) {
        Kind::Integer { .. } if column.type_name == "year" => {
            plain::codec(as_it_is, |plain, out| match plain::integer(plain) {
                Some(1..=1900) => Err(Unfit("is not a year from 1901 to 2155".into())),
                _ => as_it_is(plain, out),
            })
        }
        Kind::Decimal(digits) => plain::fraction(digits.map(|digits| digits.scale.into())),
        Kind::Float { single, .. } => {
            let rounded = float_digits(&column.type_name).map(|digits| Kind::Decimal(Some(digits)));
            plain::codec(
                move |cell, out| {
                    plain::parse_float(cell).map(|it| plain::write_float(it, single, out))
                },
                move |plain, out| {
                    rounded.iter().try_for_each(|kind| segue_mapping::fit(plain, kind))?;
                    let value: f64 = if single {
                        plain::parse_single(plain)?.into()
                    } else {
                        plain::parse_float(plain)?
                    };
                    write!(out, "{value:e}").map_err(|error| Unfit(error.to_string()))
                },
            )
        }
        Kind::Time { precision, .. }
        | Kind::DateTime { precision, .. }
        | Kind::Instant { precision, .. } => plain::fraction(Some(precision.into())),
        Kind::Text { .. } => charset::codec(charset_of(column)?),
        Kind::Json { .. } => plain::json::codec(),
        _ => None,
    }
}

/// The cell that stands for no value, in a column of this type that cannot be NULL.
pub fn zero(column: &Column) -> Option<Vec<u8>> {
    let (plain, mut cell) = match kind(column) {
        Kind::Enum(_) => return Some(Vec::new()),
        Kind::Date(_) => ("0000-00-00", Vec::new()),
        Kind::DateTime { .. } | Kind::Instant { .. } => ("0000-00-00 00:00:00", Vec::new()),
        _ => return None,
    };
    match codec(column, &Kind::Any) {
        Some(codec) => codec.encode(plain.as_bytes(), &mut cell).ok().map(|()| cell),
        None => Some(plain.into()),
    }
}

/// What a `FLOAT(M,D)` or `DOUBLE(M,D)` rounds its values to.
pub fn float_digits(type_name: &str) -> Option<Digits> {
    let [precision, scale] = sizes(type_name)[..] else { return None };
    Some(Digits { precision: precision as u16, scale: scale as u16 })
}

/// The numbers in a type's parentheses.
fn sizes(type_name: &str) -> Vec<u64> {
    let within = type_name.split(['(', ')']).nth(1).unwrap_or_default();
    within.split(',').map_while(|size| size.parse().ok()).collect()
}

fn charset_of(column: &Column) -> Option<&str> {
    column.type_name.rsplit_once(" character set ").map(|(_, charset)| charset)
}
