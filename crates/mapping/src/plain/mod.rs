//! Pieces from which connectors build their codecs.

pub mod json;

use std::io::Write;

use segue_core::{Codec, Unfit};

pub type Converted = Result<(), Unfit>;

pub fn codec(
    decode: impl Fn(&[u8], &mut Vec<u8>) -> Converted + Send + Sync + 'static,
    encode: impl Fn(&[u8], &mut Vec<u8>) -> Converted + Send + Sync + 'static,
) -> Option<Box<dyn Codec>> {
    Some(Box::new(Functions(decode, encode)))
}

struct Functions<D, E>(D, E);

impl<D, E> Codec for Functions<D, E>
where
    D: Fn(&[u8], &mut Vec<u8>) -> Converted + Send + Sync,
    E: Fn(&[u8], &mut Vec<u8>) -> Converted + Send + Sync,
{
    fn decode(&self, cell: &[u8], out: &mut Vec<u8>) -> Converted {
        self.0(cell, out)
    }

    fn encode(&self, plain: &[u8], out: &mut Vec<u8>) -> Converted {
        self.1(plain, out)
    }
}

pub fn as_it_is(value: &[u8], out: &mut Vec<u8>) -> Converted {
    out.extend_from_slice(value);
    Ok(())
}

/// For numbers and times that are printed with `digits` after the point, or with any number.
pub fn fraction(digits: Option<usize>) -> Option<Box<dyn Codec>> {
    let trim = |cell: &[u8], out: &mut Vec<u8>| as_it_is(without_spare_zeros(cell), out);
    let pad = move |plain: &[u8], out: &mut Vec<u8>| {
        out.extend_from_slice(plain);
        let Some(digits) = digits else { return Ok(()) };
        let point = plain.iter().rposition(|byte| *byte == b'.');
        out.extend(point.is_none().then_some(b'.'));
        let present = point.map_or(0, |point| plain.len() - point - 1);
        out.resize(out.len() + digits.saturating_sub(present), b'0');
        Ok(())
    };
    codec(trim, pad).filter(|_| digits != Some(0))
}

pub fn without_spare_zeros(number: &[u8]) -> &[u8] {
    if !number.contains(&b'.') {
        return number;
    }
    let zeros = number.iter().rev().take_while(|byte| **byte == b'0').count();
    let number = &number[..number.len() - zeros];
    number.strip_suffix(b".").unwrap_or(number)
}

/// For text whose trailing spaces mean nothing.
pub fn without_padding(cell: &[u8]) -> &[u8] {
    &cell[..cell.len() - cell.iter().rev().take_while(|byte| **byte == b' ').count()]
}

/// The value of a whole number in its plain form.
#[inline]
pub fn integer(plain: &[u8]) -> Option<i128> {
    let digits = plain.strip_prefix(b"-").unwrap_or(plain);
    if (digits.first()? == &b'0' && plain.len() > 1) || digits.len() > 38 {
        return None;
    }
    let add = |value: i128, digit: &u8| {
        digit.is_ascii_digit().then(|| value * 10 + i128::from(digit - b'0'))
    };
    digits
        .iter()
        .try_fold(0, add)
        .map(|value| if digits.len() < plain.len() { -value } else { value })
}

/// Reads any spelling of a float.
pub fn parse_float(text: &[u8]) -> Result<f64, Unfit> {
    let value = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    value.ok_or_else(|| Unfit("is not a number".into()))
}

/// Like [`parse_float`] for a float of 32 bits, which must be rounded only once.
pub fn parse_single(text: &[u8]) -> Result<f32, Unfit> {
    let value = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    value.ok_or_else(|| Unfit("is not a number".into()))
}

/// Appends the plain form of a float of 64 bits, or of 32 if it is `single`.
pub fn write_float(value: f64, single: bool, out: &mut Vec<u8>) {
    let _ = match value {
        f64::INFINITY => write!(out, "Infinity"),
        f64::NEG_INFINITY => write!(out, "-Infinity"),
        _ if single => write!(out, "{}", value as f32),
        _ => write!(out, "{value}"),
    };
}

/// Appends the plain form of a float that is given in any spelling.
pub fn respell_float(text: &[u8], single: bool, out: &mut Vec<u8>) -> Converted {
    let value = if single { parse_single(text)?.into() } else { parse_float(text)? };
    write_float(value, single, out);
    Ok(())
}

/// Whether `plain` is the plain form of some finite float.
pub fn is_float(plain: &[u8], single: bool) -> bool {
    /// Takes what is written off the front of the text that is expected.
    struct Expected<'a>(&'a [u8]);
    impl std::fmt::Write for Expected<'_> {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.0 = self.0.strip_prefix(text.as_bytes()).ok_or(std::fmt::Error)?;
            Ok(())
        }
    }
    let mut rest = Expected(plain);
    let mut prints = |value: &dyn std::fmt::Display| {
        std::fmt::write(&mut rest, format_args!("{value}")).is_ok() && rest.0.is_empty()
    };
    match single {
        true => parse_single(plain).is_ok_and(|value| value.is_finite() && prints(&value)),
        false => parse_float(plain).is_ok_and(|value| value.is_finite() && prints(&value)),
    }
}
