//! From a stored value to its cell.

use std::io::Write;
use std::net::Ipv4Addr;

use bytes::Buf;

use super::compression::inflate_column;
use super::declared::Declared;
use super::gtid::Uuid;
use super::input::{big_endian, little_endian, signed, write_integer};
use super::table_map::Stored;
use super::{decimal, json, json_diff, temporal};
use crate::Malformed;

/// Appends a field of a row image. `declared` must fit `stored`.
#[inline]
pub fn write_value(
    declared: &Declared,
    stored: Stored,
    mut bytes: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    match (stored, declared) {
        (Stored::Integer { .. }, Declared::Unsigned { .. }) => {
            write_integer(little_endian(bytes), out);
        }
        (Stored::Integer { .. }, _) => write_integer(signed(bytes)?, out),
        (Stored::Float, _) => write_float(bytes.try_get_f32_le()?.into(), out),
        (Stored::Double, _) => write_float(bytes.try_get_f64_le()?, out),
        (Stored::Decimal { precision, scale }, _) => decimal::write(bytes, precision, scale, out)?,
        (Stored::Bit { .. }, _) => write_integer(big_endian(bytes), out),
        (Stored::Year, _) => match little_endian(bytes) {
            0 => out.push(b'0'),
            year => write_integer(1900 + year, out),
        },
        (Stored::Date, _) => temporal::write_stored_date(bytes, out),
        (Stored::Time { digits }, _) => {
            temporal::write_time(temporal::unpack(bytes, 3), digits, out);
        }
        (Stored::DateTime { digits }, _) => {
            temporal::write_date_time(temporal::unpack(bytes, 5), digits, out);
        }
        (Stored::Timestamp { digits }, _) => temporal::write_stored_timestamp(bytes, digits, out),
        (Stored::Padded { bytes: length }, Declared::Binary) => {
            out.extend_from_slice(bytes);
            out.resize(out.len() + usize::from(length).saturating_sub(bytes.len()), 0);
        }
        (Stored::Padded { .. }, Declared::Uuid) => {
            write!(out, "{}", Uuid(u128::from_be_bytes(padded(bytes)?)))?;
        }
        (Stored::Padded { .. }, Declared::Inet4) => {
            write!(out, "{}", Ipv4Addr::from(padded::<4>(bytes)?))?;
        }
        (Stored::Padded { .. }, Declared::Inet6) => write_inet6(padded(bytes)?, out)?,
        (Stored::Padded { .. } | Stored::Bytes { .. }, _) => out.extend_from_slice(bytes),
        (Stored::Compressed { .. }, _) => inflate_column(bytes, out)?,
        (Stored::Json { .. }, _) => json::Value::document(bytes).write(out, 0)?,
        (Stored::Enum { .. }, Declared::Enum(labels)) => {
            if let Some(index) = (little_endian(bytes) as usize).checked_sub(1) {
                out.extend_from_slice(labels.get(index).ok_or(Malformed)?);
            }
        }
        (Stored::Set { .. }, Declared::Set(labels)) => {
            let (mut members, start) = (little_endian(bytes), out.len());
            while members != 0 {
                let label = labels.get(members.trailing_zeros() as usize).ok_or(Malformed)?;
                out.extend((out.len() > start).then_some(b','));
                out.extend_from_slice(label);
                members &= members - 1;
            }
        }
        (Stored::Enum { .. } | Stored::Set { .. }, _) => return Err(Malformed),
    }
    Ok(())
}

fn write_float(value: f64, out: &mut Vec<u8>) {
    write!(out, "{value:e}").expect("a vector takes all bytes");
}

/// Appends the JSON document that `edits` make of the stored one.
pub fn write_patched_json(stored: &[u8], edits: &[u8], out: &mut Vec<u8>) -> Result<(), Malformed> {
    json_diff::apply(json::Value::document(stored), edits)?.write(out)
}

fn padded<const N: usize>(bytes: &[u8]) -> Result<[u8; N], Malformed> {
    let mut whole = [0; N];
    whole.get_mut(..bytes.len()).ok_or(Malformed)?.copy_from_slice(bytes);
    Ok(whole)
}

/// Unlike the standard, MariaDB shortens a single zero too, and has two forms that end in IPv4.
fn write_inet6(bytes: [u8; 16], out: &mut Vec<u8>) -> Result<(), Malformed> {
    let words = std::net::Ipv6Addr::from(bytes).segments();
    let zeros_at = |start: usize| words[start..].iter().take_while(|word| **word == 0).count();
    let start = (0..8).rev().max_by_key(|start| zeros_at(*start)).unwrap_or(0);
    let gap = start..start + zeros_at(start);
    if gap == (0..6) || (gap == (0..5) && words[5] == 0xffff) {
        let prefix = if gap.end == 5 { "ffff:" } else { "" };
        return Ok(write!(out, "::{prefix}{}", Ipv4Addr::from(padded::<4>(&bytes[12..])?))?);
    }
    for (index, word) in words.iter().enumerate() {
        if !gap.contains(&index) {
            write!(out, "{}{word:x}", if index == 0 || index == gap.end { "" } else { ":" })?;
        } else if index == gap.start {
            out.extend_from_slice(b"::");
        }
    }
    Ok(())
}
