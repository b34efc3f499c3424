//! Decimals, which are stored as groups of nine digits on either side of the point.

use super::input::{Input, big_endian, write_integer, write_padded};
use crate::Malformed;

/// Columns have up to 65, but a number inside a JSON document may have more.
pub const MOST_DIGITS: u8 = 81;
const GROUP_DIGITS: u8 = 9;
const BYTES_FOR_DIGITS: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

pub fn size(precision: u8, scale: u8) -> usize {
    let side = |digits: u8| {
        usize::from(digits / GROUP_DIGITS) * 4
            + BYTES_FOR_DIGITS[usize::from(digits % GROUP_DIGITS)]
    };
    side(precision - scale) + side(scale)
}

pub fn write(
    mut bytes: &[u8],
    precision: u8,
    scale: u8,
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    let whole = precision.checked_sub(scale).ok_or(Malformed)?;
    let is_negative = bytes.first().ok_or(Malformed)? & 0x80 == 0;
    // The first bit is set for a positive number, and a negative one has all bits inverted.
    let mut sign_bit = 0x80;
    let mut group = |digits: u8| {
        let group = bytes.bytes(BYTES_FOR_DIGITS[usize::from(digits)])?;
        let bits = 8 * group.len();
        let value = big_endian(group) ^ std::mem::take(&mut sign_bit) << (bits - 8);
        Ok::<_, Malformed>(if is_negative { value ^ ((1 << bits) - 1) } else { value })
    };
    let full = |digits: u8| std::iter::repeat_n(GROUP_DIGITS, usize::from(digits / GROUP_DIGITS));
    let short = |digits: u8| Some(digits % GROUP_DIGITS).filter(|digits| *digits > 0);

    out.extend(is_negative.then_some(b'-'));
    let start = out.len();
    for digits in short(whole).into_iter().chain(full(whole)) {
        match group(digits)? {
            value if out.len() > start => write_padded(value, digits.into(), out),
            0 => {}
            value => write_integer(value, out),
        }
    }
    out.extend((out.len() == start).then_some(b'0'));
    out.extend((scale > 0).then_some(b'.'));
    for digits in full(scale).chain(short(scale)) {
        write_padded(group(digits)?, digits.into(), out);
    }
    Ok(())
}
