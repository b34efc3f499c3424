//! From BSON to JSON.

use std::borrow::Cow;
use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bson::Decimal128;
use bson::spec::ElementType;
use segue_core::Unfit;
use segue_mapping::plain::{self, Converted};

use super::value::Value;
use super::{ID, escaped, malformed};

/// Beyond these a double takes many zeros in its plain form.
const PLAIN_DOUBLES: std::ops::Range<f64> = 1e-7..1e15;
/// A parser that is not exact still reads so many digits right.
const SAFE_DIGITS: usize = 15;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// The plain form, with sorted keys.
    Plain,
    /// The same for a server that keeps numbers as floats, and may misread their last digit.
    ShortNumbers,
    /// Fields keep their order, which is part of a key.
    Ordered,
}

/// Leaves out `_id`, which has a column of its own.
pub fn write_document(document: &[u8], style: Style, out: &mut Vec<u8>) -> Converted {
    Writer { style, out, fields: Vec::with_capacity(32) }
        .object(Value::document(document), Some(ID))
}

pub fn write_value(value: Value<'_>, style: Style, out: &mut Vec<u8>) -> Converted {
    Writer { style, out, fields: Vec::new() }.value(value)
}

pub fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let digit = |half: u8| b"0123456789abcdef"[usize::from(half)];
    out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
}

struct Writer<'a, 'o> {
    style: Style,
    out: &'o mut Vec<u8>,
    /// Those of all open objects, so that no object needs an allocation.
    fields: Vec<(Cow<'a, str>, Value<'a>)>,
}

impl<'a> Writer<'a, '_> {
    fn value(&mut self, value: Value<'a>) -> Converted {
        let long = || Ok::<_, Unfit>(i64::from_le_bytes(value.fixed()?));
        let mut digits = itoa::Buffer::new();
        match value.kind {
            ElementType::EmbeddedDocument => self.object(value, None)?,
            ElementType::Array => self.array(value)?,
            ElementType::String => self.string(value.text()?)?,
            ElementType::Null => self.put(["null"]),
            ElementType::Boolean => self.put([if value.bytes == [0] { "false" } else { "true" }]),
            ElementType::Int32 => self.put([digits.format(i32::from_le_bytes(value.fixed()?))]),
            ElementType::Double => self.double(f64::from_le_bytes(value.fixed()?)),
            ElementType::Int64 => self.put([r#"{"$numberLong":""#, digits.format(long()?), "\"}"]),
            ElementType::DateTime => {
                self.put([r#"{"$date":{"$numberLong":""#, digits.format(long()?), "\"}}"]);
            }
            ElementType::ObjectId => {
                self.put([r#"{"$oid":""#]);
                write_hex(value.bytes, self.out);
                self.put(["\"}"]);
            }
            ElementType::Decimal128 => {
                let decimal = Decimal128::from_bytes(value.fixed()?);
                _ = write!(self.out, r#"{{"$numberDecimal":"{decimal}"}}"#);
            }
            ElementType::Binary => self.binary(value)?,
            ElementType::JavaScriptCodeWithScope => {
                let (code, scope) = value.scoped_code()?;
                self.put([r#"{"$code":"#]);
                self.value(code)?;
                self.put([r#","$scope":"#]);
                self.value(scope)?;
                self.put(["}"]);
            }
            _ => {
                let mut wrapper = value.parse()?.into_canonical_extjson();
                wrapper.sort_all_objects();
                serde_json::to_writer(&mut *self.out, &wrapper).map_err(malformed)?;
            }
        }
        Ok(())
    }

    fn object(&mut self, object: Value<'a>, left_out: Option<&str>) -> Converted {
        let first = self.fields.len();
        for field in object.fields()? {
            let (name, value) = field?;
            if Some(name) != left_out {
                self.fields.push((escaped(name), value));
            }
        }
        let own = &mut self.fields[first..];
        if self.style != Style::Ordered {
            own.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            if let Some(pair) = own.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                return Err(Unfit(format!("has two fields named {:?}", pair[0].0)));
            }
        }
        self.put(["{"]);
        for place in first..self.fields.len() {
            let (name, value) = self.fields[place].clone();
            self.out.extend((place > first).then_some(b','));
            self.string(&name)?;
            self.put([":"]);
            self.value(value)?;
        }
        self.put(["}"]);
        self.fields.truncate(first);
        Ok(())
    }

    fn array(&mut self, array: Value<'a>) -> Converted {
        self.put(["["]);
        for (place, item) in array.fields()?.enumerate() {
            self.out.extend((place > 0).then_some(b','));
            self.value(item?.1)?;
        }
        self.put(["]"]);
        Ok(())
    }

    fn double(&mut self, number: f64) {
        let start = self.out.len();
        if number.to_bits() == 0 || PLAIN_DOUBLES.contains(&number.abs()) {
            plain::write_float(number, false, self.out);
            if number.fract() == 0.0 {
                self.put([".0"]);
            }
            let digits = self.out[start..].iter().filter(|byte| byte.is_ascii_digit());
            let digits = digits.skip_while(|digit| **digit == b'0');
            if self.style != Style::ShortNumbers || digits.count() <= SAFE_DIGITS {
                return;
            }
            self.out.truncate(start);
        }
        self.put([r#"{"$numberDouble":""#]);
        match number.is_finite() {
            true => _ = write!(self.out, "{number:?}"),
            false => plain::write_float(number, false, self.out),
        }
        self.put(["\"}"]);
    }

    fn binary(&mut self, value: Value<'_>) -> Converted {
        let (subtype, bytes) = value.binary()?;
        self.put([r#"{"$binary":{"base64":""#]);
        let start = self.out.len();
        self.out.resize(start + bytes.len().div_ceil(3) * 4, 0);
        BASE64_STANDARD.encode_slice(bytes, &mut self.out[start..]).map_err(malformed)?;
        self.put([r#"","subType":""#]);
        write_hex(&[subtype], self.out);
        self.put(["\"}}"]);
        Ok(())
    }

    fn string(&mut self, text: &str) -> Converted {
        serde_json::to_writer(&mut *self.out, text).map_err(malformed)
    }

    fn put<const N: usize>(&mut self, pieces: [&str; N]) {
        pieces.iter().for_each(|piece| self.out.extend_from_slice(piece.as_bytes()));
    }
}
