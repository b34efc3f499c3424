//! What `-f spec.yaml` holds.

use std::collections::BTreeMap;

use segue_core::{Error, Result};
use serde::{Deserialize, Deserializer, Serialize};

use crate::FieldSpec;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SpecFile {
    pub zero_dates: Option<SetNull>,
    pub invalid_enums: Option<SetNull>,
    pub nul_characters: Option<Strip>,
    /// By the source's names.
    pub tables: BTreeMap<String, TableSpec>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TableSpec {
    #[serde(deserialize_with = "text", skip_serializing_if = "Option::is_none")]
    pub rename: Option<String>,
    #[serde(rename = "where", deserialize_with = "text", skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    #[serde(deserialize_with = "text", skip_serializing_if = "Option::is_none")]
    pub select: Option<String>,
    #[serde(deserialize_with = "text", skip_serializing_if = "Option::is_none")]
    pub create: Option<String>,
    /// By the names that `select` gives them, or else the source's.
    pub columns: BTreeMap<String, ColumnSpec>,
    /// Of a collection's documents, by the names of the columns that they become.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, FieldSpec>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ColumnSpec {
    #[serde(deserialize_with = "text", skip_serializing_if = "Option::is_none")]
    pub rename: Option<String>,
    #[serde(rename = "type", deserialize_with = "text", skip_serializing_if = "Option::is_none")]
    pub type_name: Option<String>,
    /// For any value that the target's column cannot hold.
    pub unfit: Option<SetNull>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SetNull {
    SetNull,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strip {
    Strip,
}

/// A key without a value is a mistake, and must not pass for a key that is left out.
fn text<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    Option::deserialize(value).map(|text| text.or(Some(String::new())))
}

impl SpecFile {
    pub const MOST_BYTES: u64 = 4 << 20;

    pub fn parse(file: &[u8]) -> Result<Self> {
        let spec: Option<Self> =
            serde_saphyr::from_reader(file).map_err(|error| Error::usage(error.to_string()))?;
        let spec = spec.ok_or_else(|| Error::usage("it is empty").hint("leave out -f"))?;
        for (name, table) in &spec.tables {
            let of_columns = table.columns.values().flat_map(|it| [&it.rename, &it.type_name]);
            let own = [&table.rename, &table.filter, &table.select, &table.create];
            let of_fields = table.fields.values().map(|field| &field.type_name);
            let mut texts = own.into_iter().chain(of_columns).flatten().chain(of_fields);
            if texts.any(|text| text.trim().is_empty()) {
                return Err(Error::usage(format!("table {name} has an empty setting"))
                    .hint("give it a value, or leave it out"));
            }
        }
        Ok(spec)
    }

    /// This spec without its rules for values, which alone may change during a move.
    pub fn shape(&self) -> Self {
        let mut tables = self.tables.clone();
        for table in tables.values_mut() {
            table.columns.values_mut().for_each(|column| column.unfit = None);
            table.fields.values_mut().for_each(|field| field.unfit = None);
            table.columns.retain(|_, column| *column != ColumnSpec::default());
        }
        tables.retain(|_, table| *table != TableSpec::default());
        Self { tables, ..Self::default() }
    }
}

impl TableSpec {
    /// Whether the source's own definition of the table serves the target.
    pub fn keeps_definition(&self) -> bool {
        let is_kept = |column: &ColumnSpec| column.rename.is_none() && column.type_name.is_none();
        self.rename.is_none()
            && self.select.is_none()
            && self.create.is_none()
            && self.fields.is_empty()
            && self.columns.values().all(is_kept)
    }
}
