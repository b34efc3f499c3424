//! Version 1 of PostgreSQL's logical replication messages, with values as text.

use bytes::Buf;
use segue_core::{Cell, Position};

use crate::Malformed;

/// PostgreSQL counts time from 2000.
pub(crate) const EPOCH_OFFSET_MICROS: i64 = 946_684_800_000_000;

#[derive(Debug, PartialEq, Eq)]
pub enum Message<'a> {
    /// `commit` is where the transaction's commit record starts.
    Begin {
        commit: Position,
        xid: u32,
    },
    Commit {
        end: Position,
        unix_micros: i64,
    },
    Relation {
        id: u32,
        columns: Vec<RelationColumn<'a>>,
    },
    Insert {
        relation: u32,
    },
    /// Without an old tuple, the replica identity did not change.
    Update {
        relation: u32,
        has_old: bool,
    },
    Delete {
        relation: u32,
    },
    Truncate {
        relations: Vec<u32>,
    },
    /// An origin or a type's name, which change no row.
    Annotation,
}

#[derive(Debug, PartialEq, Eq)]
pub struct RelationColumn<'a> {
    pub name: &'a [u8],
    pub in_identity: bool,
    pub type_id: u32,
    pub type_modifier: i32,
}

/// The cells of the last change. Kept across messages so that parsing allocates nothing.
#[derive(Debug, Default)]
pub struct Tuples<'a> {
    pub old: Vec<Cell<'a>>,
    pub new: Vec<Cell<'a>>,
}

impl Tuples<'_> {
    /// Empties the tuples, keeping their memory for bytes that live elsewhere.
    pub fn recycle<'b>(self) -> Tuples<'b> {
        // Collecting an emptied vector into one of the same layout reuses its allocation.
        let emptied = |mut cells: Vec<Cell<'_>>| {
            cells.clear();
            cells.into_iter().map(|_| Cell::Null).collect()
        };
        Tuples { old: emptied(self.old), new: emptied(self.new) }
    }
}

#[inline]
pub fn parse<'a>(mut data: &'a [u8], tuples: &mut Tuples<'a>) -> Result<Message<'a>, Malformed> {
    let data = &mut data;
    Ok(match data.try_get_u8()? {
        b'B' => {
            let commit = Position(data.try_get_u64()?);
            data.try_get_i64()?;
            Message::Begin { commit, xid: data.try_get_u32()? }
        }
        b'C' => {
            data.try_get_u8()?;
            data.try_get_u64()?;
            let end = Position(data.try_get_u64()?);
            let unix_micros = data.try_get_i64()?.saturating_add(EPOCH_OFFSET_MICROS);
            Message::Commit { end, unix_micros }
        }
        b'I' => {
            let relation = data.try_get_u32()?;
            tuple(data, b"N", &mut tuples.new)?;
            Message::Insert { relation }
        }
        b'U' => {
            let relation = data.try_get_u32()?;
            let has_old = data.first() != Some(&b'N');
            if has_old {
                tuple(data, b"KO", &mut tuples.old)?;
            }
            tuple(data, b"N", &mut tuples.new)?;
            Message::Update { relation, has_old }
        }
        b'D' => {
            let relation = data.try_get_u32()?;
            tuple(data, b"KO", &mut tuples.old)?;
            Message::Delete { relation }
        }
        b'R' => relation(data)?,
        b'T' => {
            let count = data.try_get_u32()?;
            data.try_get_u8()?;
            let relations = (0..count).map(|_| data.try_get_u32()).collect::<Result<_, _>>()?;
            Message::Truncate { relations }
        }
        b'O' | b'Y' => Message::Annotation,
        _ => return Err(Malformed),
    })
}

fn relation<'a>(data: &mut &'a [u8]) -> Result<Message<'a>, Malformed> {
    let id = data.try_get_u32()?;
    let (_schema, _name, _identity) = (c_string(data)?, c_string(data)?, data.try_get_u8()?);
    let columns = (0..data.try_get_u16()?).map(|_| {
        Ok(RelationColumn {
            in_identity: data.try_get_u8()? & 1 == 1,
            name: c_string(data)?,
            type_id: data.try_get_u32()?,
            type_modifier: data.try_get_i32()?,
        })
    });
    Ok(Message::Relation { id, columns: columns.collect::<Result<_, Malformed>>()? })
}

#[inline]
fn tuple<'a>(data: &mut &'a [u8], tags: &[u8], cells: &mut Vec<Cell<'a>>) -> Result<(), Malformed> {
    if !tags.contains(&data.try_get_u8()?) {
        return Err(Malformed);
    }
    cells.clear();
    for _ in 0..data.try_get_u16()? {
        cells.push(match data.try_get_u8()? {
            b'n' => Cell::Null,
            b'u' => Cell::Unchanged,
            b't' => {
                let length = data.try_get_u32()? as usize;
                Cell::Value(data.split_off(..length).ok_or(Malformed)?)
            }
            _ => return Err(Malformed),
        });
    }
    Ok(())
}

fn c_string<'a>(data: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let length = data.iter().position(|byte| *byte == 0).ok_or(Malformed)?;
    let text = &data[..length];
    data.advance(length + 1);
    Ok(text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const UPDATE: &[u8] = b"U\0\0\0\x07K\0\x02t\0\0\0\x011nN\0\x02t\0\0\0\x012u";

    #[test]
    fn reads_an_update_that_changes_the_key() {
        let mut tuples = Tuples::default();
        assert_eq!(parse(UPDATE, &mut tuples), Ok(Message::Update { relation: 7, has_old: true }));
        assert_eq!(tuples.old, [Cell::Value(b"1"), Cell::Null]);
        assert_eq!(tuples.new, [Cell::Value(b"2"), Cell::Unchanged]);
    }

    #[test]
    fn refuses_cut_and_unknown_messages() {
        for length in 0..UPDATE.len() {
            assert_eq!(parse(&UPDATE[..length], &mut Tuples::default()), Err(Malformed));
        }
        assert_eq!(parse(b"S\0\0\0\x01\x01", &mut Tuples::default()), Err(Malformed));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::with_cases(2000)
        })]

        #[test]
        fn yields_no_more_than_it_was_given(
            tag in prop::sample::select(&b"BCIUDRT"[..]),
            body in prop::collection::vec(prop::sample::select(&b"\0\x01\x02\xffKNOntu"[..]), 0..40),
        ) {
            let data = [&[tag], &body[..]].concat();
            let mut tuples = Tuples::default();
            let _ = parse(&data, &mut tuples);
            prop_assert!(tuples.old.len() + tuples.new.len() < data.len());
        }
    }
}
