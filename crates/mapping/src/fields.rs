//! Fields of a document that the spec lifts into columns of their own.
//!
//! They are outputs like any other, but the source's rows have no cell for them. Their carriers
//! are given the cell that holds the field, and their codecs pick it out.

use std::fmt;

use segue_core::{Column, Engine, Error, Result};
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::carrier::Rules;
use crate::spec::SetNull;
use crate::{ColumnSpec, Output, Projection, SpecFile, TableSpec};

/// The places of a collection's two columns.
const ID: usize = 0;
const DOCUMENT: usize = 1;

/// Written in full, or as its type alone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct FieldSpec {
    /// Names and places in arrays, with dots between them. The column's name if there is none.
    pub path: Option<String>,
    #[serde(rename = "type")]
    pub type_name: String,
    pub unfit: Option<SetNull>,
}

impl Serialize for FieldSpec {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for FieldSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EitherForm)
    }
}

struct EitherForm;

impl<'de> Visitor<'de> for EitherForm {
    type Value = FieldSpec;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a type, or {path: PATH, type: TYPE}")
    }

    fn visit_str<E>(self, type_name: &str) -> Result<FieldSpec, E> {
        Ok(FieldSpec { path: None, type_name: type_name.to_owned(), unfit: None })
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<FieldSpec, M::Error> {
        FieldSpec::deserialize(MapAccessDeserializer::new(map))
    }
}

/// Refuses what means nothing for documents, or for anything else.
pub fn check_table(table: &TableSpec, source: Engine, target: Engine) -> Result<()> {
    let only_renames = TableSpec { rename: table.rename.clone(), ..TableSpec::default() };
    let has_empty_name = |(name, field): (&String, &FieldSpec)| {
        field.path.as_ref().unwrap_or(name).split('.').any(str::is_empty)
    };
    let (cause, hint) = match (source, target) {
        (Engine::Mongo, _) if table.filter.is_some() || table.select.is_some() => (
            "where and select are SQL, which MongoDB cannot work out",
            "leave them out; `fields` gives a SQL target more columns",
        ),
        (Engine::Mongo, Engine::Mongo) if *table != only_renames => {
            ("documents move as they are unless the target is SQL", "leave only `rename`")
        }
        (Engine::Mongo, _) if table.fields.iter().any(has_empty_name) => {
            ("a field's path has an empty part", "write it like address.city or loc.0")
        }
        (Engine::Mongo, _) => return Ok(()),
        _ if table.fields.is_empty() => return Ok(()),
        _ => ("only MongoDB's documents have fields", "use `select` for more columns"),
    };
    Err(Error::usage(cause).hint(hint))
}

/// Adds an output for each of the table's `fields`.
pub fn lift(
    spec: &SpecFile,
    table: &TableSpec,
    source: &(impl segue_core::Dialect + ?Sized),
    projection: &mut Projection,
) -> Result<()> {
    for (number, (name, field)) in table.fields.iter().enumerate() {
        if projection.outputs.iter().any(|output| output.name == *name) {
            return Err(Error::failed(format!("two columns are named {name}"))
                .hint("give the field another name, and its own as `path`"));
        }
        let (read, path) = (format!("_segue_field_{number}"), field.path.as_ref().unwrap_or(name));
        projection.table.columns.push(Column {
            name: read.clone(),
            type_name: field.type_name.clone(),
            generated: false,
            expression: Some(path.clone()),
        });
        let own = ColumnSpec { unfit: field.unfit, ..ColumnSpec::default() };
        projection.outputs.push(Output {
            name: name.clone(),
            type_name: Some(field.type_name.clone()),
            may_become_null: true,
            lifted_from: Some(if path.split('.').next() == Some("_id") { ID } else { DOCUMENT }),
            rules: Rules::new(spec, &own, &source.kind(&projection.table, &read)),
        });
    }
    Ok(())
}
