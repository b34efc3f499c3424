//! The packets of prepared statements.

use bytes::Buf;

use super::tag;
use crate::Malformed;

/// The first packet of the answer to `COM_STMT_PREPARE`.
pub struct Prepared {
    pub id: u32,
    pub columns: u16,
    pub parameters: u16,
}

impl Prepared {
    pub fn decode(packet: &[u8]) -> Result<Self, Malformed> {
        let mut input = packet.strip_prefix(&[tag::OK]).ok_or(Malformed)?;
        Ok(Self {
            id: input.try_get_u32_le()?,
            columns: input.try_get_u16_le()?,
            parameters: input.try_get_u16_le()?,
        })
    }

    /// How many packets follow: each list that is not empty has its EOF.
    pub fn remaining_packets(&self) -> usize {
        [self.parameters, self.columns]
            .iter()
            .map(|&it| usize::from(it) + usize::from(it > 0))
            .sum()
    }
}

/// What follows the statement's id in `COM_STMT_EXECUTE`.
pub struct Execute<'a> {
    /// The cursor flags, the iteration count and the bitmap of NULLs.
    pub head: &'a [u8],
    /// A client may leave them out if they have not changed.
    pub types: Option<&'a [u8]>,
    pub values: &'a [u8],
}

impl<'a> Execute<'a> {
    pub fn decode(mut input: &'a [u8], parameters: usize) -> Result<Self, Malformed> {
        let head = input.split_off(..5 + parameters.div_ceil(8)).ok_or(Malformed)?;
        let types = match parameters > 0 && input.try_get_u8()? != 0 {
            true => Some(input.split_off(..2 * parameters).ok_or(Malformed)?),
            false => None,
        };
        Ok(Self { head, types, values: input })
    }
}
