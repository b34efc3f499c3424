//! Messages as Debezium writes them with its default settings and Kafka Connect's JSON converter.

mod document;
mod field;
mod form;
mod image;
mod messages;
mod number;
mod origin;
mod text;
mod time;
mod value;

use std::ops::Range;
use std::sync::Arc;

use segue_core::{Cell, Database, Result, Row, Table};

pub use self::field::Rules;
use self::image::Images;
pub use self::image::Old;
use self::messages::Entry;
pub use self::messages::Messages;
use self::origin::Trailer;
pub use self::origin::{Origin, Stamp};
use self::text::quoted;
pub use self::value::is_placeholder;

#[derive(Debug, Clone, Copy)]
pub enum Change<'a> {
    /// A row that was there already.
    Read(Row<'a>),
    Create(Row<'a>),
    Update {
        old: Old<'a>,
        row: Row<'a>,
    },
    Delete(Old<'a>),
    /// Partitions have no common order, so each gets its own message.
    Truncate {
        partitions: u32,
    },
}

/// Writes the messages of one table.
pub struct Envelope {
    topic: Arc<str>,
    images: Images,
    trailer: Trailer,
    /// `None` if messages go without.
    schemas: Option<Schemas>,
}

/// Each is all that comes before a payload.
struct Schemas {
    key: String,
    value: String,
    value_with_all_optional: String,
}

impl Envelope {
    pub fn new(origin: &Origin, source: &dyn Database, table: &Table, rules: Rules<'_>) -> Self {
        let (topic, images) = (origin.topic(&table.name), Images::new(source, table, rules));
        let opening = |fields: &str, name: &str, version: &str| {
            let name = quoted(&format!("{topic}.{name}"));
            format!(
                r#"{{"schema":{{"type":"struct","fields":[{fields}],"optional":false,"name":{name}{version}}},"payload":"#
            )
        };
        let value = |all_optional| {
            let fields = [images.schemas(&topic, all_optional), origin.trailing_schemas()];
            opening(&fields.join(","), "Envelope", r#","version":2"#)
        };
        let schemas = origin.has_schemas().then(|| Schemas {
            key: opening(&images.key_schemas(), "Key", ""),
            value: value(false),
            value_with_all_optional: value(true),
        });
        Self { topic: topic.into(), images, trailer: origin.trailer(&table.name), schemas }
    }

    pub fn topic(&self) -> &Arc<str> {
        &self.topic
    }

    pub fn table(&self) -> &Table {
        &self.images.table
    }

    /// Whether each cell that the log left out of `row` can be marked as unavailable.
    pub fn has_placeholders_for(&self, row: Row<'_>) -> bool {
        self.images.has_placeholders_for(row)
    }

    /// For people: `public.orders, row id=7`.
    pub fn describe(&self, change: Change<'_>) -> String {
        match change {
            Change::Read(row) | Change::Create(row) | Change::Update { row, .. } => {
                self.images.describe(Old::Row(row))
            }
            Change::Delete(old) => self.images.describe(old),
            Change::Truncate { .. } => self.table().name.to_string(),
        }
    }

    /// After an error, `out` must not be sent.
    pub fn write(&self, change: Change<'_>, stamp: &Stamp, out: &mut Messages) -> Result<()> {
        let single = |operation, before, row, out: &mut Messages| {
            let key = self.key(Old::Row(row), out)?;
            let value = self.value(operation, before, Some(row), stamp, out)?;
            out.entries.push(self.entry(key, Some(value)));
            Ok(())
        };
        match change {
            Change::Read(row) => single(b'r', None, row, out),
            Change::Create(row) => single(b'c', None, row, out),
            Change::Update { old, row } if self.keeps_key(old, row) => {
                single(b'u', matches!(old, Old::Row(_)).then_some(old), row, out)
            }
            Change::Update { old, row } => {
                let (old_key, key) = (self.key(old, out)?, self.key(Old::Row(row), out)?);
                let header = |name, key: &Option<Range<usize>>| key.clone().map(|key| (name, key));
                let created = Entry {
                    header: header("__debezium.oldkey", &old_key),
                    ..self.entry(key.clone(), Some(self.value(b'c', None, Some(row), stamp, out)?))
                };
                self.delete(old, old_key, header("__debezium.newkey", &key), stamp, out)?;
                out.entries.push(created);
                Ok(())
            }
            Change::Delete(old) => self.delete(old, self.key(old, out)?, None, stamp, out),
            Change::Truncate { partitions } => {
                let key = self.table().is_keyed().then(|| self.null_key(out));
                let entry = self.entry(key, Some(self.value(b't', None, None, stamp, out)?));
                let copy = |number| Entry { partition: Some(number), ..entry.clone() };
                out.entries.extend((0..partitions).map(copy));
                Ok(())
            }
        }
    }

    fn keeps_key(&self, old: Old<'_>, row: Row<'_>) -> bool {
        let mut pairs = self.images.key_cells(old).zip(self.images.key_cells(Old::Row(row)));
        pairs.all(|(old, new)| old == new || new == Cell::Unchanged)
    }

    /// Messages without a key share a partition, which keeps them in order.
    fn entry(&self, key: Option<Range<usize>>, value: Option<Range<usize>>) -> Entry {
        let partition = key.is_none().then_some(0);
        Entry { topic: self.topic.clone(), partition, key, value, header: None }
    }

    fn delete(
        &self,
        old: Old<'_>,
        key: Option<Range<usize>>,
        header: Option<(&'static str, Range<usize>)>,
        stamp: &Stamp,
        out: &mut Messages,
    ) -> Result<()> {
        let value = self.value(b'd', Some(old), None, stamp, out)?;
        let deleted = Entry { header, ..self.entry(key, Some(value)) };
        let tombstone = deleted.key.is_some().then(|| Entry { value: None, ..deleted.clone() });
        out.entries.extend([deleted].into_iter().chain(tombstone));
        Ok(())
    }

    fn key(&self, of: Old<'_>, out: &mut Messages) -> Result<Option<Range<usize>>> {
        if !self.table().is_keyed() {
            return Ok(None);
        }
        let Messages { bytes, spare, .. } = out;
        let start = bytes.len();
        self.schemas.iter().for_each(|schemas| bytes.extend_from_slice(schemas.key.as_bytes()));
        self.images.write_key(of, spare, bytes)?;
        bytes.extend(self.schemas.is_some().then_some(b'}'));
        Ok(Some(start..bytes.len()))
    }

    /// Kafka Connect reads it as no key, and a compacted topic takes it all the same.
    fn null_key(&self, out: &mut Messages) -> Range<usize> {
        let key = if self.schemas.is_some() { r#"{"schema":null,"payload":null}"# } else { "null" };
        out.bytes.extend_from_slice(key.as_bytes());
        out.bytes.len() - key.len()..out.bytes.len()
    }

    fn value(
        &self,
        operation: u8,
        before: Option<Old<'_>>,
        after: Option<Row<'_>>,
        stamp: &Stamp,
        out: &mut Messages,
    ) -> Result<Range<usize>> {
        let Messages { bytes, spare, .. } = out;
        let (start, images) = (bytes.len(), [before, after.map(Old::Row)]);
        if let Some(schemas) = &self.schemas {
            let lacks =
                |it: &_| matches!(it, Some(Old::Row(row)) if self.images.lacks_required(*row));
            let opening = match images.iter().any(lacks) {
                true => &schemas.value_with_all_optional,
                false => &schemas.value,
            };
            bytes.extend_from_slice(opening.as_bytes());
        }
        for (label, image) in [r#"{"before":"#, r#","after":"#].into_iter().zip(images) {
            bytes.extend_from_slice(label.as_bytes());
            match image {
                Some(image) => self.images.write_row(image, spare, bytes)?,
                None => bytes.extend_from_slice(b"null"),
            }
        }
        if self.images.is_documents() {
            bytes.extend_from_slice(br#","updateDescription":null"#);
        }
        self.trailer.write(operation, stamp, bytes);
        bytes.extend(self.schemas.is_some().then_some(b'}'));
        Ok(start..bytes.len())
    }
}
