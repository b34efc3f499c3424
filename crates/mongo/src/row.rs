//! Documents as rows, and rows as documents.

use bson::{RawBsonRef, RawDocument, RawDocumentBuf};
use segue_core::{Cell, Column, Error, Result, Row, Table};

use crate::error::malformed;
use crate::json::id_text;

pub const ID: &str = "_id";
pub const DOCUMENT: &str = "document";

/// The columns of every collection.
pub fn columns() -> Vec<Column> {
    let column = |name: &str, type_name: &str| Column {
        name: name.to_owned(),
        type_name: type_name.to_owned(),
        generated: false,
        expression: None,
    };
    vec![column(ID, "any"), column(DOCUMENT, "object")]
}

/// Which part of a document each written column of a table holds.
pub struct Layout {
    is_id: Vec<bool>,
}

impl Layout {
    pub fn new(table: &Table) -> Result<Self> {
        Ok(Self { is_id: table.written_columns().map(|name| name == ID).collect() })
    }

    /// Appends the cells of `document` to `row`.
    pub fn write_row(&self, document: &RawDocument, row: &mut Vec<u8>) -> Result<()> {
        for is_id in &self.is_id {
            match is_id {
                true => write_key(document, row)?,
                false => Cell::Value(document.as_bytes()).write(row),
            }
        }
        Ok(())
    }

    /// The document that a complete row stands for. `room` is for one that has to be built,
    /// because it comes from SQL and lacks its `_id`.
    pub fn document<'a>(&self, row: Row<'a>, room: &'a mut Vec<u8>) -> Result<&'a RawDocument> {
        let cell = |wanted| row.cells().zip(&self.is_id).find(|(_, is_id)| **is_id == wanted);
        let Some((Cell::Value(bytes), _)) = cell(false) else {
            return Err(Error::failed("a row has no document"));
        };
        let document = RawDocument::from_bytes(bytes).map_err(malformed)?;
        let Some((Cell::Value(id @ [kind, value @ ..]), _)) = cell(true) else {
            return Ok(document);
        };
        room.clear();
        match find_id(document)? {
            Some(own) if own == (*kind, value) => Ok(document),
            Some(_) => Err(Error::failed(format!(
                "the row with _id {} has another _id in its document",
                id_text(id)
            ))
            .hint("take _id out of the document, and repeat the run with --recopy")),
            None => {
                let length = (bytes.len() + value.len() + 5) as i32;
                for part in [&length.to_le_bytes()[..], &[*kind], b"_id\0", value, &bytes[4..]] {
                    room.extend_from_slice(part);
                }
                RawDocument::from_bytes(room).map_err(malformed)
            }
        }
    }
}

/// The type of a document's `_id`, and its bytes.
fn find_id(document: &RawDocument) -> Result<Option<(u8, &[u8])>> {
    let mut start = 4;
    for element in document.iter_elements() {
        let element = element.map_err(malformed)?;
        let value = start + element.key().len() + 2;
        start = value + element.size();
        if element.key().as_str() == ID {
            return Ok(Some((element.element_type() as u8, &document.as_bytes()[value..start])));
        }
    }
    Ok(None)
}

/// Appends the `_id` cell of `document` to `row`: the value's type, then its bytes.
pub fn write_key(document: &RawDocument, row: &mut Vec<u8>) -> Result<()> {
    let (kind, value) = find_id(document)?.ok_or_else(|| Error::failed("a document has no _id"))?;
    Cell::write_with(row, |cell| {
        cell.push(kind);
        cell.extend_from_slice(value);
        Ok(())
    })
}

/// `{_id: …}` for a key.
pub fn key_document(key: Row<'_>) -> Result<RawDocumentBuf> {
    let Some(Cell::Value([kind, value @ ..])) = key.cells().next() else {
        return Err(Error::failed("a key has no _id"));
    };
    let length = (value.len() as i32 + 10).to_le_bytes();
    RawDocumentBuf::from_bytes([&length[..], &[*kind], b"_id\0", value, b"\0"].concat())
        .map_err(malformed)
}

pub fn id_of(document: &RawDocument) -> Result<RawBsonRef<'_>> {
    document.get(ID).map_err(malformed)?.ok_or_else(|| Error::failed("a document has no _id"))
}
