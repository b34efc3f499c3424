//! What reading the log needs to know of a table's columns.

use segue_core::{Finding, Result, Severity};
use segue_wire::binlog::Declared;
use xxhash_rust::xxh3::xxh3_64;

use crate::catalog::{Attribute, Class, Details, true_labels};
use crate::session::Session;
use crate::sql::{join, quote_ident, table_name};

pub struct Column {
    pub declared: Declared,
    pub class: Class,
    pub is_generated: bool,
}

pub async fn columns(session: &mut Session, table: &Details) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    for attribute in &table.attributes {
        let labels = labels(session, table, attribute).await?;
        let declared = Declared::parse(&attribute.column_type, labels);
        columns.push(Column {
            declared: declared.ok_or_else(|| super::refusal(unreadable(table, attribute)))?,
            class: attribute.class,
            is_generated: attribute.generation.is_some(),
        });
    }
    Ok(columns)
}

pub fn unreadable_columns(table: &Details) -> impl Iterator<Item = Finding> {
    let is_unknown = |it: &&Attribute| Declared::parse(&it.column_type, Vec::new()).is_none();
    table.attributes.iter().filter(is_unknown).map(|attribute| unreadable(table, attribute))
}

fn unreadable(table: &Details, Attribute { name, column_type, class, .. }: &Attribute) -> Finding {
    let (shown, quoted) = (table_name(&table.name), quote_ident(&table.name));
    Finding::new(
        Severity::Blocker,
        format!("binlog-type:{shown}.{name}"),
        format!("{shown}, column {name}: type {column_type} cannot be read from the binary log"),
        match class {
            Class::Temporal => {
                format!("SET GLOBAL mysql56_temporal_format = ON; ALTER TABLE {quoted} FORCE")
            }
            _ => format!("give the column another type, or pass --exclude-tables {shown}"),
        },
    )
}

/// The catalog spoils labels that are not text.
async fn labels(
    session: &mut Session,
    table: &Details,
    column: &Attribute,
) -> Result<Vec<Vec<u8>>> {
    let is_binary = column.charset.as_deref().is_none_or(|charset| charset == "binary");
    if is_binary && !column.labels.is_empty() {
        return true_labels(session, &table.name, column).await;
    }
    Ok(column.labels.iter().map(|label| label.clone().into_bytes()).collect())
}

/// Of the columns' names, types and order.
pub fn digest(table: &Details) -> String {
    let column = |it: &Attribute| format!("{} {}", it.name, it.definition());
    format!("{:x}", xxh3_64(join(table.attributes.iter().map(column), "\n").as_bytes()))
}
