//! An `_id` as text. Two of them have the same text only if they have the same type and bytes.
//!
//! A string is itself and an ObjectId its 24 digits. Any other is `{"_id":VALUE}`, and so is a
//! string that could be taken for one of those.

use bson::oid::ObjectId;
use bson::spec::ElementType;
use segue_core::Unfit;
use segue_mapping::plain::{self, Converted};

use super::malformed;
use super::read::{put_string, read_value};
use super::value::Value;
use super::write::{Style, write_hex, write_value};

const OPENING: &str = r#"{"_id":"#;

fn is_object_id(text: &str) -> bool {
    text.len() == 24 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// PostgreSQL's text cannot hold NUL.
fn stands_for_itself(text: &str) -> bool {
    !is_object_id(text) && !text.starts_with(OPENING) && !text.contains('\0')
}

pub fn write_id(cell: &[u8], out: &mut Vec<u8>) -> Converted {
    let id = Value::of_cell(cell)?;
    match id.kind {
        ElementType::ObjectId => write_hex(id.bytes, out),
        ElementType::String if stands_for_itself(id.text()?) => {
            plain::as_it_is(id.text()?.as_bytes(), out)?;
        }
        _ => {
            out.extend_from_slice(OPENING.as_bytes());
            write_value(id, Style::Ordered, out)?;
            out.push(b'}');
        }
    }
    Ok(())
}

/// For messages.
pub fn id_text(cell: &[u8]) -> String {
    let mut text = Vec::new();
    let shown = if write_id(cell, &mut text).is_ok() { &text } else { cell };
    String::from_utf8_lossy(shown).into_owned()
}

pub fn read_id(plain: &[u8], out: &mut Vec<u8>) -> Converted {
    let text = str::from_utf8(plain).map_err(|_| Unfit("is not UTF-8".into()))?;
    if stands_for_itself(text) {
        out.push(ElementType::String as u8);
        put_string(text, out);
    } else if is_object_id(text) {
        out.push(ElementType::ObjectId as u8);
        out.extend_from_slice(&ObjectId::parse_str(text).map_err(malformed)?.bytes());
    } else {
        let json = text.strip_prefix(OPENING).and_then(|rest| rest.strip_suffix('}'));
        let json = json.ok_or_else(|| Unfit(format!("is not written {OPENING}VALUE}}")))?;
        let start = out.len();
        out.push(0);
        out[start] = read_value(json.as_bytes(), out)? as u8;
        // Another spelling would be a second row for the same document.
        let usual = id_text(&out[start..]);
        if usual != text {
            return Err(Unfit(format!("would be the key that is written {usual}")));
        }
    }
    Ok(())
}
