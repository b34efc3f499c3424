//! Between the text that PostgreSQL prints and the plain form of values.

use std::io::Write;

use segue_core::{Calendar, Codec, Digits, Kind, Length, Unfit};
use segue_mapping::plain::{self, as_it_is};

use crate::catalog::Attribute;

/// Modifiers of character types and `numeric` include the length of a value's header.
const HEADER: i32 = 4;

pub fn kind(attribute: &Attribute) -> Kind {
    let modifier = attribute.base_modifier;
    let integer = |max: i128| Kind::Integer { min: -max - 1, max };
    let text = |length: fn(u64) -> Length| Kind::Text {
        length: u64::try_from(modifier - HEADER).map_or(Length::Unlimited, length),
        nul: false,
    };
    let (calendar, precision) = (Calendar::Wide, u8::try_from(modifier).unwrap_or(6));
    match attribute.base_type.as_str() {
        "boolean" => Kind::Boolean,
        "smallint" => integer(i16::MAX.into()),
        "integer" => integer(i32::MAX.into()),
        "bigint" => integer(i64::MAX.into()),
        "numeric" if modifier < HEADER => Kind::Decimal(None),
        "numeric" => {
            let (precision, scale) =
                (((modifier - HEADER) >> 16) as u16, (modifier - HEADER) as u16);
            // A negative scale, or one beyond the precision, is PostgreSQL's alone.
            if scale <= precision {
                Kind::Decimal(Some(Digits { precision, scale }))
            } else {
                Kind::Other
            }
        }
        "real" => Kind::Float { single: true, finite: false },
        "double precision" => Kind::Float { single: false, finite: false },
        "\"bit\"" | "bit" if (1..=64).contains(&modifier) => Kind::Bits(modifier as u32),
        "text" | "json" | "character varying" => text(Length::UpTo),
        "bpchar" => text(Length::Fixed),
        "bytea" => Kind::Bytes(Length::Unlimited),
        "uuid" => Kind::Uuid,
        "jsonb" => Kind::Json { nul: false, any_number: true },
        "date" => Kind::Date(calendar),
        "timestamp without time zone" => Kind::DateTime { calendar, precision },
        "timestamp with time zone" => Kind::Instant { calendar, precision },
        "time without time zone" => Kind::Time { of_day: true, precision },
        _ => attribute.labels.clone().map_or(Kind::Other, Kind::Enum),
    }
}

pub fn codec(kind: &Kind) -> Option<Box<dyn Codec>> {
    match *kind {
        Kind::Boolean => plain::codec(
            |cell, out| as_it_is(if cell == b"t" { b"1" } else { b"0" }, out),
            |plain, out| as_it_is(if plain == b"1" { b"t" } else { b"f" }, out),
        ),
        Kind::Decimal(digits) => plain::fraction(digits.map(|digits| digits.scale.into())),
        Kind::Float { single, .. } => {
            plain::codec(move |cell, out| plain::respell_float(cell, single, out), as_it_is)
        }
        Kind::Bits(count) => plain::codec(
            |cell, out| {
                let value =
                    cell.iter().fold(0u64, |value, digit| value << 1 | u64::from(digit & 1));
                write!(out, "{value}").map_err(unfit)
            },
            move |plain, out| {
                write!(out, "{:01$b}", plain::integer(plain).unwrap_or(0), count as usize)
                    .map_err(unfit)
            },
        ),
        Kind::Text { length: Length::Fixed(width), .. } => plain::codec(
            |cell, out| as_it_is(plain::without_padding(cell), out),
            move |plain, out| pad(plain, width, out),
        ),
        Kind::Bytes(_) => plain::codec(
            |cell, out| {
                let (digits, start) = (cell.get(2..).unwrap_or_default(), out.len());
                out.resize(start + digits.len() / 2, 0);
                hex::decode_to_slice(digits, &mut out[start..]).map_err(unfit)
            },
            |plain, out| {
                out.extend_from_slice(br"\x");
                let start = out.len();
                out.resize(start + plain.len() * 2, 0);
                hex::encode_to_slice(plain, &mut out[start..]).map_err(unfit)
            },
        ),
        Kind::Json { .. } => plain::json::codec(),
        // Sessions are in UTC, so the zone is always this one, and need not be written.
        Kind::Instant { .. } => plain::codec(
            |cell, out| {
                let Some(zone) = cell.iter().position(|byte| *byte == b'+') else {
                    return as_it_is(cell, out);
                };
                out.extend_from_slice(&cell[..zone]);
                as_it_is(&cell[zone + "+00".len()..], out)
            },
            as_it_is,
        ),
        _ => None,
    }
}

fn pad(text: &[u8], width: u64, out: &mut Vec<u8>) -> plain::Converted {
    let characters = text.iter().filter(|byte| !(0x80..0xc0).contains(*byte)).count();
    out.extend_from_slice(text);
    out.resize(out.len() + (width as usize).saturating_sub(characters), b' ');
    Ok(())
}

fn unfit(error: impl ToString) -> Unfit {
    Unfit(error.to_string())
}
