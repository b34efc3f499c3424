//! The `schema` part of a message. It is most of the bytes and seldom changes, so it is parsed once.

use std::collections::BTreeMap;

use segue_core::Unfit;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::moment::Unit;
use super::{Field, Fields, Form};

/// Partitions that are read side by side may be at different versions of a table.
const MOST_REMEMBERED: usize = 16;

#[derive(Default)]
pub struct Schemas {
    /// By all that precedes the payload, as Kafka Connect writes it.
    known: Vec<(Vec<u8>, Option<Fields>)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wrapped<'a> {
    #[serde(borrow)]
    schema: &'a RawValue,
    #[serde(borrow)]
    payload: &'a RawValue,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Schema {
    r#type: String,
    name: Option<String>,
    field: String,
    fields: Vec<Schema>,
    items: Option<Box<Schema>>,
    parameters: BTreeMap<String, String>,
}

impl Schemas {
    /// The fields of the message, or of its member `within`, and its payload.
    pub fn open<'a>(
        &mut self,
        message: &'a [u8],
        within: Option<&str>,
    ) -> Result<(Option<Fields>, &'a [u8]), Unfit> {
        for (head, fields) in &self.known {
            if let Some([payload @ .., b'}']) = message.strip_prefix(&head[..]) {
                return Ok((fields.clone(), payload));
            }
        }
        let Ok(Wrapped { schema, payload }) = serde_json::from_slice(message) else {
            return Ok((None, message));
        };
        let head = format!(r#"{{"schema":{schema},"payload":"#).into_bytes();
        let payload = payload.get().as_bytes();
        if let Some((_, fields)) = self.known.iter().find(|(known, _)| *known == head) {
            return Ok((fields.clone(), payload));
        }
        let schema: Option<Schema> = serde_json::from_str(schema.get())
            .map_err(|error| Unfit(format!("has a schema that cannot be read: {error}")))?;
        let row = schema.and_then(|schema| match within {
            Some(name) => schema.fields.into_iter().find(|member| member.field == name),
            None => Some(schema),
        });
        let field = |schema: &Schema| Field::new(&schema.field, schema.form());
        let fields = row.map(|row| row.fields.iter().map(field).collect::<Fields>());
        self.known.truncate(MOST_REMEMBERED - 1);
        self.known.insert(0, (head, fields.clone()));
        Ok((fields, payload))
    }
}

impl Schema {
    fn form(&self) -> Form {
        let name = self.name.as_deref().unwrap_or_default();
        let own = ["io.debezium.time.", "io.debezium.data.", "org.apache.kafka.connect.data."];
        let name = own.iter().find_map(|package| name.strip_prefix(package)).unwrap_or_default();
        let number = |name: &str| self.parameters.get(name).and_then(|it| it.parse::<i32>().ok());
        match (name, self.r#type.as_str()) {
            ("Decimal", _) => Form::Decimal {
                scale: number("scale").unwrap_or(0),
                precision: number("connect.decimal.precision"),
            },
            ("VariableScaleDecimal", _) => Form::VariableDecimal,
            ("Date", _) => Form::Date,
            ("Time", _) => Form::Time(Unit::Milli),
            ("MicroTime", _) => Form::Time(Unit::Micro),
            ("NanoTime", _) => Form::Time(Unit::Nano),
            ("Timestamp", _) => Form::Timestamp(Unit::Milli),
            ("MicroTimestamp", _) => Form::Timestamp(Unit::Micro),
            ("NanoTimestamp", _) => Form::Timestamp(Unit::Nano),
            ("MicroDuration", _) => Form::Duration(Unit::Micro),
            ("NanoDuration", _) => Form::Duration(Unit::Nano),
            ("IsoDate", _) => Form::IsoDate,
            ("IsoTime", _) => Form::IsoTime,
            ("IsoTimestamp", _) => Form::IsoTimestamp { zoned: false },
            ("ZonedTimestamp", _) => Form::IsoTimestamp { zoned: true },
            ("ZonedTime", _) => Form::ZonedTime,
            ("Interval", _) => Form::Interval,
            ("Bits", _) => Form::Bits(number("length").and_then(|it| it.try_into().ok())),
            ("Json", _) => Form::Json,
            ("Uuid", _) => Form::Uuid,
            ("geometry.Point", _) => Form::Geometry { is_point: true },
            ("geometry.Geometry" | "geometry.Geography", _) => Form::Geometry { is_point: false },
            (_, "boolean") => Form::Boolean,
            (_, "int8") => Form::Integer(8),
            (_, "int16") => Form::Integer(16),
            (_, "int32") => Form::Integer(32),
            (_, "int64") => Form::Integer(64),
            (_, "float" | "float32") => Form::Float { single: true },
            (_, "double" | "float64") => Form::Float { single: false },
            (_, "string") => Form::Text,
            (_, "bytes") => Form::Bytes,
            (_, "array") => {
                Form::Array(self.items.as_ref().map_or(Form::Text, |it| it.form()).into())
            }
            _ => Form::Object,
        }
    }
}
