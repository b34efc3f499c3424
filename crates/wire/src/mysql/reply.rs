//! The packets that answer a command.

use bytes::{Buf, BufMut};

use super::{get_bytes, get_length, put_length, tag};
use crate::Malformed;

/// A row can start with the same byte, but is then longer.
pub fn is_eof(packet: &[u8]) -> bool {
    packet.len() < 9 && packet.first() == Some(&tag::EOF)
}

/// An OK or EOF packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Done<'a> {
    pub affected: u64,
    pub insert_id: u64,
    pub status: u16,
    pub warnings: u16,
    pub info: &'a [u8],
}

impl<'a> Done<'a> {
    pub fn decode(mut input: &'a [u8]) -> Result<Self, Malformed> {
        match input.try_get_u8()? {
            tag::OK => Ok(Self {
                affected: get_length(&mut input)?,
                insert_id: get_length(&mut input)?,
                status: input.try_get_u16_le()?,
                warnings: input.try_get_u16_le()?,
                info: get_bytes(&mut input).unwrap_or_default(),
            }),
            tag::EOF => Ok(Self {
                warnings: input.try_get_u16_le()?,
                status: input.try_get_u16_le()?,
                ..Self::default()
            }),
            _ => Err(Malformed),
        }
    }

    /// An OK packet that reports only `status`.
    pub fn encode(status: u16) -> Vec<u8> {
        let mut out = vec![tag::OK];
        put_length(&mut out, 0);
        put_length(&mut out, 0);
        out.put_u16_le(status);
        out.put_u16_le(0);
        out
    }
}

/// An ERR packet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub code: u16,
    /// The SQLSTATE.
    pub state: String,
    pub message: String,
}

impl Failure {
    pub fn new(code: u16, state: &str, message: impl Into<String>) -> Self {
        Self { code, state: state.to_owned(), message: message.into() }
    }

    pub fn decode(packet: &[u8]) -> Result<Self, Malformed> {
        let mut input = packet.strip_prefix(&[tag::ERROR]).ok_or(Malformed)?;
        let code = input.try_get_u16_le()?;
        // An error in place of the greeting has no SQLSTATE.
        let marked = input.strip_prefix(b"#").and_then(|rest| rest.split_at_checked(5));
        let (state, message) = marked.unwrap_or((b"HY000", input));
        Ok(Self::new(code, &String::from_utf8_lossy(state), String::from_utf8_lossy(message)))
    }

    pub fn encode(&self) -> Vec<u8> {
        let code = self.code.to_le_bytes();
        [&[tag::ERROR], &code[..], b"#", self.state.as_bytes(), self.message.as_bytes()].concat()
    }
}

/// A column of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    /// 63 is `binary`.
    pub collation: u16,
    pub length: u32,
    /// One of the protocol's `MYSQL_TYPE_*` numbers.
    pub type_code: u8,
    pub flags: u16,
    pub decimals: u8,
}

impl Column {
    pub fn decode(mut input: &[u8]) -> Result<Self, Malformed> {
        // The catalog, the database, and the table's alias and name.
        for _ in 0..4 {
            get_bytes(&mut input)?;
        }
        let name = String::from_utf8_lossy(get_bytes(&mut input)?).into_owned();
        get_bytes(&mut input)?;
        let mut fixed = get_bytes(&mut input)?;
        Ok(Self {
            name,
            collation: fixed.try_get_u16_le()?,
            length: fixed.try_get_u32_le()?,
            type_code: fixed.try_get_u8()?,
            flags: fixed.try_get_u16_le()?,
            decimals: fixed.try_get_u8()?,
        })
    }
}

/// Replaces `cells` with the values of a text row.
pub fn split_row<'a>(
    mut row: &'a [u8],
    cells: &mut Vec<Option<&'a [u8]>>,
) -> Result<(), Malformed> {
    const NULL: u8 = 0xfb;
    cells.clear();
    while let Some((&first, rest)) = row.split_first() {
        if first == NULL {
            row = rest;
            cells.push(None);
        } else {
            cells.push(Some(get_bytes(&mut row)?));
        }
    }
    Ok(())
}
