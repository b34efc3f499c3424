//! Only PostgreSQL has arrays, so their plain form is the text that it prints.

use std::io::Write;

use segue_core::{Kind, Unfit};
use segue_mapping::plain::{Converted, as_it_is};
use serde_json::value::RawValue;

use super::Form;

pub fn write(form: &Form, array: &[u8], out: &mut Vec<u8>) -> Converted {
    let items: Vec<Option<&RawValue>> =
        serde_json::from_slice(array).map_err(|_| Unfit("is not an array".into()))?;
    let mut item = Vec::new();
    out.push(b'{');
    for (place, value) in items.into_iter().enumerate() {
        out.extend((place > 0).then_some(b','));
        let Some(value) = value else {
            out.extend_from_slice(b"NULL");
            continue;
        };
        item.clear();
        form.write(value.get().as_bytes(), &Kind::Other, false, &mut item)?;
        match form {
            Form::Boolean => out.push(if item == b"1" { b't' } else { b'f' }),
            Form::Array(_) => out.extend_from_slice(&item),
            Form::Bytes => {
                out.extend_from_slice(br#""\\x"#);
                item.iter().for_each(|byte| _ = write!(out, "{byte:02x}"));
                out.push(b'"');
            }
            _ => write_text(&item, out),
        }
    }
    as_it_is(b"}", out)
}

fn write_text(text: &[u8], out: &mut Vec<u8>) {
    let is_special = |byte: &u8| b"{},\"\\ \t\n\r\x0b\x0c".contains(byte);
    let quoted =
        text.is_empty() || text.eq_ignore_ascii_case(b"NULL") || text.iter().any(is_special);
    out.extend(quoted.then_some(b'"'));
    for byte in text {
        out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
        out.push(*byte);
    }
    out.extend(quoted.then_some(b'"'));
}
