//! The integers and strings that events are made of.

use bytes::Buf;

use crate::Malformed;

pub trait Input<'a> {
    fn bytes(&mut self, length: usize) -> Result<&'a [u8], Malformed>;

    #[inline]
    fn little(&mut self, length: usize) -> Result<u64, Malformed> {
        self.bytes(length).map(little_endian)
    }

    /// An integer of one, three, four or nine bytes.
    fn packed(&mut self) -> Result<usize, Malformed> {
        let value = match self.little(1)? {
            252 => self.little(2)?,
            253 => self.little(3)?,
            254 => self.little(8)?,
            251 | 255 => return Err(Malformed),
            small => small,
        };
        usize::try_from(value).map_err(|_| Malformed)
    }

    fn packed_bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.packed()?;
        self.bytes(length)
    }

    /// An integer whose first byte has a low one bit for each byte that follows.
    fn unary(&mut self) -> Result<u64, Malformed> {
        let first = self.little(1)?;
        let more = first.trailing_ones();
        let rest = self.little(more as usize)?;
        Ok(if more == 8 { rest } else { (rest << 8 | first) >> (more + 1) })
    }
}

impl<'a> Input<'a> for &'a [u8] {
    #[inline]
    fn bytes(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.split_off(..length).ok_or(Malformed)
    }
}

#[inline]
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte))
}

#[inline]
pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |value, byte| value << 8 | u64::from(*byte))
}

#[inline]
pub fn signed(mut bytes: &[u8]) -> Result<i64, Malformed> {
    let unused = 64 - 8 * bytes.len() as u32;
    Ok((bytes.try_get_uint_le(bytes.len())? as i64) << unused >> unused)
}

#[inline]
pub fn write_integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// Writes at least `width` digits.
#[inline]
pub fn write_padded(value: u64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value).as_bytes();
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
}
