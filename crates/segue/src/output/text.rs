//! Numbers and tables for people.

use std::time::Duration;

use indicatif::{HumanBytes, HumanCount, HumanDuration};

pub fn number(number: u64) -> String {
    HumanCount(number).to_string()
}

pub fn count(amount: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(amount), if amount == 1 { "" } else { "s" })
}

pub fn bytes(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}

pub fn span(seconds: u64) -> String {
    HumanDuration(Duration::from_secs(seconds)).to_string()
}

/// Names and values come from databases, and must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

/// Aligns the cells of `rows` in columns.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
