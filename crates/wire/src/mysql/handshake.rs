//! The packets of a login.

use bytes::{Buf, BufMut};

use super::{capability, get_bytes, get_terminated, put_bytes, put_terminated, tag};
use crate::Malformed;

const PROTOCOL_VERSION: u8 = 10;
const MAX_PACKET_BYTES: u32 = 1 << 30;

/// What a server says first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Greeting {
    pub version: String,
    pub connection_id: u32,
    pub nonce: [u8; 20],
    pub capabilities: u32,
    pub collation: u8,
    pub status: u16,
    pub plugin: String,
}

impl Greeting {
    pub fn decode(mut input: &[u8]) -> Result<Self, Malformed> {
        if input.try_get_u8()? != PROTOCOL_VERSION {
            return Err(Malformed);
        }
        let version = text(get_terminated(&mut input));
        let connection_id = input.try_get_u32_le()?;
        let mut nonce = [0; 20];
        input.try_copy_to_slice(&mut nonce[..8])?;
        input.try_get_u8()?;
        let low = input.try_get_u16_le()?;
        let (collation, status) = (input.try_get_u8()?, input.try_get_u16_le()?);
        let capabilities = u32::from(input.try_get_u16_le()?) << 16 | u32::from(low);
        let nonce_bytes = usize::from(input.try_get_u8()?).max(21);
        input.split_off(..10).ok_or(Malformed)?;
        nonce[8..].copy_from_slice(&input.split_off(..nonce_bytes - 8).ok_or(Malformed)?[..12]);
        let plugin = text(get_terminated(&mut input));
        Ok(Self { version, connection_id, nonce, capabilities, collation, status, plugin })
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = vec![PROTOCOL_VERSION];
        put_terminated(&mut out, self.version.as_bytes());
        out.put_u32_le(self.connection_id);
        put_terminated(&mut out, &self.nonce[..8]);
        out.put_u16_le(self.capabilities as u16);
        out.push(self.collation);
        out.put_u16_le(self.status);
        out.put_u16_le((self.capabilities >> 16) as u16);
        out.push(21);
        out.put_bytes(0, 10);
        put_terminated(&mut out, &self.nonce[8..]);
        put_terminated(&mut out, self.plugin.as_bytes());
        out
    }
}

/// A client's answer to the greeting.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Login {
    pub capabilities: u32,
    pub collation: u8,
    pub user: String,
    pub proof: Vec<u8>,
    /// Empty for none.
    pub database: String,
    pub plugin: String,
    /// Still encoded.
    pub attributes: Vec<u8>,
}

impl Login {
    /// This much of the packet, sent alone, asks for TLS.
    pub const TLS_REQUEST_BYTES: usize = 32;

    pub fn decode(packet: &[u8]) -> Result<Self, Malformed> {
        let (mut head, mut input) =
            packet.split_at_checked(Self::TLS_REQUEST_BYTES).ok_or(Malformed)?;
        let capabilities = head.get_u32_le();
        let has = |flag: u32| capabilities & flag != 0;
        if !has(capability::PROTOCOL_41) || !has(capability::SECURE_CONNECTION) {
            return Err(Malformed);
        }
        let user = text(get_terminated(&mut input));
        let proof = if has(capability::PLUGIN_AUTH_LENENC) {
            get_bytes(&mut input)?
        } else {
            let length = input.try_get_u8()?.into();
            input.split_off(..length).ok_or(Malformed)?
        };
        let mut optional = |flag| has(flag).then(|| text(get_terminated(&mut input)));
        let database = optional(capability::CONNECT_WITH_DB).unwrap_or_default();
        let plugin = optional(capability::PLUGIN_AUTH).unwrap_or_default();
        let attributes = get_bytes(&mut input).unwrap_or_default().to_vec();
        let (collation, proof) = (head[4], proof.to_vec());
        Ok(Self { capabilities, collation, user, proof, database, plugin, attributes })
    }

    /// For a server with [`capability::BASE`].
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.put_u32_le(self.capabilities);
        out.put_u32_le(MAX_PACKET_BYTES);
        out.push(self.collation);
        out.resize(Self::TLS_REQUEST_BYTES, 0);
        put_terminated(&mut out, self.user.as_bytes());
        put_bytes(&mut out, &self.proof);
        if self.capabilities & capability::CONNECT_WITH_DB != 0 {
            put_terminated(&mut out, self.database.as_bytes());
        }
        put_terminated(&mut out, self.plugin.as_bytes());
        if self.capabilities & capability::CONNECT_ATTRS != 0 {
            put_bytes(&mut out, &self.attributes);
        }
        out
    }
}

/// The server's request to start over with another plugin.
pub struct AuthSwitch {
    pub plugin: String,
    pub nonce: Vec<u8>,
}

impl AuthSwitch {
    pub fn decode(packet: &[u8]) -> Result<Self, Malformed> {
        let mut input = packet.strip_prefix(&[tag::EOF]).ok_or(Malformed)?;
        let plugin = text(get_terminated(&mut input));
        Ok(Self { plugin, nonce: input.strip_suffix(&[0]).unwrap_or(input).to_vec() })
    }

    pub fn encode(&self) -> Vec<u8> {
        [&[tag::EOF], self.plugin.as_bytes(), &[0], &self.nonce, &[0]].concat()
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
