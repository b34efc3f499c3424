//! PostgreSQL's protocol 3.0, as one who stands between a client and a server needs it.

pub mod backend;
pub mod frontend;
mod greeting;
#[cfg(test)]
mod tests;

use bytes::{Buf, BufMut};

pub use self::greeting::{Greeting, MAX_GREETING_BYTES};
use crate::Malformed;

pub const HEADER_BYTES: usize = 5;
/// The server's own allocation limit.
pub const MAX_BODY_BYTES: usize = 1 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header {
    pub tag: u8,
    pub body_bytes: usize,
}

impl Header {
    /// The header that `bytes` start with, once it has arrived.
    pub fn peek(bytes: &[u8]) -> Result<Option<Self>, Malformed> {
        let Some(&[tag, length @ ..]) = bytes.first_chunk::<HEADER_BYTES>() else {
            return Ok(None);
        };
        match (u32::from_be_bytes(length) as usize).checked_sub(4) {
            Some(body_bytes @ ..=MAX_BODY_BYTES) => Ok(Some(Self { tag, body_bytes })),
            _ => Err(Malformed),
        }
    }

    pub fn message_bytes(self) -> usize {
        HEADER_BYTES + self.body_bytes
    }

    /// The body of the message that `bytes` start with, once all of it has arrived.
    pub fn body(self, bytes: &[u8]) -> Option<&[u8]> {
        bytes.get(HEADER_BYTES..self.message_bytes())
    }
}

/// Appends a message whose body `fill` writes.
pub fn write(out: &mut Vec<u8>, tag: u8, fill: impl FnOnce(&mut Vec<u8>)) {
    out.push(tag);
    let start = out.len();
    out.put_u32(0);
    fill(out);
    let length = (out.len() - start) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

pub fn take_string<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let text = std::ffi::CStr::from_bytes_until_nul(bytes).map_err(|_| Malformed)?.to_bytes();
    bytes.advance(text.len() + 1);
    Ok(text)
}

fn put_string(out: &mut Vec<u8>, text: &[u8]) {
    out.extend_from_slice(text);
    out.push(0);
}

/// Reads a 16-bit count and that many items.
fn take_list<'a, T>(
    bytes: &mut &'a [u8],
    mut take: impl FnMut(&mut &'a [u8]) -> Result<T, Malformed>,
) -> Result<Vec<T>, Malformed> {
    (0..bytes.try_get_u16()?).map(|_| take(bytes)).collect()
}

fn take_value<'a>(bytes: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Malformed> {
    match usize::try_from(bytes.try_get_i32()?) {
        Ok(length) => bytes.split_off(..length).map(Some).ok_or(Malformed),
        Err(_) => Ok(None),
    }
}

fn put_values(out: &mut Vec<u8>, values: &[Option<impl AsRef<[u8]>>]) {
    out.put_u16(values.len() as u16);
    for value in values {
        let value = value.as_ref().map(AsRef::as_ref);
        out.put_i32(value.map_or(-1, |bytes| bytes.len() as i32));
        out.extend_from_slice(value.unwrap_or_default());
    }
}

fn take_types(bytes: &mut &[u8]) -> Result<Vec<u32>, Malformed> {
    take_list(bytes, |bytes| Ok(bytes.try_get_u32()?))
}

fn put_types(out: &mut Vec<u8>, types: &[u32]) {
    out.put_u16(types.len() as u16);
    types.iter().for_each(|&oid| out.put_u32(oid));
}
