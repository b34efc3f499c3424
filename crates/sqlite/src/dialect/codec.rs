//! Between SQLite's cells and the plain form of values.
//!
//! A plain form has no storage class. So each is given the one that its column would give it, and
//! a value of another class is refused: it would come back as something else.

use std::io::Write;

use segue_core::{Codec, Column, Kind, Role, Unfit};
use segue_mapping::plain::{self, Converted};

pub fn kind(_: &Column) -> Kind {
    Kind::Any
}

pub fn codec(column: &Column, other: &Kind, role: Role) -> Option<Box<dyn Codec>> {
    let name = column.type_name.to_ascii_uppercase();
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let is_number = matches!(
        other,
        Kind::Boolean
            | Kind::Integer { .. }
            | Kind::Bits(_)
            | Kind::Decimal(_)
            | Kind::Float { .. }
    );
    let habit = match other {
        Kind::Bytes(_) => Habit::Blob,
        _ if has(&["INT"]) => Habit::Numeric,
        _ if has(&["CHAR", "CLOB", "TEXT"]) => Habit::Text,
        _ if !(has(&["BLOB"]) || name.is_empty() || name == "ANY") => {
            if has(&["REAL", "FLOA", "DOUB"]) { Habit::Real } else { Habit::Numeric }
        }
        Kind::Any => return None,
        Kind::Float { .. } => Habit::Real,
        _ if is_number => Habit::Numeric,
        _ => Habit::Text,
    };
    if *other == Kind::Any {
        return plain::codec(plain::as_it_is, move |cell, out| keep_class(habit, cell, out));
    }
    let is_moment =
        matches!(other, Kind::DateTime { .. } | Kind::Instant { .. } | Kind::Time { .. });
    Some(Box::new(Classes { habit, is_number, is_moment, pads: is_moment && role == Role::Source }))
}

/// Between two files a cell keeps its class, so it is refused if the column would convert it.
fn keep_class(habit: Habit, cell: &[u8], out: &mut Vec<u8>) -> Converted {
    let converts = match (habit, cell) {
        (_, [b'x', ..]) | (Habit::Text, [b'\'', ..]) => false,
        (_, [b'\'', text @ .., _]) => looks_like_a_number(text),
        (Habit::Real, _) => plain::integer(cell).is_some(),
        (Habit::Numeric, _) => {
            cell.contains(&b'e') && plain::parse_float(cell).is_ok_and(|it| it == it as i64 as f64)
        }
        _ => true,
    };
    if converts {
        Err(Unfit("would get another storage class".into()))
    } else {
        plain::as_it_is(cell, out)
    }
}

/// A time as Segue spells it, or else `text` itself.
pub fn plain_moment(text: &[u8]) -> &[u8] {
    let fraction = text.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    match &text[..text.len() - fraction] {
        [.., b':', _, _, b'.'] => plain::without_spare_zeros(text),
        _ => text,
    }
}

/// The column's affinity, or for a column without one, what suits the other side's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Habit {
    Text,
    Numeric,
    Real,
    Blob,
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Integer,
    Real,
    Text,
    Blob,
}

struct Classes {
    habit: Habit,
    /// Whether `Infinity` is a number on the other side, and not a word.
    is_number: bool,
    is_moment: bool,
    /// Whether fractions of a second get the six digits that applications write.
    pads: bool,
}

impl Classes {
    /// The class in which the column keeps `plain` unchanged.
    fn class(&self, plain: &[u8]) -> Result<Class, Unfit> {
        let is_integer = || plain::integer(plain).is_some_and(|value| i64::try_from(value).is_ok());
        match self.habit {
            Habit::Blob => Ok(Class::Blob),
            Habit::Text => Ok(Class::Text),
            Habit::Numeric if is_integer() => Ok(Class::Integer),
            _ if self.is_number && matches!(plain, b"Infinity" | b"-Infinity") => Ok(Class::Real),
            _ if !looks_like_a_number(plain) => Ok(Class::Text),
            _ if plain != b"-0" && plain::is_float(plain, false) => Ok(Class::Real),
            _ => Err(Unfit("would be turned into another number".into())),
        }
    }
}

fn looks_like_a_number(text: &[u8]) -> bool {
    let text = text.trim_ascii();
    text.iter().any(u8::is_ascii_digit) && plain::parse_float(text).is_ok()
}

impl Codec for Classes {
    fn decode(&self, cell: &[u8], out: &mut Vec<u8>) -> Converted {
        let start = out.len();
        let class = match cell {
            [b'\'', text @ .., _] => {
                out.extend_from_slice(if self.is_moment { plain_moment(text) } else { text });
                Class::Text
            }
            [b'x', _, bytes @ .., _] => plain::as_it_is(bytes, out).map(|()| Class::Blob)?,
            _ if cell.iter().any(u8::is_ascii_alphabetic) => {
                plain::respell_float(cell, false, out).map(|()| Class::Real)?
            }
            _ => plain::as_it_is(cell, out).map(|()| Class::Integer)?,
        };
        let is_usual = matches!((self.habit, class), (Habit::Numeric, Class::Integer));
        if is_usual || self.class(&out[start..]) == Ok(class) {
            return Ok(());
        }
        let name = match class {
            Class::Integer => "an integer",
            Class::Real => "a real number",
            Class::Text => "text",
            Class::Blob => "a blob",
        };
        Err(Unfit(format!("is stored as {name}, which it would not be")))
    }

    fn encode(&self, plain: &[u8], out: &mut Vec<u8>) -> Converted {
        let opening: &[u8] = match self.class(plain)? {
            Class::Integer => return plain::as_it_is(plain, out),
            Class::Real => {
                return write!(out, "{:e}", plain::parse_float(plain)?)
                    .map_err(|it| Unfit(it.to_string()));
            }
            Class::Text => b"'",
            Class::Blob => b"x'",
        };
        let digits = self.pads.then(|| plain.iter().rev().position(|byte| *byte == b'.')).flatten();
        let zeros = &b"000000"[digits.map_or(6, |digits| digits.min(6))..];
        [opening, plain, zeros, b"'"].into_iter().for_each(|part| out.extend_from_slice(part));
        Ok(())
    }
}
