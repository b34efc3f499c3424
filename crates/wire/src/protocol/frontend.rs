//! Messages that clients send.

use std::borrow::Cow;

use bytes::{Buf, BufMut};

use super::{
    put_string, put_types, put_values, take_list, take_string, take_types, take_value, write,
};
use crate::Malformed;

pub const BIND: u8 = b'B';
pub const CLOSE: u8 = b'C';
pub const COPY_DATA: u8 = b'd';
pub const COPY_DONE: u8 = b'c';
pub const COPY_FAIL: u8 = b'f';
pub const DESCRIBE: u8 = b'D';
pub const EXECUTE: u8 = b'E';
pub const FLUSH: u8 = b'H';
pub const FUNCTION_CALL: u8 = b'F';
pub const PARSE: u8 = b'P';
pub const PASSWORD: u8 = b'p';
pub const QUERY: u8 = b'Q';
pub const SYNC: u8 = b'S';
pub const TERMINATE: u8 = b'X';

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parse<'a> {
    pub name: &'a [u8],
    pub sql: &'a [u8],
    pub types: Vec<u32>,
}

impl<'a> Parse<'a> {
    pub fn decode(mut body: &'a [u8]) -> Result<Self, Malformed> {
        let (name, sql) = (take_string(&mut body)?, take_string(&mut body)?);
        Ok(Self { name, sql, types: take_types(&mut body)? })
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        write(out, PARSE, |out| {
            put_string(out, self.name);
            put_string(out, self.sql);
            put_types(out, &self.types);
        });
    }
}

/// Format codes: none for all text, one for all values, or one for each.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Formats(pub Vec<u16>);

impl Formats {
    pub fn is_binary(&self, index: usize) -> bool {
        self.0.get(if self.0.len() == 1 { 0 } else { index }) == Some(&1)
    }

    fn take(bytes: &mut &[u8]) -> Result<Self, Malformed> {
        take_list(bytes, |bytes| Ok(bytes.try_get_u16()?)).map(Self)
    }

    fn put(&self, out: &mut Vec<u8>) {
        out.put_u16(self.0.len() as u16);
        self.0.iter().for_each(|&code| out.put_u16(code));
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Bind<'a> {
    pub portal: &'a [u8],
    pub statement: &'a [u8],
    pub formats: Formats,
    pub values: Vec<Option<Cow<'a, [u8]>>>,
    pub result_formats: Formats,
}

impl<'a> Bind<'a> {
    /// The portal's and the statement's name, for which the start of the body is enough.
    pub fn names(mut body: &'a [u8]) -> Result<(&'a [u8], &'a [u8]), Malformed> {
        Ok((take_string(&mut body)?, take_string(&mut body)?))
    }

    pub fn decode(mut body: &'a [u8]) -> Result<Self, Malformed> {
        Ok(Self {
            portal: take_string(&mut body)?,
            statement: take_string(&mut body)?,
            formats: Formats::take(&mut body)?,
            values: take_list(&mut body, |bytes| Ok(take_value(bytes)?.map(Cow::Borrowed)))?,
            result_formats: Formats::take(&mut body)?,
        })
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        write(out, BIND, |out| {
            put_string(out, self.portal);
            put_string(out, self.statement);
            self.formats.put(out);
            put_values(out, &self.values);
            self.result_formats.put(out);
        });
    }
}

/// What a Describe or a Close is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target<'a> {
    Statement(&'a [u8]),
    Portal(&'a [u8]),
}

impl<'a> Target<'a> {
    pub fn decode(mut body: &'a [u8]) -> Result<Self, Malformed> {
        match (body.try_get_u8()?, take_string(&mut body)?) {
            (b'S', name) => Ok(Self::Statement(name)),
            (b'P', name) => Ok(Self::Portal(name)),
            _ => Err(Malformed),
        }
    }
}

pub fn close(out: &mut Vec<u8>, target: Target) {
    let (kind, name) = match target {
        Target::Statement(name) => (b'S', name),
        Target::Portal(name) => (b'P', name),
    };
    write(out, CLOSE, |out| {
        out.push(kind);
        put_string(out, name);
    });
}

pub fn query(out: &mut Vec<u8>, sql: &[u8]) {
    write(out, QUERY, |out| put_string(out, sql));
}

/// Asks for all rows.
pub fn execute(out: &mut Vec<u8>, portal: &[u8]) {
    write(out, EXECUTE, |out| {
        put_string(out, portal);
        out.put_u32(0);
    });
}

/// Sync, Flush and Terminate have no body.
pub fn signal(out: &mut Vec<u8>, tag: u8) {
    write(out, tag, |_| {});
}
