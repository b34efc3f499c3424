//! The key and the rows in a table's messages.

use segue_core::{Cell, Database, Engine, Error, Result, Row, Table, Unfit, join};

use super::document::{self, Documents};
use super::field::{Field, Rules, Spare};
use super::text::quoted;

/// What the log says of a row before a change.
#[derive(Debug, Clone, Copy)]
pub enum Old<'a> {
    Key(Row<'a>),
    Row(Row<'a>),
}

pub struct Images {
    pub table: Table,
    fields: Vec<Field>,
    /// The places of the key's columns among the fields.
    key: Vec<usize>,
    documents: Option<Documents>,
}

fn close(out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(b'}');
}

impl Images {
    pub fn new(source: &dyn Database, table: &Table, rules: Rules<'_>) -> Self {
        let documents = (source.engine() == Engine::Mongo).then(|| Documents::new(source, table));
        let columns = table.columns.iter().filter(|it| !it.generated && documents.is_none());
        let place = |name: &String| table.written_columns().position(|column| column == name);
        Self {
            table: table.clone(),
            fields: columns.map(|column| Field::new(source, table, column, rules)).collect(),
            key: table.key.iter().filter_map(place).collect(),
            documents,
        }
    }

    pub fn is_documents(&self) -> bool {
        self.documents.is_some()
    }

    pub fn key_schemas(&self) -> String {
        match self.documents {
            Some(_) => document::KEY_FIELDS.to_owned(),
            None => join(self.key.iter().map(|place| self.fields[*place].schema(false)), ","),
        }
    }

    /// Those of `before` and `after`.
    pub fn schemas(&self, topic: &str, all_optional: bool) -> String {
        if self.is_documents() {
            return Documents::image_schemas();
        }
        let fields = self.fields.iter().map(|it| it.schema(all_optional || !it.is_required));
        let (fields, name) = (join(fields, ","), quoted(&format!("{topic}.Value")));
        let row = format!(r#""type":"struct","fields":[{fields}],"optional":true,"name":{name}"#);
        format!(r#"{{{row},"field":"before"}},{{{row},"field":"after"}}"#)
    }

    /// A row can, if it was logged before its column was declared `NOT NULL`.
    pub fn lacks_required(&self, row: Row<'_>) -> bool {
        self.fields.iter().zip(row.cells()).any(|(it, cell)| it.is_required && cell == Cell::Null)
    }

    pub fn has_placeholders_for(&self, row: Row<'_>) -> bool {
        let has_one =
            |place: usize| self.fields.get(place).is_some_and(|it| it.placeholder.is_some());
        row.cells().enumerate().all(|(place, cell)| cell != Cell::Unchanged || has_one(place))
    }

    pub fn key_cells<'a>(&self, of: Old<'a>) -> impl Iterator<Item = Cell<'a>> {
        self.key.iter().enumerate().filter_map(move |(index, place)| match of {
            Old::Key(key) => key.cells().nth(index),
            Old::Row(row) => row.cells().nth(*place),
        })
    }

    pub fn describe(&self, row: Old<'_>) -> String {
        let key = Row::pack(self.key_cells(row));
        let key = match (row, &self.documents) {
            (Old::Row(row) | Old::Key(row), Some(documents)) => {
                let mut json = Vec::new();
                let _ = documents.write_key(row, &mut Spare::default(), &mut json);
                String::from_utf8_lossy(&json).into_owned()
            }
            (Old::Row(row), _) if self.key.is_empty() => self.table.describe_key(row),
            _ => self.table.describe_key(Row(&key)),
        };
        format!("{}, row {key}", self.table.name)
    }

    pub fn write_key(&self, of: Old<'_>, spare: &mut Spare, out: &mut Vec<u8>) -> Result<()> {
        if let (Some(documents), Old::Key(row) | Old::Row(row)) = (&self.documents, of) {
            return documents.write_key(row, spare, out).map_err(|why| self.unfit(of, "_id", why));
        }
        out.push(b'{');
        for (place, cell) in self.key.iter().zip(self.key_cells(of)) {
            self.write_cell(&self.fields[*place], cell, of, spare, out)?;
        }
        close(out);
        Ok(())
    }

    pub fn write_row(&self, of: Old<'_>, spare: &mut Spare, out: &mut Vec<u8>) -> Result<()> {
        match (of, &self.documents) {
            (Old::Key(_), Some(_)) => out.extend_from_slice(b"null"),
            (Old::Row(row), Some(documents)) => {
                let written = documents.write_document(row, spare, out);
                written.map_err(|why| self.unfit(of, "document", why))?;
            }
            (Old::Row(row), None) => {
                out.push(b'{');
                for (field, cell) in self.fields.iter().zip(row.cells()) {
                    self.write_cell(field, cell, of, spare, out)?;
                }
                close(out);
            }
            (Old::Key(key), None) => {
                out.push(b'{');
                for (place, field) in self.fields.iter().enumerate() {
                    let index = self.key.iter().position(|key_place| *key_place == place);
                    match index.and_then(|index| key.cells().nth(index)) {
                        Some(cell) => self.write_cell(field, cell, of, spare, out)?,
                        None => out.extend(field.label.iter().chain(&field.blank).chain(b",")),
                    }
                }
                close(out);
            }
        }
        Ok(())
    }

    #[inline]
    fn write_cell(
        &self,
        field: &Field,
        cell: Cell<'_>,
        of: Old<'_>,
        spare: &mut Spare,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        field.write(cell, spare, out).map_err(|Unfit(why)| {
            let value = Row(&Row::pack([cell])).describe([""]);
            self.unfit(of, &field.name, Unfit(format!("'{}' {why}", &value[1..])))
        })?;
        out.push(b',');
        Ok(())
    }

    fn unfit(&self, row: Old<'_>, column: &str, Unfit(why): Unfit) -> Error {
        let error =
            Error::failed(format!("cannot publish {}, column {column}: {why}", self.describe(row)));
        let (table, name) = (quoted(&self.table.name.to_string()), quoted(column));
        let spec = |rule| format!("tables: {{{table}: {{columns: {{{name}: {{{rule}}}}}}}}}");
        let (as_null, as_text) = (spec("unfit: set-null"), spec("type: string"));
        match (self.is_documents(), self.table.key.iter().any(|key| key == column)) {
            (true, _) => error.hint("change the document, then abort and start again"),
            (false, true) => error.hint(format!("abort, and start with the spec  {as_text}")),
            (false, false) => error.hint(format!(
                "to send such values as null, repeat the move with the spec  {as_null}\n\
                 to send the column as text, abort, and start with the spec  {as_text}"
            )),
        }
    }
}
