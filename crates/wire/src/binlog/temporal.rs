//! Dates and times, spelled as the server prints them.

use super::input::{big_endian, little_endian, write_padded};

/// A time or a date with a time is packed above this many bits of microseconds.
const MICROS_BITS: u32 = 24;

/// Reads a stored TIME or DATETIME, whose whole seconds take `whole_bytes`, into the packed form.
pub fn unpack(bytes: &[u8], whole_bytes: usize) -> i64 {
    // The bytes are one number, offset so that they sort.
    let value = big_endian(bytes).wrapping_sub(1 << (8 * bytes.len() - 1)) as i64;
    let fraction_bytes = bytes.len() - whole_bytes;
    let (size, bits) = (value.unsigned_abs(), 8 * fraction_bytes);
    let packed = (size >> bits) << MICROS_BITS | micros(size & ((1 << bits) - 1), fraction_bytes);
    packed as i64 * value.signum()
}

/// Each byte of a fraction holds two digits.
fn micros(fraction: u64, bytes: usize) -> u64 {
    fraction * 100_u64.pow(3 - bytes as u32)
}

pub fn write_stored_date(bytes: &[u8], out: &mut Vec<u8>) {
    let date = little_endian(bytes);
    write_day(date >> 9, date >> 5 & 15, date & 31, out);
}

pub fn write_stored_timestamp(bytes: &[u8], digits: u8, out: &mut Vec<u8>) {
    let (seconds, fraction) = bytes.split_at(4);
    write_timestamp(big_endian(seconds), micros(big_endian(fraction), fraction.len()), digits, out);
}

pub fn write_date(packed: i64, out: &mut Vec<u8>) {
    let date = packed.unsigned_abs() >> (MICROS_BITS + 17);
    write_day((date >> 5) / 13, (date >> 5) % 13, date & 31, out);
}

pub fn write_time(packed: i64, digits: u8, out: &mut Vec<u8>) {
    out.extend((packed < 0).then_some(b'-'));
    let size = packed.unsigned_abs();
    let (clock, micros) = (size >> MICROS_BITS, size & ((1 << MICROS_BITS) - 1));
    write_clock([clock >> 12, clock >> 6 & 63, clock & 63], micros, digits, out);
}

pub fn write_date_time(packed: i64, digits: u8, out: &mut Vec<u8>) {
    write_date(packed, out);
    out.push(b' ');
    write_time(packed & ((1 << (MICROS_BITS + 17)) - 1), digits, out);
}

/// Writes an instant in UTC. The instant 0 stands for the zero date.
pub fn write_timestamp(seconds: u64, micros: u64, digits: u8, out: &mut Vec<u8>) {
    if seconds == 0 && micros == 0 {
        return write_date_time(0, digits, out);
    }
    // Years that begin in March end with their leap day. 2100 is the only exception within reach.
    let days = seconds / 86_400 + 671;
    let days = days + u64::from(days >= 48_212);
    let year = (4 * days + 3) / 1461;
    let day_of_year = days - 1461 * year / 4;
    let month = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * month + 2) / 5 + 1;
    write_day(1968 + year + month / 10, (month + 2) % 12 + 1, day, out);
    out.push(b' ');
    write_clock([seconds / 3600 % 24, seconds / 60 % 60, seconds % 60], micros, digits, out);
}

fn write_day(year: u64, month: u64, day: u64, out: &mut Vec<u8>) {
    write_padded(year, 4, out);
    for part in [month, day] {
        out.push(b'-');
        write_padded(part, 2, out);
    }
}

fn write_clock([hours, minutes, seconds]: [u64; 3], micros: u64, digits: u8, out: &mut Vec<u8>) {
    write_padded(hours, 2, out);
    for part in [minutes, seconds] {
        out.push(b':');
        write_padded(part, 2, out);
    }
    if digits > 0 {
        out.push(b'.');
        write_padded(micros / 10_u64.pow(6 - u32::from(digits)), digits.into(), out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instants_fall_on_their_days() {
        for (seconds, text) in [
            (1, "1970-01-01 00:00:01"),
            (951_868_799, "2000-02-29 23:59:59"),
            (4_107_542_399, "2100-02-28 23:59:59"),
            (4_107_542_400, "2100-03-01 00:00:00"),
            (u32::MAX.into(), "2106-02-07 06:28:15"),
        ] {
            let mut out = Vec::new();
            write_timestamp(seconds, 0, 0, &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), text);
        }
    }
}
