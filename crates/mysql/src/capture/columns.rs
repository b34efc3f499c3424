//! What reading the log needs to know of a table's columns.

use segue_core::{Finding, Result, Severity};
use segue_wire::binlog::Declared;
use xxhash_rust::xxh3::xxh3_64;

use crate::catalog::{Attribute, Class, Details};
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

/// The catalog spoils labels that are not within utf8mb3, so the server is then asked for each.
async fn labels(
    session: &mut Session,
    table: &Details,
    column: &Attribute,
) -> Result<Vec<Vec<u8>>> {
    let is_binary = column.charset.as_deref().is_none_or(|charset| charset == "binary");
    if column.labels.is_empty() || !(is_binary || column.column_type.contains('?')) {
        return Ok(column.labels.iter().map(|label| label.clone().into_bytes()).collect());
    }
    let number =
        |index: usize| if column.class == Class::Set { 1 << index } else { index as u64 + 1 };
    let values = (0..column.labels.len()).map(|index| format!("({index}, {})", number(index)));
    let sql = format!(
        "CREATE TEMPORARY TABLE _segue_labels (place int PRIMARY KEY)
           SELECT 0 AS place, {} AS label FROM {} LIMIT 0;
         INSERT INTO _segue_labels (place, label) VALUES {};
         SELECT label FROM _segue_labels ORDER BY place; DROP TEMPORARY TABLE _segue_labels",
        quote_ident(&column.name),
        quote_ident(&table.name),
        join(values, ", ")
    );
    session.discard();
    let rows = session.run(sql).await?.swap_remove(2).rows;
    Ok(rows.iter().map(|row| row.bytes(0).unwrap_or_default().to_vec()).collect())
}

/// Of the columns' names, types and order.
pub fn digest(table: &Details) -> String {
    let column = |it: &Attribute| format!("{} {}", it.name, it.definition());
    format!("{:x}", xxh3_64(join(table.attributes.iter().map(column), "\n").as_bytes()))
}
