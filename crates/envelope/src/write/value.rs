//! One value in one of Debezium's types.

use std::io::Write;

use segue_core::Unfit;
use segue_mapping::plain::{self, Converted};

use super::form::Form;
use super::{number, text, time};
use crate::UNAVAILABLE;

/// Starts a point in well-known binary: the byte order, and the type.
const POINT_HEADER: [u8; 5] = [1, 1, 0, 0, 0];

/// Whether this JSON stands for a value that the log left out.
pub fn is_placeholder(json: &str) -> bool {
    const IN_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
    [UNAVAILABLE, IN_BASE64].contains(&json.trim_matches(['[', '"', ']']))
}

impl Form {
    /// `spare` are buffers to work in: one, and another for an array.
    pub fn write(&self, value: &[u8], spare: &mut [Vec<u8>], out: &mut Vec<u8>) -> Converted {
        let (work, spare) = spare.split_first_mut().expect("arrays have no arrays as elements");
        match self {
            Self::Boolean => {
                let is_true = matches!(value, b"1" | b"t" | b"true" | b"b'1'");
                out.extend_from_slice(if is_true { b"true" } else { b"false" });
            }
            Self::Integer { .. } | Self::Year => number::integer(value, out)?,
            Self::Float { single } => number::float(value, *single, out)?,
            Self::Decimal { scale, .. } => number::decimal(value, (*scale).into(), work, out)?,
            Self::VariableDecimal => number::variable_decimal(value, work, out)?,
            Self::Text(_) | Self::Labels { .. } => text::utf8(value, out)?,
            Self::Bytes => text::bytes(value, out),
            Self::HexBytes => {
                let digit = |digit: u8| (digit & 15) + 9 * (digit >> 6);
                let pairs = value.get(2..).unwrap_or_default().as_chunks().0;
                work.clear();
                work.extend(pairs.iter().map(|[high, low]| digit(*high) << 4 | digit(*low)));
                text::bytes(work, out);
            }
            Self::BitString { .. } => number::bit_string(value, work, out),
            Self::BitNumber { length } => number::bit_number(value, *length, out)?,
            Self::Date => time::date(value, out)?,
            Self::Timestamp(unit) => time::timestamp(value, *unit, out)?,
            Self::Instant { digits } => time::instant(value, *digits, out)?,
            Self::Time(unit) => time::time(value, *unit, out)?,
            Self::ZonedTime => time::zoned_time(value, out)?,
            Self::Interval => time::interval(value, out)?,
            Self::Geometry { is_point } => {
                let (system, shape) = value.split_first_chunk().ok_or_else(no_shape)?;
                geometry(shape, u32::from_le_bytes(*system), *is_point, work, out)?;
            }
            Self::Point => {
                let numbers = value.split(|byte| b"(,)".contains(byte)).filter(|it| !it.is_empty());
                work.clear();
                work.extend(POINT_HEADER);
                for number in numbers {
                    work.extend(plain::parse_float(number)?.to_le_bytes());
                }
                geometry(work, 0, true, &mut Vec::new(), out)?;
            }
            Self::Array(element) => array(value, element, work, spare, out)?,
        }
        Ok(())
    }

    /// The value that Debezium puts where it needs one and has none.
    pub fn zero(&self) -> &'static [u8] {
        match self {
            Self::Text(Some("Uuid")) => b"00000000-0000-0000-0000-000000000000",
            Self::Text(Some("Json")) => b"{}",
            Self::Text(_) | Self::Labels { .. } | Self::Bytes | Self::HexBytes => b"",
            Self::Date | Self::Timestamp(_) | Self::Instant { .. } => b"1970-01-01",
            Self::Geometry { .. } => b"\0\0\0\0\x01\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0",
            Self::Point => b"(0,0)",
            Self::Array(_) => b"{}",
            _ => b"0",
        }
    }

    /// What stands for a value that the log left out, if the type has room for it.
    pub fn placeholder(&self) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        match self {
            Self::Text(None | Some("Json" | "Xml" | "Tsvector")) => {
                text::string(UNAVAILABLE, &mut out);
            }
            Self::Bytes | Self::HexBytes => text::bytes(UNAVAILABLE.as_bytes(), &mut out),
            Self::Array(element) => out = [b"[", &element.placeholder()?[..], b"]"].concat(),
            _ => return None,
        }
        Some(out)
    }
}

fn no_shape() -> Unfit {
    Unfit("is not a shape".into())
}

fn geometry(
    shape: &[u8],
    system: u32,
    is_point: bool,
    work: &mut Vec<u8>,
    out: &mut Vec<u8>,
) -> Converted {
    out.push(b'{');
    if is_point {
        let coordinates = shape.strip_prefix(&POINT_HEADER).ok_or_else(no_shape)?.as_chunks().0;
        for (name, bytes) in ["x", "y"].into_iter().zip(coordinates) {
            work.clear();
            plain::write_float(f64::from_le_bytes(*bytes), false, work);
            let _ = write!(out, "\"{name}\":");
            number::float(work, false, out)?;
            out.push(b',');
        }
    }
    out.extend_from_slice(br#""wkb":"#);
    text::bytes(shape, out);
    out.extend_from_slice(br#","srid":"#);
    match system {
        0 => out.extend_from_slice(b"null"),
        system => text::integer(system, out),
    }
    plain::as_it_is(if is_point { b"}" } else { br#","extensions":null}"# }, out)
}

/// From such as `{1,NULL,"a \" b"}`.
fn array(
    value: &[u8],
    form: &Form,
    element: &mut Vec<u8>,
    spare: &mut [Vec<u8>],
    out: &mut Vec<u8>,
) -> Converted {
    let mut rest = match value {
        [b'{', inner @ .., b'}'] if !inner.starts_with(b"{") => inner.iter().copied(),
        _ => return Err(Unfit("is not an array of one dimension that starts at 1".into())),
    };
    out.push(b'[');
    while rest.len() > 0 {
        let (mut in_quotes, mut was_quoted) = (false, false);
        element.clear();
        while let Some(byte) = rest.next() {
            match byte {
                b'"' => (in_quotes, was_quoted) = (!in_quotes, true),
                b'\\' => element.extend(rest.next()),
                b',' if !in_quotes => break,
                byte => element.push(byte),
            }
        }
        match &element[..] {
            b"NULL" if !was_quoted => out.extend_from_slice(b"null"),
            element => form.write(element, spare, out)?,
        }
        out.extend((rest.len() > 0).then_some(b','));
    }
    plain::as_it_is(b"]", out)
}
