//! The one model through which values pass between engines.
//!
//! Each value has one *plain* form, whatever the engine and the column's limits, so two values are
//! the same exactly if their plain forms are:
//!
//! | Kind | Plain form |
//! |---|---|
//! | truth values, numbers, bits | `1`, `-12.5`: no exponent or spare zero; `-0`, `NaN`, `Infinity` |
//! | text, labels, UUIDs | UTF-8, without the padding of a fixed width |
//! | bytes | themselves |
//! | dates and times | `2027-01-04 15:30:00.25`: no spare zero in the fraction, instants in UTC |
//! | JSON | compact, keys sorted, numbers plain but with `.0` if they had a fraction |

/// The values that a column can hold.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Kind {
    Boolean,
    Integer {
        min: i128,
        max: i128,
    },
    /// `None` has no limit, and includes `NaN` and the infinities.
    Decimal(Option<Digits>),
    Float {
        single: bool,
        /// Whether it lacks `NaN` and the infinities.
        finite: bool,
    },
    Bits(u32),
    Text {
        length: Length,
        /// Whether it can hold the NUL character.
        nul: bool,
    },
    Bytes(Length),
    /// One of these labels.
    Enum(Vec<String>),
    /// Some of these labels, in this order, separated by commas.
    Set(Vec<String>),
    Uuid,
    /// Parsed, and so without its original spelling. JSON that is kept as text is `Text`.
    Json {
        nul: bool,
        /// Whether numbers of any length are kept, and not only those of 64 bits.
        any_number: bool,
    },
    Date(Calendar),
    /// `precision` counts the digits of a second's fraction.
    DateTime {
        calendar: Calendar,
        precision: u8,
    },
    /// A `DateTime` that is known to be in UTC.
    Instant {
        calendar: Calendar,
        precision: u8,
    },
    Time {
        /// Whether it ends at `24:00:00`, or else spans 838 hours in both directions.
        of_day: bool,
        precision: u8,
    },
    /// Only its own engine knows it. Its plain form is the text that this engine prints.
    Other,
    /// The codec decides for each value whether it can be held.
    Any,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Digits {
    pub precision: u16,
    pub scale: u16,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Length {
    Unlimited,
    /// At most so many characters, or bytes of a binary value.
    UpTo(u64),
    /// Shorter values are padded.
    Fixed(u64),
    UpToBytes(u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Calendar {
    /// Real days, from before the common era to beyond the year 9999, and the infinities.
    Wide,
    /// The years 0 to 9999, with zero months and days, and days that no month has.
    FourDigits,
    /// From 1970 to January 2038, and the date that is all zeros.
    Unix32,
}

/// Why a value cannot be carried, to follow the value in a sentence: `is not UTF-8`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unfit(pub String);

/// Converts between one column's cells and their plain form. Both methods append to `out`.
pub trait Codec: Send + Sync {
    fn decode(&self, cell: &[u8], out: &mut Vec<u8>) -> Result<(), Unfit>;

    /// `plain` is within the column's [`Kind`]. The result is spelled as the server would print it.
    fn encode(&self, plain: &[u8], out: &mut Vec<u8>) -> Result<(), Unfit>;
}
