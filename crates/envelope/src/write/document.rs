//! MongoDB's documents, each as a string of Extended JSON.

use std::io::Write;

use segue_core::{Cell, Codec, Database, Kind, Row, Table, Unfit};
use segue_mapping::plain::{self, Converted};

use super::field::Spare;
use super::form::JSON;
use super::text;

pub const KEY_FIELDS: &str = r#"{"type":"string","optional":false,"field":"id"}"#;
const UPDATE_DESCRIPTION: &str = r#"{"type":"struct","fields":[{"type":"array","items":{"type":"string","optional":false},"optional":true,"field":"removedFields"},{"type":"string","optional":true,"name":"io.debezium.data.Json","version":1,"field":"updatedFields"}],"optional":true,"name":"io.debezium.connector.mongodb.changestream.updatedescription","version":1,"field":"updateDescription"}"#;

const STRING: u8 = 0x02;
const OBJECT_ID: u8 = 0x07;
const LONG: u8 = 0x12;

pub struct Documents {
    id: Option<Box<dyn Codec>>,
    document: Option<Box<dyn Codec>>,
}

fn decode(codec: Option<&dyn Codec>, cell: &[u8], out: &mut Vec<u8>) -> Converted {
    out.clear();
    match codec {
        Some(codec) => codec.decode(cell, out),
        None => plain::as_it_is(cell, out),
    }
}

fn value(row: Row<'_>, place: usize) -> Result<&[u8], Unfit> {
    match row.cells().nth(place) {
        Some(Cell::Value(value)) => Ok(value),
        _ => Err(Unfit("is not in the log".into())),
    }
}

impl Documents {
    pub fn new(source: &dyn Database, table: &Table) -> Self {
        let codec = |column| source.codec(table, column, &Kind::Other);
        Self { id: codec("_id"), document: codec("document") }
    }

    pub fn image_schemas() -> String {
        let json = JSON.schema(true);
        format!(r#"{{{json},"field":"before"}},{{{json},"field":"after"}},{UPDATE_DESCRIPTION}"#)
    }

    /// `row` starts with the `_id`.
    pub fn write_key(&self, row: Row<'_>, spare: &mut Spare, out: &mut Vec<u8>) -> Converted {
        let [json, work, _] = spare;
        json.clear();
        self.write_id(value(row, 0)?, work, json)?;
        out.extend_from_slice(br#"{"id":"#);
        text::utf8(json, out)?;
        plain::as_it_is(b"}", out)
    }

    pub fn write_document(&self, row: Row<'_>, spare: &mut Spare, out: &mut Vec<u8>) -> Converted {
        let [json, work, _] = spare;
        json.clear();
        json.extend_from_slice(br#"{"_id": "#);
        self.write_id(value(row, 0)?, work, json)?;
        decode(self.document.as_deref(), value(row, 1)?, work)?;
        json.extend((work != b"{}").then_some(b','));
        json.extend_from_slice(work.get(1..).unwrap_or_default());
        text::utf8(json, out)
    }

    fn write_id(&self, cell: &[u8], work: &mut Vec<u8>, out: &mut Vec<u8>) -> Converted {
        match cell {
            [STRING, _, _, _, _, text @ .., 0] => {
                let text = str::from_utf8(text).map_err(|_| Unfit("is not UTF-8".into()))?;
                let _ = serde_json::to_writer(out, text);
            }
            [OBJECT_ID, bytes @ ..] => {
                out.extend_from_slice(br#"{"$oid": ""#);
                bytes.iter().for_each(|byte| _ = write!(out, "{byte:02x}"));
                out.extend_from_slice(br#""}"#);
            }
            [LONG, bytes @ ..] if let Ok(bytes) = bytes.try_into() => {
                let _ = write!(out, r#"{{"$numberLong": "{}"}}"#, i64::from_le_bytes(bytes));
            }
            _ => {
                decode(self.id.as_deref(), cell, work)?;
                let id = work.strip_prefix(br#"{"_id":"#).and_then(|id| id.strip_suffix(b"}"));
                out.extend_from_slice(id.ok_or_else(|| Unfit("is not an id".into()))?);
            }
        }
        Ok(())
    }
}
