//! MySQL's compressed transactions, and MariaDB's compressed events and columns.

use std::io::{self, Read};

use flate2::bufread::{DeflateDecoder, ZlibDecoder};
use ruzstd::decoding::StreamingDecoder;

use super::event::HEADER_BYTES;
use super::input::{Input, big_endian, little_endian};
use crate::Malformed;

const ZSTD: usize = 0;
const UNCOMPRESSED: usize = 255;

impl From<io::Error> for Malformed {
    fn from(_: io::Error) -> Self {
        Self
    }
}

/// The events of a compressed transaction, unpacked one at a time. They have no checksums.
pub struct Payload<'a> {
    input: Box<dyn Read + Send + 'a>,
    event: Vec<u8>,
}

impl<'a> Payload<'a> {
    pub fn new(mut body: &'a [u8]) -> Result<Self, Malformed> {
        let mut method = UNCOMPRESSED;
        loop {
            match body.packed()? {
                0 => break,
                2 => method = body.packed_bytes()?.packed()?,
                _size => drop(body.packed_bytes()?),
            }
        }
        let input: Box<dyn Read + Send> = match method {
            ZSTD => Box::new(StreamingDecoder::new(body).map_err(|_| Malformed)?),
            UNCOMPRESSED => Box::new(body),
            _ => return Err(Malformed),
        };
        Ok(Self { input, event: Vec::new() })
    }

    pub fn next_event(&mut self) -> Result<Option<&[u8]>, Malformed> {
        self.event.clear();
        if (&mut self.input).take(HEADER_BYTES as u64).read_to_end(&mut self.event)? == 0 {
            return Ok(None);
        }
        let length = little_endian(self.event.get(9..13).ok_or(Malformed)?);
        let rest = length.saturating_sub(HEADER_BYTES as u64);
        (&mut self.input).take(rest).read_to_end(&mut self.event)?;
        Ok(Some(&self.event))
    }
}

pub(super) fn inflate_event(bytes: &[u8]) -> Result<Vec<u8>, Malformed> {
    let mut out = Vec::new();
    inflate(bytes, &mut out).map(|()| out)
}

pub(super) fn inflate_column(bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Malformed> {
    match bytes {
        [] => {}
        [0, plain @ ..] => out.extend_from_slice(plain),
        _ => inflate(bytes, out)?,
    }
    Ok(())
}

/// The first byte names the method, whether zlib's wrapper is left out, and the size of the length.
fn read_header(bytes: &mut &[u8]) -> Result<(u64, u64), Malformed> {
    let first = bytes.little(1)?;
    Ok((first >> 3, big_endian(Input::bytes(bytes, first as usize & 7)?)))
}

fn inflate(mut bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Malformed> {
    let (method, length) = read_header(&mut bytes)?;
    let written = match method {
        0b10000 => ZlibDecoder::new(bytes).take(length + 1).read_to_end(out)?,
        0b10001 => DeflateDecoder::new(bytes).take(length + 1).read_to_end(out)?,
        _ => return Err(Malformed),
    };
    if written as u64 == length { Ok(()) } else { Err(Malformed) }
}
