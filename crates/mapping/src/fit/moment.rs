//! Dates and times in their plain form.

use segue_core::{Calendar, Unfit};

use super::{fraction_digits, has_shape};

fn number(digits: &[u8]) -> u32 {
    digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'))
}

/// The year, month and day that `plain` starts with.
fn day(plain: &[u8]) -> Option<[u32; 3]> {
    let date = plain.get(..10).filter(|date| has_shape(date, b"9999-99-99"))?;
    Some([&date[..4], &date[5..7], &date[8..]].map(number))
}

pub fn is_real_day(plain: &[u8]) -> bool {
    let Some([year, month, day]) = day(plain) else { return false };
    let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let days = match month {
        2 => 28 + u32::from(is_leap),
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => 0,
    };
    year > 0 && (1..=days).contains(&day)
}

/// The seconds in `HH:MM:SS.fff`, and whether there is a fraction.
pub fn clock(time: &[u8], precision: u8) -> Option<(u32, bool)> {
    let hours = if time.first() != Some(&b'0') && time.get(3) == Some(&b':') { 3 } else { 2 };
    let (time, fraction) = time.split_at_checked(hours + 6)?;
    if !has_shape(time, &b"999:99:99"[3 - hours..]) || fraction_digits(fraction)? > precision.into()
    {
        return None;
    }
    let [hours, minutes, seconds] =
        [&time[..hours], &time[hours + 1..hours + 3], &time[hours + 4..]].map(number);
    (minutes < 60 && seconds < 60)
        .then_some((hours * 3600 + minutes * 60 + seconds, !fraction.is_empty()))
}

/// A date, or with a `precision` a date and a time.
pub fn moment(plain: &[u8], calendar: Calendar, precision: Option<u8>) -> Result<(), Unfit> {
    let has_right_rest = |rest: &[u8]| match (precision, rest) {
        (None, []) => true,
        (Some(precision), [b' ', time @ ..]) => {
            clock(time, precision).is_some_and(|(seconds, _)| seconds < 24 * 3600)
        }
        _ => false,
    };
    let holds = match calendar {
        Calendar::Wide if matches!(plain, b"infinity" | b"-infinity") => true,
        Calendar::Wide => {
            // A year's last four digits tell whether it is a leap year, in either era but for 29 February.
            let dated = plain.strip_suffix(b" BC").unwrap_or(plain);
            let extra =
                dated.iter().take_while(|byte| byte.is_ascii_digit()).count().saturating_sub(4);
            let (far, near) = dated.split_at(extra);
            let is_far =
                far.first().is_some_and(|digit| *digit != b'0') || dated.len() < plain.len();
            (if is_far { day(near).is_some() } else { far.is_empty() && is_real_day(near) })
                && has_right_rest(&near[10..])
        }
        Calendar::FourDigits => {
            day(plain).is_some_and(|[_, month, day]| month <= 12 && day <= 31)
                && has_right_rest(&plain[10..])
        }
        Calendar::Unix32 => {
            let span = &b"1970-01-01 00:00:01"[..]..b"2038-01-19 03:14:08";
            plain == b"0000-00-00 00:00:00"
                || (is_real_day(plain) && has_right_rest(&plain[10..]) && span.contains(&plain))
        }
    };
    match precision {
        _ if holds => Ok(()),
        None => Err(Unfit("is not a date that the column can hold".into())),
        Some(precision) => Err(Unfit(format!(
            "is not a date and time that the column can hold, with {precision} digits of a second"
        ))),
    }
}
