//! A declared type is only a hint, so a column's kind is chosen by what it holds.

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use segue_core::design::{ColumnDesign, Limit};
use segue_core::{Calendar, Digits, Kind, Length};
use segue_mapping::fit;

use crate::catalog::Relation;
use crate::dialect::plain_moment;
use crate::error::Outcome;
use crate::sql::quote_ident;

/// Without a write-ahead log, writers wait for as long as one statement reads.
const ROWS_PER_STATEMENT: usize = 10_000;
/// Every decimal of so many digits is told apart by its nearest double.
pub const EXACT_DIGITS: u16 = 15;
pub const INTEGER: Kind = Kind::Integer { min: i64::MIN as i128, max: i64::MAX as i128 };
pub const REAL: Kind = Kind::Float { single: false, finite: true };
pub const TEXT: Kind = Kind::Text { length: Length::Unlimited, nul: true };
pub const BLOB: Kind = Kind::Bytes(Length::Unlimited);
const CLASSES: [&str; 4] = ["an integer", "a real", "text", "a blob"];

/// The kind that a declared type suggests. The order is that of SQLite's rules of affinity.
pub fn hint(type_name: &str) -> Kind {
    let name = type_name.to_ascii_uppercase();
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let sizes: Vec<u16> =
        name.split(['(', ',', ')']).filter_map(|it| it.trim().parse().ok()).collect();
    let calendar = Calendar::FourDigits;
    match sizes[..] {
        _ if has(&["INT"]) => INTEGER,
        _ if has(&["CHAR", "CLOB", "TEXT"]) => TEXT,
        _ if has(&["BLOB", "BINARY"]) => BLOB,
        _ if has(&["REAL", "FLOA", "DOUB"]) => REAL,
        _ if has(&["BOOL"]) => Kind::Boolean,
        _ if has(&["DATETIME", "TIMESTAMP"]) => Kind::DateTime { calendar, precision: 6 },
        _ if has(&["DATE"]) => Kind::Date(calendar),
        _ if !has(&["NUM", "DEC", "MONEY"]) => TEXT,
        [precision @ 1..=65] => Kind::Decimal(Some(Digits { precision, scale: 0 })),
        [precision @ 1..=65, scale @ ..=30] if scale <= precision => {
            Kind::Decimal(Some(Digits { precision, scale }))
        }
        _ => Kind::Decimal(None),
    }
}

#[derive(Clone, Default)]
struct Seen {
    /// For each of the [`CLASSES`], the rowid of the first such value.
    classes: [Option<Option<i64>>; 4],
    defies_hint: bool,
}

/// Replaces the hints in `columns` where the rows defy them. `values` is the SQL that reads them.
pub fn correct(
    connection: &Connection,
    relation: &Relation,
    values: &str,
    columns: &mut [ColumnDesign],
) -> Outcome<()> {
    let (table, rowid) = (quote_ident(&relation.name), relation.rowid.unwrap_or("NULL"));
    let rest = match relation.rowid {
        Some(_) => format!("{rowid} >= ?1 ORDER BY {rowid} LIMIT {ROWS_PER_STATEMENT}"),
        None => "?1".to_owned(),
    };
    let mut query =
        connection.prepare(&format!("SELECT {values}, {rowid} FROM {table} WHERE {rest}"))?;
    let (mut seen, mut next) = (vec![Seen::default(); columns.len()], Some(i64::MIN));
    while let Some(start) = next.take() {
        let mut rows = query.query([start])?;
        while let Some(row) = rows.next()? {
            let rowid: Option<i64> = row.get(columns.len())?;
            for (place, (column, seen)) in columns.iter().zip(&mut seen).enumerate() {
                seen.note(row.get_ref(place)?, rowid, &column.kind);
            }
            next = rowid.and_then(|rowid| rowid.checked_add(1));
        }
    }
    columns.iter_mut().zip(seen).for_each(|(column, seen)| seen.conclude(column));
    Ok(())
}

impl Seen {
    fn note(&mut self, value: ValueRef<'_>, rowid: Option<i64>, hint: &Kind) {
        let is_number = matches!(hint, Kind::Boolean | Kind::Decimal(_));
        let holds =
            |number: &dyn ToString| is_number && fit(number.to_string().as_bytes(), hint).is_ok();
        let (class, fits) = match value {
            ValueRef::Null => return,
            ValueRef::Integer(number) => (0, *hint == INTEGER || holds(&number)),
            ValueRef::Real(number) => (1, *hint == REAL || holds(&number)),
            ValueRef::Text(text) => (2, *hint == TEXT || is_moment(plain_moment(text), hint)),
            ValueRef::Blob(_) => (3, *hint == BLOB),
        };
        self.classes[class].get_or_insert(rowid);
        self.defies_hint |= !fits;
    }

    fn conclude(self, column: &mut ColumnDesign) {
        let is_decimal = matches!(column.kind, Kind::Decimal(_));
        column.kind = match self.classes.map(|class| class.is_some()) {
            _ if !self.defies_hint => column.kind.clone(),
            [true, false, false, false] if !is_decimal => INTEGER,
            [false, true, false, false] if !is_decimal => REAL,
            [_, _, false, false] => Kind::Decimal(None),
            [false, false, true, false] => TEXT,
            [false, false, false, true] => BLOB,
            _ => {
                let example = |(class, first): (&str, Option<Option<i64>>)| {
                    Some(
                        first?.map_or(class.to_owned(), |rowid| format!("{class} (rowid {rowid})")),
                    )
                };
                let examples: Vec<_> =
                    CLASSES.into_iter().zip(self.classes).filter_map(example).collect();
                column.mixture = Some(examples.join(" and "));
                Kind::Any
            }
        };
        if matches!(column.kind, Kind::Decimal(digits) if digits.is_none_or(|it| it.precision > EXACT_DIGITS))
        {
            column.limit = Some(Limit::Double);
        }
        let name = column.declared().to_ascii_uppercase();
        let keeps_text = ["CHAR", "CLOB", "TEXT", "BLOB"].iter().any(|part| name.contains(part));
        // Such a column would turn `007` into a number.
        if column.kind == TEXT && !(keeps_text || name.is_empty()) {
            column.limit = Some(Limit::Unknown);
        }
    }
}

/// Whether `text` is a real day or time, in its plain form.
fn is_moment(text: &[u8], hint: &Kind) -> bool {
    let real = match *hint {
        Kind::Date(_) => Kind::Date(Calendar::Wide),
        Kind::DateTime { precision, .. } => Kind::DateTime { calendar: Calendar::Wide, precision },
        _ => return false,
    };
    fit(text, hint).is_ok() && fit(text, &real).is_ok()
}
