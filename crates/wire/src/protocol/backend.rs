//! Messages that servers send.

use std::borrow::Cow;

use bytes::{Buf, BufMut};

use super::{
    put_string, put_types, put_values, take_list, take_string, take_types, take_value, write,
};
use crate::Malformed;

pub const BIND_COMPLETE: u8 = b'2';
pub const CLOSE_COMPLETE: u8 = b'3';
pub const COMMAND_COMPLETE: u8 = b'C';
pub const COPY_DATA: u8 = b'd';
pub const COPY_IN: u8 = b'G';
pub const DATA_ROW: u8 = b'D';
pub const EMPTY_QUERY: u8 = b'I';
pub const ERROR: u8 = b'E';
pub const FUNCTION_RESULT: u8 = b'V';
pub const NO_DATA: u8 = b'n';
pub const NOTIFICATION: u8 = b'A';
pub const PARAMETER_DESCRIPTION: u8 = b't';
pub const PARAMETER_STATUS: u8 = b'S';
pub const PARSE_COMPLETE: u8 = b'1';
pub const PORTAL_SUSPENDED: u8 = b's';
pub const READY: u8 = b'Z';
pub const ROW_DESCRIPTION: u8 = b'T';

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Authentication {
    Done = 0,
    Cleartext = 3,
    Sasl = 10,
    SaslContinue = 11,
    SaslFinal = 12,
}

pub fn authentication(out: &mut Vec<u8>, step: Authentication, data: &[u8]) {
    write(out, b'R', |out| {
        out.put_u32(step as u32);
        out.extend_from_slice(data);
    });
}

/// Tells a newer client to speak 3.0, and which of its protocol options are unknown.
pub fn negotiate_version(out: &mut Vec<u8>, unknown_options: &[String]) {
    write(out, b'v', |out| {
        out.put_u32(3 << 16);
        out.put_u32(unknown_options.len() as u32);
        unknown_options.iter().for_each(|name| put_string(out, name.as_bytes()));
    });
}

pub fn key_data(out: &mut Vec<u8>, pid: i32, secret: i32) {
    write(out, b'K', |out| [pid, secret].into_iter().for_each(|half| out.put_i32(half)));
}

pub fn parameter_status(out: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    write(out, PARAMETER_STATUS, |out| [name, value].iter().for_each(|text| put_string(out, text)));
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Idle,
    InTransaction,
    Failed,
}

impl Status {
    pub fn decode(body: &[u8]) -> Result<Self, Malformed> {
        match body {
            b"I" => Ok(Self::Idle),
            b"T" => Ok(Self::InTransaction),
            b"E" => Ok(Self::Failed),
            _ => Err(Malformed),
        }
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        write(out, READY, |out| out.push(b"ITE"[self as usize]));
    }
}

pub fn error(out: &mut Vec<u8>, severity: &str, code: &str, message: &str, hint: Option<&str>) {
    let fields = [(b'S', severity), (b'V', severity), (b'C', code), (b'M', message)];
    write(out, ERROR, |out| {
        for (kind, text) in fields.into_iter().chain(hint.map(|hint| (b'H', hint))) {
            out.push(kind);
            out.extend(text.bytes().filter(|&byte| byte != 0));
            out.push(0);
        }
        out.push(0);
    });
}

/// One field of an ErrorResponse, such as `C` for the SQLSTATE. Empty if it is absent.
pub fn error_field(body: &[u8], kind: u8) -> &[u8] {
    body.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[kind])).unwrap_or_default()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Field<'a> {
    pub name: &'a [u8],
    pub type_oid: u32,
    /// Where `type_oid` stands in the body, so that it can be replaced.
    pub type_offset: usize,
    pub format: u16,
}

/// Visits the fields of a RowDescription.
pub fn each_field<'a>(body: &'a [u8], mut visit: impl FnMut(Field<'a>)) -> Result<(), Malformed> {
    let mut rest = body;
    for _ in 0..rest.try_get_u16()? {
        let name = take_string(&mut rest)?;
        let type_offset = body.len() - rest.len() + 6;
        let fixed = rest.split_off(..18).ok_or(Malformed)?;
        let (type_oid, format) = ((&fixed[6..]).get_u32(), (&fixed[16..]).get_u16());
        visit(Field { name, type_oid, type_offset, format });
    }
    Ok(())
}

pub fn decode_parameter_types(mut body: &[u8]) -> Result<Vec<u32>, Malformed> {
    take_types(&mut body)
}

pub fn parameter_types(out: &mut Vec<u8>, types: &[u32]) {
    write(out, PARAMETER_DESCRIPTION, |out| put_types(out, types));
}

pub fn decode_row(mut body: &[u8]) -> Result<Vec<Option<Cow<'_, [u8]>>>, Malformed> {
    take_list(&mut body, |bytes| Ok(take_value(bytes)?.map(Cow::Borrowed)))
}

pub fn row(out: &mut Vec<u8>, values: &[Option<Cow<[u8]>>]) {
    write(out, DATA_ROW, |out| put_values(out, values));
}
