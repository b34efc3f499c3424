//! From JSON to BSON. Takes the relaxed wrappers of Extended JSON as well as the canonical ones.

use std::fmt;

use bson::spec::ElementType;
use bson::{Bson, doc};
use segue_core::Unfit;
use segue_mapping::plain::Converted;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{unescaped, wrapper_marks};

/// More than any server stores.
const MOST_LEVELS: usize = 200;
/// A reference to another document is one only with its fields in this order.
const REFERENCE: [&str; 3] = ["$ref", "$id", "$db"];

type Members<'a> = Vec<(String, &'a RawValue)>;

pub fn read_document(json: &[u8], out: &mut Vec<u8>) -> Converted {
    match (Reader { out, is_sorted: true }).root(json)? {
        ElementType::EmbeddedDocument => Ok(()),
        _ => Err(Unfit("is no object, and so cannot be a document".into())),
    }
}

/// Appends the value's bytes, with fields in their order, and returns its type.
pub fn read_value(json: &[u8], out: &mut Vec<u8>) -> Result<ElementType, Unfit> {
    Reader { out, is_sorted: false }.root(json)
}

pub fn put_string(text: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(&(text.len() as u32 + 1).to_le_bytes());
    out.extend_from_slice(text.as_bytes());
    out.push(0);
}

struct Reader<'o> {
    out: &'o mut Vec<u8>,
    /// Whether the order of fields has been lost.
    is_sorted: bool,
}

impl Reader<'_> {
    fn root(&mut self, json: &[u8]) -> Result<ElementType, Unfit> {
        self.value(serde_json::from_slice(json).map_err(not_json)?, MOST_LEVELS)
    }

    fn value(&mut self, value: &RawValue, levels: usize) -> Result<ElementType, Unfit> {
        let too_deep = || Unfit(format!("nests deeper than {MOST_LEVELS} levels"));
        let (json, levels) = (value.get(), levels.checked_sub(1).ok_or_else(too_deep)?);
        Ok(match json.as_bytes()[0] {
            b'{' => self.object(json, levels)?,
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(json).map_err(not_json)?;
                let (start, mut digits) = (self.open(), itoa::Buffer::new());
                for (place, item) in items.into_iter().enumerate() {
                    self.field(digits.format(place), item, levels)?;
                }
                self.out.push(0);
                self.close(start);
                ElementType::Array
            }
            b'"' if json.contains('\\') => {
                put_string(&serde_json::from_str::<String>(json).map_err(not_json)?, self.out);
                ElementType::String
            }
            b'"' => {
                put_string(&json[1..json.len() - 1], self.out);
                ElementType::String
            }
            b'n' => ElementType::Null,
            b't' | b'f' => self.put(ElementType::Boolean, &[u8::from(json == "true")]),
            _ => self.number(json)?,
        })
    }

    fn number(&mut self, json: &str) -> Result<ElementType, Unfit> {
        Ok(if let Ok(number) = json.parse::<i32>() {
            self.put(ElementType::Int32, &number.to_le_bytes())
        } else if let Ok(number) = json.parse::<i64>() {
            self.put(ElementType::Int64, &number.to_le_bytes())
        } else if let (true, Ok(number)) = (json.contains(['.', 'e', 'E']), json.parse::<f64>()) {
            self.put(ElementType::Double, &number.to_le_bytes())
        } else {
            return Err(Unfit(format!("holds {json}, which needs a $numberDecimal")));
        })
    }

    fn object(&mut self, json: &str, levels: usize) -> Result<ElementType, Unfit> {
        let mut parser = serde_json::Deserializer::from_str(json);
        let mut members = parser.deserialize_map(InOrder).map_err(not_json)?;
        if let [(first, code), (second, scope)] = &members[..]
            && (first.as_str(), second.as_str()) == ("$code", "$scope")
        {
            let start = self.open();
            let kinds = (self.value(code, levels)?, self.value(scope, levels)?);
            self.close(start);
            return (kinds == (ElementType::String, ElementType::EmbeddedDocument))
                .then_some(ElementType::JavaScriptCodeWithScope)
                .ok_or_else(|| bad_wrapper("$code", "it takes a string and an object"));
        }
        if let Some((name, _)) = members.iter().find(|(name, _)| wrapper_marks(name) == 1) {
            return self.wrapper(name, json);
        }
        if self.is_sorted && members.iter().any(|(name, _)| name == REFERENCE[0]) {
            let rank = |name: &str| REFERENCE.iter().position(|part| *part == name);
            members.sort_by_key(|(name, _)| rank(name).unwrap_or(REFERENCE.len()));
        }
        let start = self.open();
        for (name, member) in &members {
            self.field(unescaped(name), member, levels)?;
        }
        self.out.push(0);
        self.close(start);
        Ok(ElementType::EmbeddedDocument)
    }

    fn wrapper(&mut self, name: &str, json: &str) -> Result<ElementType, Unfit> {
        let wrapper: serde_json::Value = serde_json::from_str(json).map_err(not_json)?;
        let fraction = wrapper["$date"].as_str().and_then(|date| date.split_once('.'));
        let digits = fraction.iter().flat_map(|it| it.1.bytes().take_while(u8::is_ascii_digit));
        if digits.skip(3).any(|digit| digit != b'0') {
            return Err(bad_wrapper(name, "dates have only milliseconds"));
        }
        let value = Bson::try_from(wrapper).map_err(|error| bad_wrapper(name, error))?;
        let kind = value.element_type();
        if kind == ElementType::EmbeddedDocument {
            return Err(bad_wrapper(name, "it needs a $code"));
        }
        let holder = doc! { "": value }.to_vec().map_err(|error| bad_wrapper(name, error))?;
        // After the length, the type and the empty name, and before the end.
        Ok(self.put(kind, &holder[6..holder.len() - 1]))
    }

    fn field(&mut self, name: &str, value: &RawValue, levels: usize) -> Converted {
        if name.contains('\0') {
            return Err(Unfit("has a NUL character in the name of a field".into()));
        }
        let start = self.out.len();
        self.out.push(0);
        self.out.extend_from_slice(name.as_bytes());
        self.out.push(0);
        self.out[start] = self.value(value, levels)? as u8;
        Ok(())
    }

    fn put(&mut self, kind: ElementType, bytes: &[u8]) -> ElementType {
        self.out.extend_from_slice(bytes);
        kind
    }

    /// Leaves room for the length that `close` writes.
    fn open(&mut self) -> usize {
        self.out.extend_from_slice(&[0; 4]);
        self.out.len() - 4
    }

    fn close(&mut self, start: usize) {
        let length = (self.out.len() - start) as u32;
        self.out[start..start + 4].copy_from_slice(&length.to_le_bytes());
    }
}

fn not_json(error: serde_json::Error) -> Unfit {
    Unfit(format!("is not JSON: {error}"))
}

fn bad_wrapper(name: &str, why: impl fmt::Display) -> Unfit {
    Unfit(format!(
        "has a {name} that is not valid ({why}; a field of that name is written ${name})"
    ))
}

struct InOrder;

impl<'de> Visitor<'de> for InOrder {
    type Value = Members<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
