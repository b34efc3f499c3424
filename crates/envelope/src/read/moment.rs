//! Dates and times, from counts since 1970 and from ISO 8601.

use std::io::Write;

use chrono::{DateTime, Datelike, NaiveDate};
use segue_core::Unfit;
use segue_mapping::plain::{Converted, as_it_is, without_spare_zeros};

const SECONDS_PER_DAY: i128 = 86_400;
/// The calendar repeats itself after 400 years.
const DAYS_PER_ERA: i128 = 146_097;
/// Beyond PostgreSQL's dates. Debezium gives its infinities as such days and counts.
const INFINITE_DAYS: i128 = 2_146_000_000;
pub const INFINITE_COUNT: i128 = 9_223_372_036_825_200_000;

/// Its value is its digits of a second.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Milli = 3,
    Micro = 6,
    Nano = 9,
}

impl Unit {
    /// No engine keeps more than microseconds.
    pub fn precision(self) -> u8 {
        (self as u8).min(6)
    }

    fn per_second(self) -> i128 {
        10_i128.pow(self as u32)
    }
}

fn infinity(count: i128, out: &mut Vec<u8>) -> Converted {
    as_it_is(if count < 0 { b"-infinity" } else { b"infinity" }, out)
}

pub fn date(days: i128, out: &mut Vec<u8>) -> Converted {
    if days.abs() >= INFINITE_DAYS {
        return infinity(days, out);
    }
    let era = write_day(days, out);
    as_it_is(era, out)
}

/// Returns what has to end the value.
fn write_day(days: i128, out: &mut Vec<u8>) -> &'static [u8] {
    let seconds = (days.rem_euclid(DAYS_PER_ERA) * SECONDS_PER_DAY) as i64;
    let day = DateTime::from_timestamp(seconds, 0).expect("within 400 years").date_naive();
    let year = i128::from(day.year()) + days.div_euclid(DAYS_PER_ERA) * 400;
    let (year, era): (_, &[u8]) = if year > 0 { (year, b"") } else { (1 - year, b" BC") };
    let _ = write!(out, "{year:04}-{:02}-{:02}", day.month(), day.day());
    era
}

pub fn span(count: i128, unit: Unit, out: &mut Vec<u8>) -> Converted {
    out.extend((count < 0).then_some(b'-'));
    let (seconds, fraction) = (count.abs() / unit.per_second(), count.abs() % unit.per_second());
    let (start, digits) = (out.len(), unit as usize);
    let (hours, minutes, seconds) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    let _ = write!(out, "{hours:02}:{minutes:02}:{seconds:02}.{fraction:0digits$}");
    out.truncate(start + without_spare_zeros(&out[start..]).len());
    Ok(())
}

pub fn timestamp(count: i128, unit: Unit, out: &mut Vec<u8>) -> Converted {
    if count.abs() >= INFINITE_COUNT { infinity(count, out) } else { finite(count, unit, out) }
}

fn finite(count: i128, unit: Unit, out: &mut Vec<u8>) -> Converted {
    let per_day = SECONDS_PER_DAY * unit.per_second();
    let era = write_day(count.div_euclid(per_day), out);
    out.push(b' ');
    span(count.rem_euclid(per_day), unit, out)?;
    as_it_is(era, out)
}

fn not_iso() -> Unfit {
    Unfit("is not a date or time in ISO 8601".into())
}

pub fn iso_date(text: &str, out: &mut Vec<u8>) -> Converted {
    match text {
        "infinity" | "-infinity" => as_it_is(text.as_bytes(), out),
        _ => date(days(text.trim_end_matches('Z')).ok_or_else(not_iso)?, out),
    }
}

/// `utc` is written after it.
pub fn iso_time(text: &str, utc: &str, out: &mut Vec<u8>) -> Converted {
    let (nanos, offset) = clock(text).ok_or_else(not_iso)?;
    let day = SECONDS_PER_DAY * Unit::Nano.per_second();
    span(if offset == 0 { nanos } else { (nanos - offset).rem_euclid(day) }, Unit::Nano, out)?;
    as_it_is(utc.as_bytes(), out)
}

pub fn iso_timestamp(text: &str, out: &mut Vec<u8>) -> Converted {
    if matches!(text, "infinity" | "-infinity") {
        return as_it_is(text.as_bytes(), out);
    }
    let parts = text.split_once('T').and_then(|(day, time)| days(day).zip(clock(time)));
    let (days, (nanos, offset)) = parts.ok_or_else(not_iso)?;
    finite(days * SECONDS_PER_DAY * Unit::Nano.per_second() + nanos - offset, Unit::Nano, out)
}

fn days(text: &str) -> Option<i128> {
    let mut parts = text.rsplitn(3, '-');
    let (day, month) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    let year: i32 = parts.next()?.parse().ok()?;
    let midnight =
        NaiveDate::from_ymd_opt(year.rem_euclid(400), month, day)?.and_hms_opt(0, 0, 0)?;
    let days = i128::from(midnight.and_utc().timestamp()) / SECONDS_PER_DAY;
    Some(days + i128::from(year.div_euclid(400)) * DAYS_PER_ERA)
}

/// The nanoseconds of a time of day, and those of its zone's offset.
fn clock(text: &str) -> Option<(i128, i128)> {
    let (time, zone) = text.split_at(text.find(['Z', '+', '-']).unwrap_or(text.len()));
    let offset = match zone.split_at_checked(1) {
        None | Some(("Z", "")) => 0,
        Some(("-", offset)) => -nanos(offset)?,
        Some((_, offset)) => nanos(offset)?,
    };
    Some((nanos(time)?, offset))
}

fn nanos(time: &str) -> Option<i128> {
    let (time, fraction) = time.split_once('.').unwrap_or((time, "0"));
    let fraction = fraction.parse::<u64>().ok()? as i128
        * 10_i128.pow(9_u32.checked_sub(fraction.len() as u32)?);
    let mut parts = time.split(':');
    let mut seconds = 0;
    for (unit, most) in [(3600, 24), (60, 59), (1, 59)] {
        let part = parts.next().unwrap_or("00");
        seconds +=
            unit * part.parse::<u8>().ok().filter(|it| part.len() == 2 && *it <= most)? as i128;
    }
    parts.next().is_none().then_some(seconds * Unit::Nano.per_second() + fraction)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(write: impl Fn(&mut Vec<u8>) -> Converted) -> Option<String> {
        let mut out = Vec::new();
        write(&mut out).ok().map(|()| String::from_utf8(out).unwrap())
    }

    #[test]
    fn zones_eras_and_fractions_come_out_plain() {
        for (iso, plain) in [
            ("2024-02-29T23:30:00.700+02:00", Some("2024-02-29 21:30:00.7")),
            ("2024-12-31T23:30-01", Some("2025-01-01 00:30:00")),
            ("-0043-03-15T12:00:00.000000Z", Some("0044-03-15 12:00:00 BC")),
            ("+12345-01-01T00:00:00.000000001Z", Some("12345-01-01 00:00:00.000000001")),
            ("2023-02-29T00:00:00Z", None),
            ("2023-02-28T00:61:00Z", None),
        ] {
            assert_eq!(written(|out| iso_timestamp(iso, out)).as_deref(), plain);
        }
        let before_1970 = written(|out| timestamp(-500, Unit::Milli, out));
        assert_eq!(before_1970.unwrap(), "1969-12-31 23:59:59.5");
        assert_eq!(
            written(|out| span(-3_020_399_000_000, Unit::Micro, out)).unwrap(),
            "-838:59:59"
        );
    }
}
