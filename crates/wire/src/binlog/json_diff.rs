//! The edits that MySQL logs instead of a whole document under `PARTIAL_JSON`.

use std::borrow::Cow;

use super::input::Input;
use super::json::{Value, write_container};
use crate::Malformed;

const REPLACE: u64 = 0;
const INSERT: u64 = 1;
const REMOVE: u64 = 2;

type Entries<'a> = Vec<(Cow<'a, [u8]>, Node<'a>)>;

/// A document, taken apart only along the paths that were edited.
pub enum Node<'a> {
    Whole(Value<'a>),
    Opened { is_object: bool, entries: Entries<'a> },
}

impl<'a> Node<'a> {
    pub fn write(&self, out: &mut Vec<u8>) -> Result<(), Malformed> {
        match self {
            Self::Whole(value) => value.write(out, 0),
            Self::Opened { is_object, entries } => {
                let entries = entries.iter().map(|(key, node)| Ok((&key[..], node)));
                write_container(*is_object, entries, Self::write, out)
            }
        }
    }

    fn open(&mut self, as_object: bool) -> Result<&mut Entries<'a>, Malformed> {
        if let Self::Whole(value) = *self
            && value.is_container()
        {
            let entries = value.entries()?.map(|it| it.map(|(k, v)| (k.into(), Self::Whole(v))));
            let entries = entries.collect::<Result<_, _>>()?;
            *self = Self::Opened { is_object: value.is_object(), entries };
        }
        match self {
            Self::Opened { is_object, entries } if *is_object == as_object => Ok(entries),
            _ => Err(Malformed),
        }
    }

    fn edit(&mut self, mut path: &[u8], edit: u64, new: Option<Self>) -> Result<(), Malformed> {
        let is_member = path.bytes(1)? == b".";
        let entries = self.open(is_member)?;
        let key = if is_member { member(&mut path)? } else { Vec::new() };
        // Members are kept in the order of their keys' lengths.
        let place = match is_member {
            true => {
                entries.binary_search_by_key(&(key.len(), &key[..]), |it| (it.0.len(), &it.0[..]))
            }
            false => match index(&mut path, entries.len())? {
                index if index < entries.len() => Ok(index),
                _ => Err(entries.len()),
            },
        };
        match (edit, place, new) {
            (_, Ok(place), new) if !path.is_empty() => entries[place].1.edit(path, edit, new)?,
            (_, Err(_), _) if !path.is_empty() => return Err(Malformed),
            (REPLACE, Ok(place), Some(new)) => entries[place].1 = new,
            (INSERT, Ok(_), _) if is_member => return Err(Malformed),
            (INSERT, Ok(place) | Err(place), Some(new)) => entries.insert(place, (key.into(), new)),
            (REMOVE, Ok(place), _) => drop(entries.remove(place)),
            _ => return Err(Malformed),
        }
        Ok(())
    }
}

pub fn apply<'a>(document: Value<'a>, mut edits: &'a [u8]) -> Result<Node<'a>, Malformed> {
    let mut root = Node::Whole(document);
    while !edits.is_empty() {
        let (edit, path) = (edits.little(1)?, edits.packed_bytes()?);
        let new = if edit == REMOVE { None } else { Some(edits.packed_bytes()?) };
        let new = new.map(|bytes| Node::Whole(Value::document(bytes)));
        root.edit(path.strip_prefix(b"$").ok_or(Malformed)?, edit, new)?;
    }
    Ok(root)
}

/// Reads a key, which is bare or a JSON string.
fn member(path: &mut &[u8]) -> Result<Vec<u8>, Malformed> {
    let Some(quoted) = path.strip_prefix(b"\"") else {
        let length = path.iter().take_while(|byte| !matches!(byte, b'.' | b'[')).count();
        return Ok(path.bytes(length)?.to_vec());
    };
    *path = quoted;
    let mut key = Vec::new();
    loop {
        key.push(match path.bytes(1)?[0] {
            b'"' => return Ok(key),
            b'\\' => match path.bytes(1)?[0] {
                b'b' => 8,
                b't' => 9,
                b'n' => 10,
                b'f' => 12,
                b'r' => 13,
                // Only control characters are written so.
                b'u' => u8::from_str_radix(text(path.bytes(4)?)?, 16).map_err(|_| Malformed)?,
                other => other,
            },
            other => other,
        });
    }
}

/// Reads `3]`, `last]` or `last-3]`.
fn index(path: &mut &[u8], length: usize) -> Result<usize, Malformed> {
    let end = path.iter().position(|byte| *byte == b']').ok_or(Malformed)?;
    let index = text(&path.bytes(end + 1)?[..end])?;
    let number = |text: &str| text.parse::<usize>().map_err(|_| Malformed);
    let Some(back) = index.strip_prefix("last") else { return number(index) };
    length.checked_sub(1 + back.strip_prefix('-').map_or(Ok(0), number)?).ok_or(Malformed)
}

fn text(bytes: &[u8]) -> Result<&str, Malformed> {
    str::from_utf8(bytes).map_err(|_| Malformed)
}
