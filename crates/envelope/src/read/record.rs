//! A key or a row, taken apart but not yet converted.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, LazyLock};

use segue_core::{Cell, Row, Unfit};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Form;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    pub form: Form,
}

pub type Fields = Arc<[Field]>;

pub struct Record<'a> {
    /// `None` if the message has no schema.
    pub fields: Option<Fields>,
    /// Names, and values as the message spells them.
    pub members: Vec<(Cow<'a, str>, Option<&'a [u8]>)>,
}

static DOCUMENT: LazyLock<Fields> =
    LazyLock::new(|| Arc::new([Field::new("_id", Form::Id), Field::new("document", Form::Json)]));

impl Field {
    pub(super) fn new(name: &str, form: Form) -> Self {
        Self { name: name.to_owned(), form }
    }
}

impl<'a> Record<'a> {
    pub(super) fn parse(object: &'a [u8], fields: Option<Fields>) -> Result<Self, Unfit> {
        let mut reader = serde_json::Deserializer::from_slice(object);
        let room = fields.as_ref().map_or(0, |fields| fields.len());
        match reader.deserialize_map(Self { fields, members: Vec::with_capacity(room) }) {
            Ok(record) if !record.members.is_empty() && reader.end().is_ok() => Ok(record),
            _ => Err(Unfit("has a row that is not a JSON object with columns".into())),
        }
    }

    /// The first of `fields`, one for each value.
    pub(super) fn of(fields: &'static Fields, values: &[&'a [u8]]) -> Self {
        let members =
            fields.iter().zip(values).map(|(it, value)| ((&*it.name).into(), Some(*value)));
        Self { fields: Some(fields.clone()), members: members.collect() }
    }

    /// This key of MongoDB's connector, as that of a table of documents.
    pub fn id(self) -> Self {
        Self::of(&DOCUMENT, &[self.members[0].1.unwrap_or_default()])
    }

    pub(super) fn document(&self, document: &'a RawValue) -> Self {
        Self::of(&DOCUMENT, &[self.members[0].1.unwrap_or_default(), document.get().as_bytes()])
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.members.iter().map(|(name, _)| &**name)
    }

    /// What the schema says of a member.
    pub fn form(&self, name: &str) -> Option<&Form> {
        self.fields.as_ref()?.iter().find(|field| field.name == name).map(|field| &field.form)
    }

    /// For people.
    pub fn describe(&self) -> String {
        let cells = self.members.iter().map(|(_, value)| value.map_or(Cell::Null, Cell::Value));
        Row(&Row::pack(cells)).describe(self.names())
    }
}

/// Borrowed from the message unless it has escapes.
#[derive(Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl<'a> Visitor<'a> for Record<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((Text(name), value)) = map.next_entry::<_, Option<&RawValue>>()? {
            self.members.push((name, value.map(|value| value.get().as_bytes())));
        }
        Ok(self)
    }
}
