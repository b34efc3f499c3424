//! What a target must refuse for as long as its rows may have to go back.

use super::{Equality, IndexPart};
use crate::{Digits, Kind, TableName};

#[derive(Debug, Clone)]
pub struct Guard {
    pub table: TableName,
    pub columns: Vec<Guarded>,
    /// Sets of columns that must be unique even under these equalities.
    pub unique: Vec<Vec<(IndexPart, Equality)>>,
}

#[derive(Debug, Clone)]
pub struct Guarded {
    pub name: String,
    /// The source's.
    pub kind: Kind,
    /// The target's.
    pub type_name: String,
    pub limits: Vec<Limit>,
}

impl Guard {
    /// What the application is told.
    pub fn refusal(&self, column: &Guarded) -> String {
        format!("segue: the source could not hold this value of {}.{}", self.table, column.name)
    }
}

/// Something that holds for every value that the source's column can have.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Limit {
    NotNull,
    Between(i128, i128),
    Outside(i128, i128),
    Digits(Digits),
    Finite,
    /// A float that has no more than single precision.
    Single,
    /// A decimal that a double or an integer of 64 bits keeps.
    Double,
    Characters(u64),
    /// The least and the most.
    Octets(u64, u64),
    NoNul,
    NoTrailingSpace,
    Repertoire(Repertoire),
    Label(Vec<String>),
    /// As [`Kind::Set`] spells them.
    Labels(Vec<String>),
    Uuid,
    Json,
    JsonWithoutNul,
    JsonWithShortNumbers,
    /// From the first, and before the second if there is one, or else the year 10000.
    Days(&'static str, Option<&'static str>),
    /// No zero month or day.
    RealDay,
    /// Digits of a second's fraction.
    Precision(u8),
    /// Between these two times.
    Span(&'static str, &'static str),
    /// Only the source's engine can tell.
    Unknown,
}

/// The characters that a column's character set has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repertoire {
    Unicode,
    BasicPlane,
    /// MySQL's `latin1`, which is Windows-1252 with the gaps filled.
    Western,
    Latin1,
    Ascii,
    /// Some other set, of which only ASCII is known to be part.
    Unknown,
}

impl Repertoire {
    /// Its characters, as the inside of a bracket expression with a range of every one but NUL.
    pub fn class(self) -> Option<&'static str> {
        match self {
            Self::Unicode | Self::Unknown => None,
            Self::BasicPlane => Some("\u{1}-\u{fffd}"),
            Self::Western => Some(
                "\u{1}-\u{7f}\u{a0}-ÿ\u{81}\u{8d}\u{8f}\u{90}\u{9d}€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ",
            ),
            Self::Latin1 => Some("\u{1}-ÿ"),
            Self::Ascii => Some("\u{1}-\u{7f}"),
        }
    }
}
