//! Keeps keys and rows within the sizes that InnoDB allows.

use std::collections::BTreeSet;

use segue_core::design::{ColumnDesign, Shortfall, TableDesign};
use segue_core::{Kind, Length};

use super::types::{assign, large};

pub const BYTES_PER_CHARACTER: u64 = 4;
const KEY_BYTES: u64 = 3072;
/// Both leave room for the record's own overhead.
const ROW_BYTES: u64 = 65_000;
const PAGE_BYTES: u64 = 7800;
/// No column but a string takes more, and neither does one that is kept on another page.
const OTHER_BYTES: u64 = 40;
/// A string that cannot be longer always stays on its row's page.
const INLINE_BYTES: u64 = 255;
const PREFIX_CHARACTERS: u64 = 191;

/// The most bytes of a string. `None` for other types.
fn width(column: &ColumnDesign) -> Option<u64> {
    let is_large =
        ["text", "blob", "json"].iter().any(|it| column.declared().to_lowercase().ends_with(it));
    match column.kind {
        _ if is_large => Some(u64::MAX),
        Kind::Text { length: Length::UpTo(most), .. } => Some(most * BYTES_PER_CHARACTER),
        Kind::Bytes(Length::UpTo(most)) => Some(most),
        _ => None,
    }
}

/// The most bytes that each of the longest strings among `columns` can have in one key.
fn share<'a>(columns: impl Iterator<Item = &'a ColumnDesign>) -> u64 {
    let mut widths: Vec<_> = columns.map(|column| width(column).unwrap_or(OTHER_BYTES)).collect();
    widths.sort_unstable();
    let mut room = KEY_BYTES;
    for (place, width) in widths.iter().enumerate() {
        let share = room / (widths.len() - place) as u64;
        if *width > share {
            return share;
        }
        room -= width;
    }
    KEY_BYTES
}

/// Only the types of the `chosen` columns may change.
pub fn fit(table: &mut TableDesign, chosen: &[String], referenced: &[String]) -> Vec<Shortfall> {
    // A prefix would make different keys collide, and foreign keys cannot use one.
    let unique = table.indexes.iter().filter(|index| index.unique);
    let mut keys: Vec<Vec<_>> = unique.map(|index| index.columns().cloned().collect()).collect();
    keys.extend(table.foreign_keys.iter().map(|key| key.columns.clone()));
    keys.extend(referenced.iter().map(|name| vec![name.clone()]));
    let mut narrowed = BTreeSet::new();
    for key in &keys {
        let most = share(key.iter().filter_map(|name| table.column(name)));
        let columns = table
            .columns
            .iter_mut()
            .filter(|it| key.contains(&it.name) && chosen.contains(&it.name));
        for column in columns.filter(|column| width(column).is_some_and(|width| width > most)) {
            let type_name = match column.kind {
                Kind::Bytes(_) => format!("varbinary({most})"),
                _ => format!("varchar({})", most / BYTES_PER_CHARACTER),
            };
            assign(column, type_name);
            narrowed.insert(column.name.clone());
        }
    }
    let is_movable =
        |name: &String| chosen.contains(name) && !keys.iter().flatten().any(|it| it == name);
    shrink_rows(table, &is_movable);
    add_prefixes(table, chosen);
    let shortfall = |column: String| {
        let type_name = table.column(&column).map(ColumnDesign::declared).unwrap_or_default();
        Shortfall::Narrowed {
            why: format!("is part of a key, so MySQL can hold it only as {type_name}"),
            column,
        }
    };
    narrowed.into_iter().map(shortfall).collect()
}

/// Moves the longest strings out of the row, until it fits.
fn shrink_rows(table: &mut TableDesign, is_movable: &dyn Fn(&String) -> bool) {
    for (room, longest) in [(ROW_BYTES, u64::MAX - 1), (PAGE_BYTES, INLINE_BYTES)] {
        let size = |column: &ColumnDesign| {
            width(column).filter(|it| *it <= longest).unwrap_or(OTHER_BYTES)
        };
        while table.columns.iter().map(size).sum::<u64>() > room {
            let movable = table
                .columns
                .iter_mut()
                .filter(|it| is_movable(&it.name) && size(it) > OTHER_BYTES);
            let Some(column) = movable.max_by_key(|column| size(column)) else { break };
            assign(column, large("text", size(column)));
        }
    }
}

fn add_prefixes(table: &mut TableDesign, chosen: &[String]) {
    let mut indexes = std::mem::take(&mut table.indexes);
    for index in indexes.iter_mut().filter(|index| !index.unique) {
        let most = share(index.columns().filter_map(|name| table.column(name)));
        for part in index.parts.iter_mut().filter(|part| chosen.contains(&part.column)) {
            if table.column(&part.column).and_then(width).is_some_and(|width| width > most) {
                part.prefix = Some((most / BYTES_PER_CHARACTER).min(PREFIX_CHARACTERS) as u32);
            }
        }
    }
    table.indexes = indexes;
}
