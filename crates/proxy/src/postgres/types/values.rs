//! Translates the OIDs that stand inside values and catalog queries.

use std::borrow::Cow;

use segue_wire::protocol::backend::Field;

use super::{Nesting, TypeMap, is_nested_or_custom};
use crate::sql::{TypeArguments, names_type_column};

const INT8: u32 = 20;
const INT4: u32 = 23;
const TEXT: u32 = 25;
const OID: u32 = 26;
const OID_ARRAY: u32 = 1028;
const REGTYPE: u32 = 2206;
const MAX_DEPTH: usize = 32;

/// How a column or parameter may hold type OIDs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Column {
    Plain,
    /// In the headers of its binary form, depending on its type, which is given by the client's OID.
    Typed(u32),
    /// As the value itself, or as an array's elements.
    TypeOids,
}

#[derive(Clone, Copy)]
enum Direction {
    ToClient,
    ToServer,
}

impl TypeMap {
    pub fn column(&self, field: Field, looks_up_types: bool) -> Column {
        match field.type_oid {
            OID | OID_ARRAY | REGTYPE if looks_up_types => Column::TypeOids,
            INT4 | INT8 if looks_up_types && names_type_column(field.name) => Column::TypeOids,
            oid if is_nested_or_custom(oid) => Column::Typed(self.to_client(oid)),
            _ => Column::Plain,
        }
    }

    pub fn value_to_client(&self, column: Column, is_binary: bool, value: &mut Cow<[u8]>) {
        // An OID that is not in the map may well be a table's.
        let known = |oid| self.by_server_oid.get(&oid).map_or(oid, |&(client, _)| client);
        match column {
            Column::TypeOids => translate_oids(value, is_binary, known),
            _ => self.translate_typed(column, is_binary, value, Direction::ToClient),
        }
    }

    pub fn value_to_server(&self, column: Column, is_binary: bool, value: &mut Cow<[u8]>) {
        match column {
            Column::TypeOids => translate_oids(value, is_binary, |oid| self.to_server(oid)),
            _ => self.translate_typed(column, is_binary, value, Direction::ToServer),
        }
    }

    pub fn sql_to_server(&self, sql: &[u8], arguments: &TypeArguments) -> Vec<u8> {
        let (mut translated, mut copied) = (Vec::with_capacity(sql.len()), 0);
        for range in &arguments.literals {
            let mut literal = Cow::Borrowed(&sql[range.clone()]);
            self.value_to_server(Column::TypeOids, false, &mut literal);
            translated.extend_from_slice(&sql[copied..range.start]);
            translated.extend_from_slice(&literal);
            copied = range.end;
        }
        translated.extend_from_slice(&sql[copied..]);
        translated
    }

    fn translate_typed(
        &self,
        column: Column,
        is_binary: bool,
        value: &mut Cow<[u8]>,
        direction: Direction,
    ) {
        if let (Column::Typed(oid), true) = (column, is_binary)
            && let Some(nesting) = self.nesting(self.to_server(oid))
        {
            self.translate_nested(nesting, value.to_mut(), direction, 0);
        }
    }

    /// Stops at the first thing that is malformed, which its receiver will report.
    fn translate_nested(
        &self,
        nesting: Nesting,
        mut bytes: &mut [u8],
        direction: Direction,
        depth: usize,
    ) -> Option<()> {
        let member_type = |bytes: &mut &mut [u8]| {
            let slot = take_word(bytes)?;
            let oid = u32::from_be_bytes(*slot);
            let (translated, on_server) = match direction {
                Direction::ToClient => (self.to_client(oid), oid),
                Direction::ToServer => (self.to_server(oid), self.to_server(oid)),
            };
            *slot = translated.to_be_bytes();
            Some(self.nesting(on_server).filter(|_| depth < MAX_DEPTH))
        };
        let count = u32::from_be_bytes(*take_word(&mut bytes)?) as usize;
        let mut element = None;
        if nesting == Nesting::Array {
            take_word(&mut bytes)?;
            element = Some(member_type(&mut bytes)??);
            bytes.split_off_mut(..count.checked_mul(8)?)?;
        }
        while !bytes.is_empty() {
            let inner = if element.is_some() { element } else { member_type(&mut bytes)? };
            if let (Some(value), Some(inner)) = (take_member(&mut bytes)?, inner) {
                self.translate_nested(inner, value, direction, depth + 1);
            }
        }
        Some(())
    }
}

fn translate_oids(value: &mut Cow<[u8]>, is_binary: bool, map: impl Fn(u32) -> u32) {
    let is_numerals = value.iter().all(|byte| b"0123456789{}, \"".contains(byte));
    if is_numerals {
        // Also in binary, where it is a string that the query casts.
        *value = Cow::Owned(translate_numerals(value, map));
    } else if is_binary && value.len() <= 8 {
        translate_integer(value.to_mut(), &map);
    } else if is_binary {
        translate_elements(value.to_mut(), &map);
    }
}

fn translate_numerals(text: &[u8], map: impl Fn(u32) -> u32) -> Vec<u8> {
    let runs = text.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.flat_map(|run| match str::from_utf8(run).ok().and_then(|it| it.parse().ok()) {
        Some(oid) => map(oid).to_string().into_bytes(),
        None => run.to_vec(),
    })
    .collect()
}

fn translate_integer(bytes: &mut [u8], map: &impl Fn(u32) -> u32) {
    if let Some(([] | [0, 0, 0, 0], low)) = bytes.split_last_chunk_mut() {
        *low = map(u32::from_be_bytes(*low)).to_be_bytes();
    }
}

fn translate_elements(mut array: &mut [u8], map: &impl Fn(u32) -> u32) -> Option<()> {
    let mut word = || take_word(&mut array).map(|word| u32::from_be_bytes(*word));
    let (dimensions, _, element) = (word()?, word()?, word()?);
    array.split_off_mut(..(dimensions as usize).checked_mul(8)?)?;
    while element != TEXT && !array.is_empty() {
        take_member(&mut array)?.into_iter().for_each(|value| translate_integer(value, map));
    }
    Some(())
}

fn take_word<'a>(bytes: &mut &'a mut [u8]) -> Option<&'a mut [u8; 4]> {
    bytes.split_off_mut(..4)?.try_into().ok()
}

/// The inner `None` is NULL.
fn take_member<'a>(bytes: &mut &'a mut [u8]) -> Option<Option<&'a mut [u8]>> {
    match usize::try_from(i32::from_be_bytes(*take_word(bytes)?)) {
        Ok(length) => bytes.split_off_mut(..length).map(Some),
        Err(_) => Some(None),
    }
}
