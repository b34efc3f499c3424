//! Cuts a table into ranges of the column that leads its key, or else of rowids.
//!
//! A row that is replaced gets a new rowid, so ranges of rowids could hold one key twice.

use rusqlite::types::{FromSql, ToSql};
use rusqlite::{Connection, OptionalExtension, Row};
use segue_core::{Part, Split, Table};

use super::relation;
use crate::error::Outcome;
use crate::sql::{quote_ident, value};

/// Integers that are spread no wider than this are cut evenly, which needs no pass over them.
const DENSE_SPREAD: u64 = 4;

pub fn parts(
    connection: &Connection,
    table: &Table,
    split: Split,
    part_bytes: u64,
) -> Outcome<Vec<Part>> {
    let relation = relation(table);
    let count = table.estimated_bytes.div_ceil(part_bytes.max(1)).min(table.estimated_rows);
    let cutter = |column| Cutter { connection, table, column, count };
    let leading = table.key.first().filter(|name| relation.key_columns().next() == Some(name));
    let leading = leading.and_then(|name| relation.attribute(name));
    let declared = leading.map(|it| it.type_name.to_ascii_uppercase()).unwrap_or_default();
    let is_fastest = split == Split::Fastest;
    let by_key = |bounds: Vec<String>| {
        let bounds = bounds.into_iter().map(|bound| vec![bound]).collect();
        ranges(bounds, |start, end| Part::KeyRange { start, end })
    };
    Ok(match (leading.map(|it| quote_ident(&it.name)), relation.rowid) {
        _ if count < 2 => vec![Part::Whole],
        (Some(column), _) if declared.contains("INT") => {
            by_key(cutter(column).integers()?.iter().map(i64::to_string).collect())
        }
        (Some(column), _)
            if is_fastest && ["CHAR", "TEXT"].iter().any(|it| declared.contains(it)) =>
        {
            by_key(cutter(column).steps(String::new(), "text")?)
        }
        // Such a table is read in one snapshot, which no `VACUUM` disturbs.
        (_, Some(rowid)) if is_fastest && !table.is_keyed() => {
            let pages = cutter(rowid.to_owned()).integers()?.into_iter().map(page_of_rowid);
            ranges(pages.collect(), |start, end| Part::Pages {
                start: start.unwrap_or(0),
                end,
                storage: table.storage.clone(),
            })
        }
        _ => vec![Part::Whole],
    })
}

/// Rowids may be negative, and the bounds of [`Part::Pages`] may not.
fn page_of_rowid(rowid: i64) -> u64 {
    rowid.abs_diff(i64::MIN)
}

pub fn rowid_of_page(page: u64) -> i64 {
    i64::MIN.wrapping_add_unsigned(page)
}

fn ranges<T: Clone>(bounds: Vec<T>, part: impl Fn(Option<T>, Option<T>) -> Part) -> Vec<Part> {
    let inner = || bounds.iter().cloned().map(Some);
    [None].into_iter().chain(inner()).zip(inner().chain([None])).map(|(a, b)| part(a, b)).collect()
}

struct Cutter<'a> {
    connection: &'a Connection,
    table: &'a Table,
    column: String,
    count: u64,
}

impl Cutter<'_> {
    fn integers(&self) -> Outcome<Vec<i64>> {
        let (name, column) = (quote_ident(&self.table.name.name), &self.column);
        let end = |function: &str| {
            let sql = format!("SELECT CAST({function}({column}) AS INTEGER) FROM {name}");
            value::<Option<i64>>(self.connection, &sql).map(Option::unwrap_or_default)
        };
        let (least, most) = (end("min")?, end("max")?);
        let spread = most.abs_diff(least);
        if least < most && spread <= self.table.estimated_rows.saturating_mul(DENSE_SPREAD) {
            let step = spread.div_ceil(self.count) as usize;
            return Ok((least..=most).step_by(step).skip(1).collect());
        }
        self.steps(least, "integer")
    }

    /// Values after `first` that lie equally many rows apart, for as long as they are of `class`.
    fn steps<T: FromSql + ToSql>(&self, first: T, class: &str) -> Outcome<Vec<T>> {
        let (name, column) = (quote_ident(&self.table.name.name), &self.column);
        let mut next = self.connection.prepare(&format!(
            "SELECT {column}, typeof({column}) = '{class}' AND NOT instr({column}, char(0))
             FROM {name} WHERE {column} > ?1 ORDER BY {column} LIMIT 1 OFFSET {}",
            self.table.estimated_rows / self.count
        ))?;
        let usable = |row: &Row<'_>| Ok(row.get(0).ok().filter(|_| row.get(1) == Ok(true)));
        let mut bounds = Vec::new();
        while let Some(Some(bound)) =
            next.query_row([bounds.last().unwrap_or(&first)], usable).optional()?
        {
            bounds.push(bound);
        }
        Ok(bounds)
    }
}
