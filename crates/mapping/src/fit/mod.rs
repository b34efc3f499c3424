//! Whether a column can hold a plain value, and would give the same value back.

mod moment;

use segue_core::{Digits, Kind, Length, Unfit};

pub use self::moment::is_real_day;
use self::moment::{clock, moment};
use crate::plain::{self, json};

#[inline]
pub fn fit(plain: &[u8], kind: &Kind) -> Result<(), Unfit> {
    let require =
        |holds: bool, why: &dyn Fn() -> String| if holds { Ok(()) } else { Err(Unfit(why())) };
    let integer = |min: i128, max: i128| {
        let holds = plain::integer(plain).is_some_and(|value| (min..=max).contains(&value));
        require(holds, &|| format!("is not a whole number from {min} to {max}"))
    };
    match kind {
        Kind::Any | Kind::Bytes(Length::Unlimited) => Ok(()),
        Kind::Boolean => integer(0, 1),
        Kind::Integer { min, max } => integer(*min, *max),
        Kind::Bits(count) => integer(0, (1 << count) - 1),
        Kind::Decimal(None) => require(digits(plain).is_some() || is_special(plain), &|| {
            "is not a plain decimal number".into()
        }),
        Kind::Decimal(Some(Digits { precision, scale })) => {
            let (before, after) = (precision.saturating_sub(*scale).into(), usize::from(*scale));
            let holds =
                digits(plain).is_some_and(|(whole, fraction)| whole <= before && fraction <= after);
            require(holds, &|| {
                format!("is not a number of {before} digits before the point and {after} after it")
            })
        }
        Kind::Float { single, finite } => {
            let holds = if is_special(plain) { !finite } else { plain::is_float(plain, *single) };
            require(holds, &|| {
                format!("has no exact form in a float of {} bits", if *single { 32 } else { 64 })
            })
        }
        Kind::Bytes(Length::Fixed(count)) => {
            require(plain.len() as u64 == *count, &|| format!("is not {count} bytes long"))
        }
        Kind::Bytes(Length::UpTo(most) | Length::UpToBytes(most)) => {
            require(plain.len() as u64 <= *most, &|| format!("is longer than {most} bytes"))
        }
        Kind::Text { length, nul } => text(plain, *length, *nul),
        Kind::Other => text(plain, Length::Unlimited, false),
        Kind::Enum(labels) => {
            require(labels.iter().any(|label| label.as_bytes() == plain), &|| {
                "is none of the column's labels".into()
            })
        }
        Kind::Set(labels) => {
            let mut rest = labels.iter();
            let is_next = |member: &[u8]| rest.any(|label| label.as_bytes() == member);
            let holds = plain.is_empty() || plain.split(|byte| *byte == b',').all(is_next);
            require(holds, &|| "is not a list of the column's labels, in their order".into())
        }
        Kind::Uuid => require(has_shape(plain, b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"), &|| {
            "is not a UUID in lower case".into()
        }),
        Kind::Json { nul, any_number } => json::fit(plain, *nul, *any_number),
        Kind::Date(calendar) => moment(plain, *calendar, None),
        Kind::DateTime { calendar, precision } | Kind::Instant { calendar, precision } => {
            moment(plain, *calendar, Some(*precision))
        }
        Kind::Time { of_day, precision } => {
            let (span, longest) = match of_day {
                true => (plain, 24 * 3600),
                false => (plain.strip_prefix(b"-").unwrap_or(plain), 839 * 3600 - 1),
            };
            let holds = clock(span, *precision).is_some_and(|time| time <= (longest, false));
            require(holds, &|| {
                format!(
                    "is not a time within the column's range and its {precision} digits of a second"
                )
            })
        }
    }
}

fn is_special(plain: &[u8]) -> bool {
    matches!(plain, b"NaN" | b"Infinity" | b"-Infinity")
}

/// How many digits a plain number has before and after its point.
fn digits(plain: &[u8]) -> Option<(usize, usize)> {
    let number = plain.strip_prefix(b"-").unwrap_or(plain);
    let (whole, fraction) =
        number.split_at(number.iter().position(|byte| *byte == b'.').unwrap_or(number.len()));
    let before = match whole {
        b"0" if plain != b"-0" => 0,
        [b'1'..=b'9', rest @ ..] if rest.iter().all(u8::is_ascii_digit) => whole.len(),
        _ => return None,
    };
    Some((before, fraction_digits(fraction)?))
}

/// Of nothing, or of a point and digits that do not end in zero.
fn fraction_digits(fraction: &[u8]) -> Option<usize> {
    match fraction {
        [] => Some(0),
        [b'.', rest @ .., b'1'..=b'9'] if rest.iter().all(u8::is_ascii_digit) => {
            Some(rest.len() + 1)
        }
        _ => None,
    }
}

#[inline]
fn text(plain: &[u8], length: Length, nul: bool) -> Result<(), Unfit> {
    // Without an early exit the compiler vectorizes this scan, and most values pass it.
    let is_simple = plain.iter().fold(true, |simple, byte| simple & (*byte as i8 > 0));
    let mut characters = plain.len() as u64;
    if !is_simple {
        let text = str::from_utf8(plain).map_err(|_| Unfit("is not UTF-8".into()))?;
        if !nul && plain.contains(&0) {
            return Err(Unfit("holds a NUL character".into()));
        }
        characters = text.chars().count() as u64;
    }
    Err(Unfit(match length {
        Length::UpTo(most) | Length::Fixed(most) if characters > most => {
            format!("is longer than {most} characters")
        }
        Length::Fixed(_) if plain.ends_with(b" ") => {
            "ends with a space, which the column would drop".into()
        }
        Length::UpToBytes(most) if plain.len() as u64 > most => {
            format!("is longer than {most} bytes")
        }
        _ => return Ok(()),
    }))
}

/// In `shape`, `9` stands for a digit and `x` for a hexadecimal one in lower case.
fn has_shape(text: &[u8], shape: &[u8]) -> bool {
    let matches = |(byte, wanted): (&u8, &u8)| match wanted {
        b'9' => byte.is_ascii_digit(),
        b'x' => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
        _ => byte == wanted,
    };
    text.len() == shape.len() && text.iter().zip(shape).all(matches)
}

#[cfg(test)]
mod tests {
    use segue_core::Calendar;

    use super::*;

    #[test]
    fn each_kind_ends_where_its_columns_do() {
        let stamp = |calendar| Kind::DateTime { calendar, precision: 3 };
        let cases: [(Kind, &[&str], &[&str]); 9] = [
            (
                Kind::Integer { min: -128, max: 127 },
                &["-128", "0", "127"],
                &["128", "01", "-0", "1.5", "+1", ""],
            ),
            (
                Kind::Decimal(Some(Digits { precision: 3, scale: 2 })),
                &["-9.99", "0.5", "0"],
                &["10", "0.001", "1.50", ".5", "NaN", "-0"],
            ),
            (
                Kind::Float { single: true, finite: true },
                &["0.1", "-0", "16777216"],
                &["16777217", "NaN", "1e3"],
            ),
            (
                Kind::Text { length: Length::Fixed(2), nul: false },
                &["éé", " a"],
                &["abc", "a ", "\0"],
            ),
            (Kind::Set(vec!["a".into(), "b".into()]), &["", "a,b", "b"], &["b,a", "a,a", "c"]),
            (
                stamp(Calendar::Wide),
                &[
                    "0005-06-07 00:00:00",
                    "10000-02-29 23:59:59.999",
                    "0001-02-29 00:00:00 BC",
                    "infinity",
                ],
                &[
                    "0000-00-00 00:00:00",
                    "1900-02-29 00:00:00",
                    "2020-01-01",
                    "2020-01-01 00:00:00.0001",
                    "2020-01-01 24:00:00",
                ],
            ),
            (
                stamp(Calendar::Unix32),
                &["0000-00-00 00:00:00", "2038-01-19 03:14:07.999"],
                &["1970-01-01 00:00:00", "2038-01-19 03:14:08"],
            ),
            (
                Kind::Date(Calendar::FourDigits),
                &["2020-00-15", "9999-12-31"],
                &["10000-01-01", "0001-01-01 BC", "2020-13-01"],
            ),
            (
                Kind::Time { of_day: false, precision: 6 },
                &["-838:59:59", "00:00:00.000001"],
                &["838:59:59.5", "1 day", "012:00:00"],
            ),
        ];
        for (kind, held, refused) in cases {
            held.iter()
                .for_each(|value| assert_eq!(fit(value.as_bytes(), &kind), Ok(()), "{value}"));
            refused
                .iter()
                .for_each(|value| assert!(fit(value.as_bytes(), &kind).is_err(), "{value}"));
        }
    }
}
