//! Dates and times, from the text that PostgreSQL prints or their plain form.

use std::io::Write;

use chrono::{Datelike, NaiveDate};
use segue_core::Unfit;
use segue_mapping::plain::{self, Converted};

use super::text;

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
/// Debezium counts a month as a twelfth of 365.25 days.
const MONTH: i64 = 2_629_800 * SECOND;
const DAYS_BEFORE_1970: i32 = 719_163;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Milli,
    Micro,
}

impl Unit {
    pub fn for_precision(digits: u8) -> Self {
        if digits <= 3 { Self::Milli } else { Self::Micro }
    }

    fn count(self, micros: i64) -> i64 {
        if self == Self::Milli { micros.div_euclid(1000) } else { micros }
    }
}

fn unfit() -> Unfit {
    Unfit("is not a day or time that a message can hold".into())
}

fn number(digits: &[u8]) -> Option<i64> {
    let add = |value: i64, digit: &u8| {
        digit.is_ascii_digit().then(|| value.checked_mul(10)?.checked_add((digit - b'0').into()))?
    };
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}

/// The microseconds in `[+-]H[:MM[:SS[.ffffff]]]`.
fn clock(text: &[u8]) -> Option<i64> {
    let (sign, text) = match text {
        [b'-', rest @ ..] => (-1, rest),
        [b'+', rest @ ..] | rest => (1, rest),
    };
    let mut pieces = text.split(|byte| matches!(byte, b':' | b'.'));
    let mut micros = 0i64;
    for (unit, piece) in [3600 * SECOND, 60 * SECOND, SECOND].into_iter().zip(&mut pieces) {
        micros = micros.checked_add(number(piece)?.checked_mul(unit)?)?;
    }
    if let Some(fraction) = pieces.next() {
        let missing = 6usize.checked_sub(fraction.len())?;
        micros = micros.checked_add(number(fraction)? * 10i64.pow(missing as u32))?;
    }
    Some(sign * micros)
}

/// The day, and the microseconds since its midnight. A zone can only be UTC.
fn moment(text: &[u8]) -> Option<(NaiveDate, i64)> {
    let dated = text.strip_suffix(b" BC").unwrap_or(text);
    let mut words = dated.strip_suffix(b"+00").unwrap_or(dated).splitn(2, |byte| *byte == b' ');
    let mut numbers = words.next()?.split(|byte| *byte == b'-').map(number);
    let (year, month, day) = (numbers.next()??, numbers.next()??, numbers.next()??);
    let year = if dated.len() < text.len() { 1 - year } else { year };
    let date = NaiveDate::from_ymd_opt(year.try_into().ok()?, month as u32, day as u32)?;
    Some((date, words.next().map_or(Some(0), clock)?))
}

fn days(date: NaiveDate) -> i64 {
    (date.num_days_from_ce() - DAYS_BEFORE_1970).into()
}

pub fn date(value: &[u8], out: &mut Vec<u8>) -> Converted {
    let days = match value {
        b"infinity" => 2_146_033_979,
        b"-infinity" => -2_147_472_691,
        _ => days(moment(value).ok_or_else(unfit)?.0),
    };
    text::integer(days, out);
    Ok(())
}

pub fn timestamp(value: &[u8], unit: Unit, out: &mut Vec<u8>) -> Converted {
    let count = match (value, unit) {
        (b"infinity", Unit::Milli) => 9_223_372_036_825_200_000,
        (b"infinity", Unit::Micro) => i64::MAX,
        (b"-infinity", Unit::Milli) => -9_223_372_036_832_400_000,
        (b"-infinity", Unit::Micro) => i64::MIN,
        _ => {
            let (date, micros) = moment(value).ok_or_else(unfit)?;
            unit.count(days(date) * DAY + micros)
        }
    };
    text::integer(count, out);
    Ok(())
}

pub fn time(value: &[u8], unit: Unit, out: &mut Vec<u8>) -> Converted {
    text::integer(unit.count(clock(value).ok_or_else(unfit)?), out);
    Ok(())
}

/// `HH:MM:SS`, and at least `digits` of the fraction.
fn write_clock(micros: i64, digits: u8, out: &mut Vec<u8>) {
    let (seconds, fraction) = (micros / SECOND, micros % SECOND);
    let (hours, minutes, seconds) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    let _ = write!(out, "{hours:02}:{minutes:02}:{seconds:02}.{fraction:06}");
    let spare = out.iter().rev().take(6 - usize::from(digits.min(6)));
    out.truncate(out.len() - spare.take_while(|digit| **digit == b'0').count());
    out.pop_if(|last| *last == b'.');
}

pub fn instant(value: &[u8], digits: u8, out: &mut Vec<u8>) -> Converted {
    if value.ends_with(b"infinity") {
        return text::utf8(value, out);
    }
    let (date, micros) = moment(value).ok_or_else(unfit)?;
    let _ = write!(out, "\"{date:?}T");
    write_clock(micros, digits, out);
    plain::as_it_is(b"Z\"", out)
}

pub fn zoned_time(value: &[u8], out: &mut Vec<u8>) -> Converted {
    let zone = value.iter().position(|byte| matches!(byte, b'+' | b'-')).unwrap_or(value.len());
    let offset = clock(&value[zone..]).unwrap_or(0);
    out.push(b'"');
    write_clock((clock(&value[..zone]).ok_or_else(unfit)? - offset).rem_euclid(DAY), 0, out);
    plain::as_it_is(b"Z\"", out)
}

/// From such as `1 year 2 mons -3 days +04:05:06.7`.
pub fn interval(value: &[u8], out: &mut Vec<u8>) -> Converted {
    let mut words = value.split(|byte| *byte == b' ');
    let mut total = Some(0i64);
    while let Some(amount) = words.next() {
        let times = |unit: i64| str::from_utf8(amount).ok()?.parse::<i64>().ok()?.checked_mul(unit);
        let micros = match words.next() {
            Some([b'y', ..]) => times(12 * MONTH),
            Some([b'm', ..]) => times(MONTH),
            Some(_) => times(DAY),
            None => clock(amount),
        };
        total = total.zip(micros).and_then(|(total, micros)| total.checked_add(micros));
    }
    text::integer(total.ok_or_else(unfit)?, out);
    Ok(())
}
