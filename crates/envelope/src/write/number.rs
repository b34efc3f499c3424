//! Numbers and bits.

use std::io::Write;

use segue_core::Unfit;
use segue_mapping::plain::{self, Converted};

use super::text;

pub fn integer(value: &[u8], out: &mut Vec<u8>) -> Converted {
    match plain::integer(value).map(i64::try_from) {
        Some(Ok(_)) => plain::as_it_is(value, out),
        _ => Err(Unfit("is not a whole number of 64 bits with a sign".into())),
    }
}

/// As Java prints it.
pub fn float(value: &[u8], single: bool, out: &mut Vec<u8>) -> Converted {
    let value =
        if single { plain::parse_single(value)?.into() } else { plain::parse_float(value)? };
    if !value.is_finite() {
        out.push(b'"');
        plain::write_float(value, single, out);
        out.push(b'"');
        return Ok(());
    }
    let start = out.len();
    let _ = match (value == 0.0 || (1e-3..1e7).contains(&value.abs()), single) {
        (true, true) => write!(out, "{}", value as f32),
        (true, false) => write!(out, "{value}"),
        (false, true) => write!(out, "{:E}", value as f32),
        (false, false) => write!(out, "{value:E}"),
    };
    if !out[start..].contains(&b'.') {
        let exponent = out[start..].iter().position(|byte| *byte == b'E');
        let place = exponent.map_or(out.len(), |place| start + place);
        out.splice(place..place, *b".0");
    }
    Ok(())
}

fn split_at_point(value: &[u8]) -> (&[u8], &[u8]) {
    let point = value.iter().position(|byte| *byte == b'.');
    point.map_or((value, &[]), |point| (&value[..point], &value[point + 1..]))
}

/// The value times ten to the `scale`, in the fewest bytes of two's complement, the highest first.
pub fn decimal(value: &[u8], scale: usize, work: &mut Vec<u8>, out: &mut Vec<u8>) -> Converted {
    let magnitude = value.strip_prefix(b"-").unwrap_or(value);
    let (whole, fraction) = split_at_point(plain::without_spare_zeros(magnitude));
    let Some(zeros) = scale.checked_sub(fraction.len()) else {
        return Err(Unfit(format!("has more than {scale} digits after the point")));
    };
    work.clear();
    for digit in whole.iter().chain(fraction).chain(std::iter::repeat_n(&b'0', zeros)) {
        let mut carry = match digit {
            b'0'..=b'9' => u16::from(digit - b'0'),
            // PostgreSQL prints money with these.
            b'$' | b',' => continue,
            _ => return Err(Unfit("is not a finite number".into())),
        };
        for byte in work.iter_mut() {
            carry += u16::from(*byte) * 10;
            (*byte, carry) = (carry as u8, carry >> 8);
        }
        work.extend((carry > 0).then_some(carry as u8));
    }
    work.push(0);
    if magnitude.len() < value.len() {
        let mut carry = true;
        for byte in work.iter_mut() {
            (*byte, carry) = (!*byte).overflowing_add(carry.into());
        }
    }
    if matches!(work[..], [.., 0..0x80, 0] | [.., 0x80..=0xff, 0xff]) {
        work.pop();
    }
    work.reverse();
    text::bytes(work, out);
    Ok(())
}

pub fn variable_decimal(value: &[u8], work: &mut Vec<u8>, out: &mut Vec<u8>) -> Converted {
    let scale = split_at_point(plain::without_spare_zeros(value)).1.len();
    let _ = write!(out, r#"{{"scale":{scale},"value":"#);
    decimal(value, scale, work, out)?;
    plain::as_it_is(b"}", out)
}

/// Zeros and ones as bytes, the lowest first, without those that are zero at the high end.
pub fn bit_string(digits: &[u8], work: &mut Vec<u8>, out: &mut Vec<u8>) {
    let zeros = digits.iter().take_while(|digit| **digit == b'0').count();
    let byte = |digits: &[u8]| digits.iter().fold(0, |byte, digit| byte << 1 | (digit & 1));
    work.clear();
    work.extend(digits[zeros..].rchunks(8).map(byte));
    text::bytes(work, out);
}

pub fn bit_number(value: &[u8], length: u32, out: &mut Vec<u8>) -> Converted {
    let value = plain::integer(value).ok_or_else(|| Unfit("is not a number".into()))?;
    text::bytes(&value.to_le_bytes()[..length.div_ceil(8) as usize], out);
    Ok(())
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn decimals_take_the_fewest_bytes(shift in 0..127, offset in -2..3i128, negative: bool) {
            let size: i128 = (1i128 << shift) + offset;
            let value = if negative { -size } else { size };
            let mut out = Vec::new();
            decimal(value.to_string().as_bytes(), 0, &mut Vec::new(), &mut out).unwrap();
            let bits = 129 - if value < 0 { !value } else { value }.leading_zeros() as usize;
            let bytes = base64::prelude::BASE64_STANDARD.decode(&out[1..out.len() - 1]).unwrap();
            prop_assert_eq!(&bytes[..], &value.to_be_bytes()[16 - bits.div_ceil(8)..]);
        }
    }
}
