//! Reads tables from `information_schema`. Its views are slow to join, so that is done here.

use std::collections::{BTreeMap, HashMap};

use segue_core::Result;
use segue_mysqlclient::Row;

use super::{Action, Attribute, Details, ForeignKey, Index, IndexPart, labels};
use crate::helpers::is_helper;
use crate::session::Session;

const QUERIES: &str = "
    SELECT table_name, engine, table_type, table_comment, table_rows, data_length
    FROM information_schema.tables
    WHERE table_schema = DATABASE() AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED');

    SELECT table_name, column_name, column_type, collation_name, is_nullable,
      extra, generation_expression, column_comment, column_default
    FROM information_schema.columns WHERE table_schema = DATABASE() ORDER BY ordinal_position;

    SELECT table_name, index_name, non_unique, index_type, column_name, sub_part, collation
    FROM information_schema.statistics WHERE table_schema = DATABASE()
    ORDER BY index_name, seq_in_index;

    SELECT table_name, constraint_name, column_name,
      IF(referenced_table_schema = table_schema, NULL, referenced_table_schema),
      referenced_table_name, referenced_column_name
    FROM information_schema.key_column_usage
    WHERE table_schema = DATABASE() AND referenced_table_name IS NOT NULL
    ORDER BY constraint_name, ordinal_position;

    SELECT table_name, constraint_name, delete_rule, update_rule
    FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()";

/// Every table of the session's database, selected or not, by name. Helper tables are left out.
pub async fn describe(session: &mut Session) -> Result<BTreeMap<String, Details>> {
    let outcomes = session.run(QUERIES).await?;
    let [tables, columns, indexes, references, rules] = [0, 1, 2, 3, 4].map(|n| &outcomes[n].rows);
    let tables = tables.iter().filter(|row| !is_helper(row.text(0)));
    let mut tables: BTreeMap<_, _> =
        tables.map(|row| (row.text(0).to_owned(), table(row))).collect();
    let mut each = |rows: &[Row], add: &dyn Fn(&mut Details, &Row)| {
        for row in rows {
            tables.get_mut(row.text(0)).into_iter().for_each(|table| add(table, row));
        }
    };
    let rules: HashMap<_, _> = rules.iter().map(|row| ((row.text(0), row.text(1)), row)).collect();
    each(columns, &add_column);
    each(indexes, &add_index_part);
    each(references, &|table, row| {
        add_reference(table, row, rules.get(&(row.text(0), row.text(1))).copied());
    });
    // One that was dropped between two of the queries.
    tables.retain(|_, table| !table.attributes.is_empty());
    for (name, table) in &mut tables {
        for column in table.attributes.iter_mut().filter(|it| labels::may_be_misprinted(it)) {
            let mended = labels::mend(session, name, column).await;
            mended.map_err(|error| error.context(format!("cannot read the labels in {name}")))?;
        }
    }
    Ok(tables)
}

fn table(row: &Row) -> Details {
    Details {
        name: row.text(0).to_owned(),
        engine: row.text(1).to_owned(),
        is_system_versioned: row.text(2) == "SYSTEM VERSIONED",
        comment: row.text(3).to_owned(),
        estimated_rows: row.parse(4).unwrap_or(0),
        estimated_bytes: row.parse(5).unwrap_or(0),
        ..Details::default()
    }
}

fn add_column(table: &mut Details, row: &Row) {
    table.attributes.push(Attribute {
        position: table.attributes.len(),
        is_nullable: row.text(4) == "YES",
        extra: row.text(5).to_ascii_lowercase(),
        generation: row.get(6).filter(|text| !text.is_empty()).map(str::to_owned),
        comment: row.text(7).to_owned(),
        default: row.bytes(8).map(|text| String::from_utf8_lossy(text).into_owned()),
        ..Attribute::new(row.text(1), row.text(2), row.get(3))
    });
}

/// Keys may spell a column in another case than the table does.
fn column_name(table: &Details, name: &str) -> String {
    let mut names = table.attributes.iter().map(|attribute| attribute.name.as_str());
    names.find(|own| own.to_lowercase() == name.to_lowercase()).unwrap_or(name).to_owned()
}

fn add_index_part(table: &mut Details, row: &Row) {
    let part = IndexPart {
        column: row.get(4).map(|name| column_name(table, name)),
        prefix_length: row.parse(5).ok(),
        is_descending: row.text(6) == "D",
    };
    match table.indexes.iter_mut().find(|index| index.name == row.text(1)) {
        Some(index) => index.parts.push(part),
        None => table.indexes.push(Index {
            name: row.text(1).to_owned(),
            is_unique: !row.flag(2),
            method: row.text(3).to_owned(),
            parts: vec![part],
        }),
    }
}

fn add_reference(table: &mut Details, row: &Row, rules: Option<&Row>) {
    let action = |column| match rules.map(|rules| rules.text(column)) {
        Some("CASCADE") => Action::Cascade,
        Some("SET NULL") => Action::SetNull,
        _ => Action::Restrict,
    };
    let (column, parent_column) = (column_name(table, row.text(2)), row.text(5).to_owned());
    match table.foreign_keys.iter_mut().find(|key| key.name == row.text(1)) {
        Some(key) => {
            key.columns.push(column);
            key.parent_columns.push(parent_column);
        }
        None => table.foreign_keys.push(ForeignKey {
            name: row.text(1).to_owned(),
            columns: vec![column],
            parent_database: row.get(3).map(str::to_owned),
            parent: row.text(4).to_owned(),
            parent_columns: vec![parent_column],
            on_delete: action(2),
            on_update: action(3),
        }),
    }
}
