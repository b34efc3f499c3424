//! A connection's first packet, which has a length but no tag.

use bytes::Buf;

use super::take_string;
use crate::Malformed;

/// The server's own limit.
pub const MAX_GREETING_BYTES: usize = 10_000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Greeting {
    Tls,
    Gss,
    Cancel { pid: i32, secret: i32 },
    Startup { minor_version: u16, parameters: Vec<(String, String)> },
    OtherVersion { major: u16, minor: u16 },
}

impl Greeting {
    /// `body` is what follows the length.
    pub fn decode(mut body: &[u8]) -> Result<Self, Malformed> {
        let greeting = match (body.try_get_u16()?, body.try_get_u16()?) {
            (1234, 5678) => Self::Cancel { pid: body.try_get_i32()?, secret: body.try_get_i32()? },
            (1234, 5679) => Self::Tls,
            (1234, 5680) => Self::Gss,
            (3, minor_version) => {
                let mut text =
                    || String::from_utf8(take_string(&mut body)?.to_vec()).map_err(|_| Malformed);
                let mut parameters = Vec::new();
                loop {
                    match text()? {
                        name if name.is_empty() => break,
                        name => parameters.push((name, text()?)),
                    }
                }
                Self::Startup { minor_version, parameters }
            }
            (major, minor) => return Ok(Self::OtherVersion { major, minor }),
        };
        if body.is_empty() { Ok(greeting) } else { Err(Malformed) }
    }
}
