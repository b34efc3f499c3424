//! Carrying documents to another engine, as text and JSON.

use async_trait::async_trait;
use segue_core::{
    Codec, Column, Dialect, Engine, Error, Kind, Length, Result, Row, Table, TableName,
};
use segue_mapping::plain;

use crate::Mongo;
use crate::json::{self, Field, Style};
use crate::row::ID;

fn no_sql() -> Error {
    Error::failed("MongoDB cannot work out filters or expressions")
        .hint("take them out of the spec")
}

/// The path and the type of a column that the spec lifts out of the document.
fn lifted<'a>(table: &'a Table, column: &str) -> Option<(&'a str, &'a str)> {
    let Column { expression, type_name, .. } = table.columns.iter().find(|it| it.name == column)?;
    Some((expression.as_deref()?, type_name))
}

pub fn own_kind(column: &str) -> Kind {
    match column {
        ID => Kind::Text { length: Length::Unlimited, nul: false },
        _ => Kind::Json { nul: true, any_number: false },
    }
}

#[async_trait]
impl Dialect for Mongo {
    fn engine(&self) -> Engine {
        Engine::Mongo
    }

    fn kind(&self, table: &Table, column: &str) -> Kind {
        lifted(table, column).map_or(own_kind(column), |(_, type_name)| Field::kind(type_name))
    }

    fn codec(&self, table: &Table, column: &str, other: &Kind) -> Option<Box<dyn Codec>> {
        let style = match other {
            Kind::Json { any_number: false, .. } => Style::ShortNumbers,
            _ => Style::Plain,
        };
        match lifted(table, column) {
            Some((path, type_name)) => Some(Box::new(Field::new(path, type_name, other, style))),
            None if column == ID => plain::codec(json::write_id, json::read_id),
            None => plain::codec(
                move |document, out| json::write_document(document, style, out),
                json::read_document,
            ),
        }
    }

    async fn compute(&self, _: &Table, _: &[(String, String)], _: Option<&str>) -> Result<Table> {
        Err(no_sql())
    }

    async fn evaluate(&self, _: &Table, _: &Table, _: &[Row<'_>]) -> Result<Vec<Option<Vec<u8>>>> {
        Err(no_sql())
    }

    fn counter_name(&self, _: &Table) -> Option<TableName> {
        None
    }
}
