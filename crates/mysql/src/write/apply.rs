//! Writes one table's folded changes.

use std::borrow::Cow;

use segue_core::{Result, Row, Table, TableChanges};

use super::change::{Change, Item, TableWriter};
use super::clear;
use super::transaction::Transaction;
use crate::catalog::details;
use crate::script::{Scratch, column_definitions};
use crate::sql::{column_list, qualified};

pub async fn apply(
    transaction: &mut Transaction,
    table: &Table,
    changes: &TableChanges<'_>,
) -> Result<()> {
    if changes.truncate {
        transaction.run(&clear(table)).await?;
    }
    let mut writer = TableWriter::new(transaction, table);
    let details = details(table);
    let lists_all_columns = details.stored().count() == writer.columns.len();
    let is_whole = |(_, row): &Item<'_>| lists_all_columns && row.is_complete();
    let deletes: Vec<_> = changes.deletes.iter().map(|key| (*key, Row::default())).collect();
    writer.write(Change::Delete, &deletes).await?;

    // The server checks unique indexes row by row, and folding reorders. So rows that may take each
    // other's values are all taken out before any is put back.
    let (mut in_place, mut replaced) = (items(&changes.updates), items(&changes.moves));
    if details.has_unique_besides(&table.key) {
        replaced.append(&mut in_place);
    }
    let has_index = details.indexes.iter().any(|index| index.is_unique_on(&table.key));
    let (whole, partial): (Vec<_>, Vec<_>) =
        in_place.iter().partition(|it| has_index && is_whole(it));
    writer.write(Change::Overwrite, &whole).await?;
    writer.write(Change::Update, &partial).await?;

    let (whole, partial): (Vec<_>, Vec<_>) = replaced.iter().partition(|item| is_whole(item));
    let put_back = set_aside(&mut writer, &partial).await?;
    writer.write(Change::Delete, &replaced).await?;
    for sql in put_back {
        writer.transaction.run(&sql).await?;
    }
    let inserts = changes.inserts.iter().map(|row| Row(row));
    let rows: Vec<_> = whole.iter().map(|(_, row)| *row).chain(inserts).collect();
    writer.insert_all(&rows).await
}

fn items<'a>(changed: &'a [(Row<'a>, Cow<'a, [u8]>)]) -> Vec<Item<'a>> {
    changed.iter().map(|(key, row)| (*key, Row(row))).collect()
}

/// Keeps, on the server, the cells that only the present rows have. Returns the statements that
/// put the changed rows back.
async fn set_aside(writer: &mut TableWriter<'_>, items: &[Item<'_>]) -> Result<Vec<String>> {
    if items.is_empty() {
        return Ok(Vec::new());
    }
    let stored: Vec<_> = details(writer.table).stored().collect();
    let Scratch { name: scratch, create } = Scratch::new(&column_definitions(&stored));
    writer.transaction.session.run(create).await?;
    writer.write(Change::SetAside(&scratch), items).await?;
    let name = qualified(&writer.table.name);
    let list = column_list(stored.iter().map(|column| column.name.as_str()));
    let insert = format!("INSERT INTO {name} ({list}) SELECT {list} FROM {scratch}");
    Ok(vec![insert, format!("DELETE FROM {scratch}")])
}
