//! Integers and strings inside a packet.

use bytes::{Buf, BufMut};

use crate::Malformed;

/// A length-encoded integer.
pub fn get_length(input: &mut &[u8]) -> Result<u64, Malformed> {
    Ok(match input.try_get_u8()? {
        small @ ..=0xfa => small.into(),
        0xfc => input.try_get_uint_le(2)?,
        0xfd => input.try_get_uint_le(3)?,
        0xfe => input.try_get_u64_le()?,
        _ => return Err(Malformed),
    })
}

/// A length-encoded string.
pub fn get_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let length = usize::try_from(get_length(input)?).map_err(|_| Malformed)?;
    input.split_off(..length).ok_or(Malformed)
}

/// A string that ends at a NUL, or with the packet.
pub fn get_terminated<'a>(input: &mut &'a [u8]) -> &'a [u8] {
    let (text, rest) = input.split_at(input.iter().position(|&b| b == 0).unwrap_or(input.len()));
    *input = rest.get(1..).unwrap_or_default();
    text
}

pub fn put_length(out: &mut Vec<u8>, number: u64) {
    let (marker, bytes) = match number {
        ..0xfb => return out.push(number as u8),
        0xfb..=0xffff => (0xfc, 2),
        0x1_0000..=0xff_ffff => (0xfd, 3),
        _ => (0xfe, 8),
    };
    out.push(marker);
    out.put_uint_le(number, bytes);
}

pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_length(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

pub fn put_terminated(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(bytes);
    out.push(0);
}
