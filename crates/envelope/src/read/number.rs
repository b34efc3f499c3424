//! Decimals, floats and bits. Only a float ever passes through a float.

use std::io::Write;

use segue_core::{Kind, Unfit};
use segue_mapping::plain::{self, Converted, as_it_is, json};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::form::{bytes, text};

/// PostgreSQL's limit on the digits before the point. It bounds what a damaged message can ask for.
const MOST_DIGITS: usize = 131_072;
const LIMB: u64 = 1_000_000_000;

#[derive(Deserialize)]
pub struct Scaled<'a> {
    pub scale: i32,
    #[serde(borrow)]
    pub value: &'a RawValue,
}

impl<'a> Scaled<'a> {
    pub fn parse(value: &'a [u8]) -> Result<Self, Unfit> {
        serde_json::from_slice(value).map_err(|_| Unfit("is not a decimal with a scale".into()))
    }
}

/// The plain form of what Java calls a number that is not finite.
pub fn special(word: &str) -> Option<&'static str> {
    match word {
        "NAN" | "NaN" => Some("NaN"),
        "POSITIVE_INFINITY" | "Infinity" => Some("Infinity"),
        "NEGATIVE_INFINITY" | "-Infinity" => Some("-Infinity"),
        _ => None,
    }
}

pub fn float(value: &[u8], single: bool, to: &Kind, out: &mut Vec<u8>) -> Converted {
    if value.starts_with(b"\"") {
        let word = special(&text(value)?).ok_or_else(|| Unfit("is not a number".into()))?;
        return as_it_is(word.as_bytes(), out);
    }
    // Some connectors widen a float of 32 bits.
    let was_widened = matches!(to, Kind::Float { single: true, .. })
        && plain::parse_float(value).is_ok_and(|it| f64::from(it as f32) == it);
    plain::respell_float(value, single || was_widened, out)
}

/// `value` is a JSON number, or Base64 of the digits as a big-endian two's complement.
pub fn decimal(value: &[u8], scale: i32, out: &mut Vec<u8>) -> Converted {
    match value.first() {
        Some(b'"') => {}
        Some(b'-' | b'0'..=b'9') if !value.iter().any(u8::is_ascii_alphabetic) => {
            return as_it_is(value, out);
        }
        Some(b'-' | b'0'..=b'9') => return json::normalize(value, false, out),
        _ => return Err(Unfit("is not a decimal".into())),
    }
    let (mut magnitude, shift) = (bytes(value)?, scale.unsigned_abs() as usize);
    if magnitude.is_empty() || magnitude.len().max(shift) > MOST_DIGITS {
        return Err(Unfit("is not a decimal that any column holds".into()));
    }
    if magnitude[0] >= 0x80 {
        out.push(b'-');
        let mut carry = true;
        magnitude
            .iter_mut()
            .rev()
            .for_each(|it| (*it, carry) = (!*it).overflowing_add(carry.into()));
    }
    let start = out.len();
    write_digits(&magnitude, out);
    if scale > 0 {
        let missing = (shift + 1).saturating_sub(out.len() - start);
        out.splice(start..start, std::iter::repeat_n(b'0', missing));
        out.insert(out.len() - shift, b'.');
    } else if out[start..] != *b"0" {
        out.resize(out.len() + shift, b'0');
    }
    Ok(())
}

fn write_digits(magnitude: &[u8], out: &mut Vec<u8>) {
    if magnitude.len() <= size_of::<u128>() {
        let value = magnitude.iter().fold(0, |value, byte| value << 8 | u128::from(*byte));
        return out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    }
    let mut limbs = Vec::new();
    for byte in magnitude {
        let mut carry = u64::from(*byte);
        for limb in &mut limbs {
            let sum = *limb * 256 + carry;
            (*limb, carry) = (sum % LIMB, sum / LIMB);
        }
        limbs.extend((carry > 0).then_some(carry));
    }
    let _ = write!(out, "{}", limbs.pop().unwrap_or(0));
    limbs.iter().rev().for_each(|limb| _ = write!(out, "{limb:09}"));
}

/// `bytes` are little-endian. Up to 64 bits are a number, and more are a string of zeros and ones.
pub fn bits(bytes: &[u8], count: Option<u32>, to: &Kind, out: &mut Vec<u8>) -> Converted {
    if count.is_some_and(|count| count <= 64) && *to != Kind::Other {
        write_digits(&Vec::from_iter(bytes.iter().rev().copied()), out);
        return Ok(());
    }
    let digits: String = bytes.iter().rev().map(|byte| format!("{byte:08b}")).collect();
    // A string of varying length comes with its limit, or else with the largest `int`.
    let width = count.map(|count| count as usize).filter(|it| (65..=u16::MAX.into()).contains(it));
    let _ = write!(out, "{:0>1$}", digits.trim_start_matches('0'), width.unwrap_or(0));
    Ok(())
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;
    use proptest::prelude::*;

    use super::*;

    fn read(digits: &[u8], scale: i32) -> String {
        let (value, mut out) = (format!("{:?}", BASE64_STANDARD.encode(digits)), Vec::new());
        decimal(value.as_bytes(), scale, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn decimals_keep_every_digit(value: i128, shift in 0..128u32, scale in 1..38u32, extra in 0..3usize) {
            let value = value >> shift;
            let sign = if value < 0 { ("-", 0xff) } else { ("", 0) };
            let digits = [&vec![sign.1; extra][..], &value.to_be_bytes()].concat();
            let (size, unit) = (value.unsigned_abs(), 10u128.pow(scale));
            let expected = format!("{}{}.{:03$}", sign.0, size / unit, size % unit, scale as usize);
            prop_assert_eq!(read(&digits, scale as i32), expected);
            prop_assert_eq!(read(&digits, 0), value.to_string());
        }
    }

    #[test]
    fn a_negative_scale_adds_zeros() {
        assert_eq!([read(&[0x80], -2), read(&[0], -2)], ["-12800", "0"]);
    }
}
