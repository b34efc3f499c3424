//! The plain form of JSON. Servers print the same document with other spaces, key orders and
//! exponents. Numbers stay text throughout, since a float would lose digits.

use std::collections::BTreeMap;

use segue_core::{Codec, Unfit};
use serde_json::value::RawValue;

use super::{Converted, as_it_is, integer, is_float};

/// Beyond what any server takes, and well within the stack.
const MOST_LEVELS: usize = 500;
const LARGEST_EXPONENT: i64 = 131_072;

pub fn codec() -> Option<Box<dyn Codec>> {
    super::codec(|cell, out| normalize(cell, false, out), as_it_is)
}

pub fn normalize(document: &[u8], strip_nul: bool, out: &mut Vec<u8>) -> Converted {
    let value: &RawValue = serde_json::from_slice(document).map_err(not_json)?;
    write(value.get(), strip_nul, MOST_LEVELS, out)
}

fn not_json(error: serde_json::Error) -> Unfit {
    Unfit(format!("is not JSON: {error}"))
}

fn write(value: &str, strip_nul: bool, levels: usize, out: &mut Vec<u8>) -> Converted {
    let levels = levels
        .checked_sub(1)
        .ok_or_else(|| Unfit(format!("nests deeper than {MOST_LEVELS} levels")))?;
    let clean = |text: String| if strip_nul { text.replace('\0', "") } else { text };
    match value.as_bytes()[0] {
        b'{' => {
            let mut members: BTreeMap<String, &RawValue> =
                serde_json::from_str(value).map_err(not_json)?;
            if strip_nul {
                members = members.into_iter().map(|(key, member)| (clean(key), member)).collect();
            }
            out.push(b'{');
            for (index, (key, member)) in members.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                serde_json::to_writer(&mut *out, key).map_err(not_json)?;
                out.push(b':');
                write(member.get(), strip_nul, levels, out)?;
            }
            out.push(b'}');
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(value).map_err(not_json)?;
            out.push(b'[');
            for (index, item) in items.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                write(item.get(), strip_nul, levels, out)?;
            }
            out.push(b']');
        }
        b'"' if value.contains('\\') => {
            let text = clean(serde_json::from_str(value).map_err(not_json)?);
            serde_json::to_writer(out, &text).map_err(not_json)?;
        }
        b'-' | b'0'..=b'9' => write_number(value, out)?,
        _ => out.extend_from_slice(value.as_bytes()),
    }
    Ok(())
}

fn write_number(number: &str, out: &mut Vec<u8>) -> Converted {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let exponent =
        exponent.parse::<i64>().ok().filter(|it| it.unsigned_abs() <= LARGEST_EXPONENT as u64);
    let exponent =
        exponent.ok_or_else(|| Unfit(format!("holds a number beyond any range: {number}")))?;
    let unsigned = mantissa.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    // `jsonb` has no negative zero.
    out.extend((number.starts_with('-') && digits().any(|digit| digit != b'0')).then_some(b'-'));

    let point = whole.len() as i64 + exponent;
    let zeros = || std::iter::repeat(b'0');
    let start = out.len();
    let before = digits().chain(zeros()).take(point.max(0) as usize);
    out.extend(before.skip_while(|digit| *digit == b'0'));
    out.extend((out.len() == start).then_some(b'0'));
    if !fraction.is_empty() || mantissa.len() < number.len() {
        out.push(b'.');
        let first = out.len();
        out.extend(
            zeros().take((-point).max(0) as usize).chain(digits().skip(point.max(0) as usize)),
        );
        let kept = out[first..].iter().rposition(|digit| *digit != b'0').map_or(1, |last| last + 1);
        out.resize(first + kept, b'0');
    }
    Ok(())
}

/// Whether a server with these limits would give a plain document back.
pub(crate) fn fit(plain: &[u8], nul: bool, any_number: bool) -> Converted {
    let mut rest = plain;
    while let Some((first, after)) = rest.split_first() {
        rest = match first {
            b'"' => after_string(after, nul)?,
            b'-' | b'0'..=b'9' if !any_number => {
                let length = rest
                    .iter()
                    .take_while(|byte| matches!(byte, b'-' | b'.' | b'0'..=b'9'))
                    .count();
                let (number, after) = rest.split_at(length);
                let holds = match number.contains(&b'.') {
                    true => is_float(number.strip_suffix(b".0").unwrap_or(number), false),
                    false => integer(number)
                        .is_some_and(|it| (i64::MIN.into()..=u64::MAX.into()).contains(&it)),
                };
                holds
                    .then_some(after)
                    .ok_or_else(|| Unfit("holds a number that does not fit in 64 bits".into()))?
            }
            _ => after,
        };
    }
    Ok(())
}

fn after_string(mut rest: &[u8], nul: bool) -> Result<&[u8], Unfit> {
    loop {
        rest = match rest {
            [b'\\', b'u', b'0', b'0', b'0', b'0', ..] if !nul => {
                return Err(Unfit("holds a NUL character".into()));
            }
            [b'"', after @ ..] => return Ok(after),
            [b'\\', _, after @ ..] | [_, after @ ..] => after,
            [] => return Ok(rest),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn documents_that_servers_print_differently_have_one_form() {
        let document = r#" {"b": [1e2, 2.50, -0.0, 12.5E-3, 100, 3.0], "a\u0041": "\/\u0000"} "#;
        let mut plain = Vec::new();
        normalize(document.as_bytes(), false, &mut plain).unwrap();
        assert_eq!(
            str::from_utf8(&plain),
            Ok(r#"{"aA":"/\u0000","b":[100.0,2.5,0.0,0.0125,100,3.0]}"#)
        );
        assert!(fit(&plain, false, true).is_err() && fit(&plain, true, false).is_ok());
        assert!(fit(br#"["\\u0000",18446744073709551615]"#, false, false).is_ok());
        assert!(fit(b"[0.12345678901234567890123]", true, false).is_err());
    }
}
