//! MySQL's binary JSON, printed as the server prints it.

use std::io::Write;

use bytes::Buf;

use super::input::{Input, signed, write_integer};
use super::{decimal, temporal};
use crate::Malformed;

/// The server allows 100.
const DEEPEST: u32 = 200;
const LITERAL: u8 = 4;
const BASE64: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const BASE64_LINE_BYTES: usize = 57;

/// A value's type, and bytes that begin with it.
#[derive(Debug, Clone, Copy)]
pub struct Value<'a> {
    code: u8,
    bytes: &'a [u8],
}

/// An item of an array, whose key is empty, or a member of an object.
pub type Entry<'a, T> = (&'a [u8], T);

impl<'a> Value<'a> {
    pub fn document(bytes: &'a [u8]) -> Self {
        match bytes.split_first() {
            Some((code, bytes)) => Self { code: *code, bytes },
            // What a lenient server stores in a NOT NULL column that was given nothing.
            None => Self { code: LITERAL, bytes: &[0] },
        }
    }

    pub fn is_object(self) -> bool {
        self.code < 2
    }

    pub fn is_container(self) -> bool {
        self.code < 4
    }

    /// Of a container.
    pub fn entries(
        self,
    ) -> Result<impl Iterator<Item = Result<Entry<'a, Self>, Malformed>>, Malformed> {
        let width = if self.code & 1 == 0 { 2 } else { 4 };
        let mut values = self.bytes;
        let count = values.little(width)? as usize;
        values.bytes(width)?;
        let mut keys = values.bytes(if self.is_object() { count * (width + 2) } else { 0 })?;
        let at = move |offset: u64| self.bytes.get(offset as usize..).ok_or(Malformed);
        Ok((0..count).map(move |_| {
            let mut key: &[u8] = &[];
            if self.is_object() {
                key = at(keys.little(width)?)?.bytes(keys.little(2)? as usize)?;
            }
            let (code, mut slot) = (values.try_get_u8()?, values.bytes(width)?);
            let is_inline = matches!(code, 4..=6) || (width == 4 && matches!(code, 7 | 8));
            Ok((key, Self { code, bytes: if is_inline { slot } else { at(slot.little(width)?)? } }))
        }))
    }

    pub fn write(self, out: &mut Vec<u8>, depth: u32) -> Result<(), Malformed> {
        let mut bytes = self.bytes;
        match self.code {
            0..=3 if depth < DEEPEST => {
                let write = |value: Self, out: &mut Vec<u8>| value.write(out, depth + 1);
                write_container(self.is_object(), self.entries()?, write, out)?;
            }
            LITERAL => {
                let word = ["null", "true", "false"].get(bytes.little(1)? as usize);
                out.extend_from_slice(word.ok_or(Malformed)?.as_bytes());
            }
            5 | 7 | 9 => write_integer(signed(bytes.bytes(2 << ((self.code - 5) / 2))?)?, out),
            6 | 8 | 10 => write_integer(bytes.little(2 << ((self.code - 6) / 2))?, out),
            11 => write_double(bytes.try_get_f64_le()?, out)?,
            12 => write_string(counted(bytes)?, out)?,
            15 => write_opaque(bytes.try_get_u8()?, counted(bytes)?, out)?,
            _ => return Err(Malformed),
        }
        Ok(())
    }
}

pub fn write_container<'a, T>(
    is_object: bool,
    entries: impl Iterator<Item = Result<Entry<'a, T>, Malformed>>,
    write: impl Fn(T, &mut Vec<u8>) -> Result<(), Malformed>,
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    out.push(if is_object { b'{' } else { b'[' });
    for (index, entry) in entries.enumerate() {
        let (key, value) = entry?;
        if index > 0 {
            out.extend_from_slice(b", ");
        }
        if is_object {
            write_string(key, out)?;
            out.extend_from_slice(b": ");
        }
        write(value, out)?;
    }
    out.push(if is_object { b'}' } else { b']' });
    Ok(())
}

/// Bytes after a length that takes seven bits from each of its own.
fn counted(mut bytes: &[u8]) -> Result<&[u8], Malformed> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let byte = bytes.little(1)?;
        length |= (byte & 0x7f) << shift;
        if byte < 0x80 {
            return bytes.bytes(length as usize);
        }
    }
    Err(Malformed)
}

fn write_double(value: f64, out: &mut Vec<u8>) -> Result<(), Malformed> {
    let size = value.abs();
    if size != 0.0 && (size < 1e-15 || (size >= 1e15 && size.fract() == 0.0)) {
        write!(out, "{value:e}")?;
    } else {
        write!(out, "{value}{}", if size.fract() == 0.0 { ".0" } else { "" })?;
    }
    Ok(())
}

fn write_string(text: &[u8], out: &mut Vec<u8>) -> Result<(), Malformed> {
    out.push(b'"');
    for &byte in text {
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            8..=10 | 12 | 13 => out.extend([b'\\', b"btn fr"[usize::from(byte - 8)]]),
            ..0x20 => write!(out, "\\u{byte:04x}")?,
            _ => out.push(byte),
        }
    }
    out.push(b'"');
    Ok(())
}

/// A value of an SQL type, which `code` names as a table map would.
fn write_opaque(code: u8, mut bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Malformed> {
    if code == 246 {
        let (precision, scale) = (bytes.try_get_u8()?, bytes.try_get_u8()?);
        return decimal::write(bytes, precision, scale, out);
    }
    out.push(b'"');
    match code {
        7 | 12 => temporal::write_date_time(bytes.try_get_i64_le()?, 6, out),
        10 => temporal::write_date(bytes.try_get_i64_le()?, out),
        11 => temporal::write_time(bytes.try_get_i64_le()?, 6, out),
        _ => {
            write!(out, "base64:type{code}:")?;
            for (index, line) in bytes.chunks(BASE64_LINE_BYTES).enumerate() {
                out.extend_from_slice(if index > 0 { br"\n" } else { b"" });
                line.chunks(3).for_each(|group| write_base64(group, out));
            }
        }
    }
    out.push(b'"');
    Ok(())
}

fn write_base64(group: &[u8], out: &mut Vec<u8>) {
    let bits = (super::input::big_endian(group) << (8 * (3 - group.len()))) as usize;
    let digit = |index: usize| BASE64[bits >> (18 - 6 * index) & 63];
    out.extend((0..4).map(|index| if index <= group.len() { digit(index) } else { b'=' }));
}
