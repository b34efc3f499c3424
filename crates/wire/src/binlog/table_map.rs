//! The event that says which table the next rows belong to, and how its columns are stored.

use bytes::Buf;

use super::decimal;
use super::input::Input;
use crate::Malformed;

#[derive(Debug)]
pub struct TableMap<'a> {
    pub id: u64,
    pub database: &'a [u8],
    pub table: &'a [u8],
    /// Equal bytes mean equal [`Self::columns`].
    pub description: &'a [u8],
}

/// How a row image holds a column. A `prefix` is the size of the length before the value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stored {
    Integer {
        bytes: u8,
    },
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Bit {
        bytes: u8,
    },
    Year,
    Date,
    Time {
        digits: u8,
    },
    DateTime {
        digits: u8,
    },
    Timestamp {
        digits: u8,
    },
    /// Of this many bytes, and logged without its padding.
    Padded {
        bytes: u16,
    },
    Bytes {
        prefix: u8,
    },
    Compressed {
        prefix: u8,
    },
    Json {
        prefix: u8,
    },
    Enum {
        bytes: u8,
    },
    Set {
        bytes: u8,
    },
}

impl<'a> TableMap<'a> {
    pub(super) fn parse(mut body: &'a [u8]) -> Result<Self, Malformed> {
        let id = body.little(6)?;
        body.bytes(2)?;
        let mut name = || {
            let length = body.little(1)? as usize;
            body.bytes(length + 1).map(|terminated| &terminated[..length])
        };
        Ok(Self { id, database: name()?, table: name()?, description: body })
    }

    /// Fails if a column is stored in a way that is not known here.
    pub fn columns(&self) -> Result<Vec<Stored>, Malformed> {
        let mut rest = self.description;
        let (codes, mut details) = (rest.packed_bytes()?, rest.packed_bytes()?);
        codes.iter().map(|code| Stored::parse(*code, &mut details)).collect()
    }
}

fn prefix_for(most_bytes: u16) -> u8 {
    if most_bytes > 255 { 2 } else { 1 }
}

impl Stored {
    fn parse(code: u8, details: &mut &[u8]) -> Result<Self, Malformed> {
        let mut detail =
            |most: u8| details.try_get_u8().ok().filter(|it| *it <= most).ok_or(Malformed);
        Ok(match code {
            1 | 2 => Self::Integer { bytes: code },
            9 => Self::Integer { bytes: 3 },
            3 => Self::Integer { bytes: 4 },
            8 => Self::Integer { bytes: 8 },
            4 => detail(4).map(|_| Self::Float)?,
            5 => detail(8).map(|_| Self::Double)?,
            10 | 14 => Self::Date,
            13 => Self::Year,
            15 => Self::Bytes { prefix: prefix_for(details.try_get_u16_le()?) },
            16 => Self::Bit { bytes: u8::from(detail(7)? > 0) + detail(8)? },
            17 => Self::Timestamp { digits: detail(6)? },
            18 => Self::DateTime { digits: detail(6)? },
            19 => Self::Time { digits: detail(6)? },
            140 => Self::Compressed { prefix: detail(4)? },
            141 => Self::Compressed { prefix: prefix_for(details.try_get_u16_le()?) },
            // Vectors, blobs and geometries.
            242 | 252 | 255 => Self::Bytes { prefix: detail(4)? },
            245 => Self::Json { prefix: detail(4)? },
            246 => {
                let precision = detail(decimal::MOST_DIGITS)?;
                Self::Decimal { precision, scale: detail(precision)? }
            }
            254 => match detail(u8::MAX)? {
                247 => Self::Enum { bytes: detail(2)? },
                248 => Self::Set { bytes: detail(8)? },
                // Two bits of the real type's code, inverted, are the high bits of the length.
                real => Self::Padded {
                    bytes: u16::from(!real & 0x30) << 4 | u16::from(detail(u8::MAX)?),
                },
            },
            _ => return Err(Malformed),
        })
    }

    /// Cuts one value, without its length, from the front of `image`.
    #[inline]
    pub(super) fn take<'a>(self, image: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
        let length = match self {
            Self::Integer { bytes }
            | Self::Bit { bytes }
            | Self::Enum { bytes }
            | Self::Set { bytes } => bytes.into(),
            Self::Year => 1,
            Self::Date => 3,
            Self::Float => 4,
            Self::Double => 8,
            Self::Decimal { precision, scale } => decimal::size(precision, scale),
            Self::Time { digits } => 3 + usize::from(digits.div_ceil(2)),
            Self::Timestamp { digits } => 4 + usize::from(digits.div_ceil(2)),
            Self::DateTime { digits } => 5 + usize::from(digits.div_ceil(2)),
            Self::Padded { bytes } => image.little(prefix_for(bytes).into())? as usize,
            Self::Bytes { prefix } | Self::Compressed { prefix } | Self::Json { prefix } => {
                image.little(prefix.into())? as usize
            }
        };
        image.bytes(length)
    }
}
