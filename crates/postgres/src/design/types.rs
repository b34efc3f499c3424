//! The type that holds each kind of value.

use segue_core::design::{Check, Expr, Spelling, TableDesign, shortened};
use segue_core::{Calendar, Digits, Kind, Length, TableName};

use super::MOST_NAME_BYTES;
use super::spelling::Sql;

const MOST_VARCHAR_LENGTH: u64 = 10_485_760;
const TEXT: Kind = Kind::Text { length: Length::Unlimited, nul: false };

pub fn choose(table: &mut TableDesign) {
    for column in table.columns.iter_mut().filter(|column| column.type_name.is_none()) {
        let (type_name, kind) = match &column.kind {
            Kind::Enum(labels) if labels.iter().all(|label| label.len() <= MOST_NAME_BYTES) => {
                (Sql.table(&enum_name(&table.name, &column.name)), column.kind.clone())
            }
            Kind::Enum(labels) => {
                let value = Expr::Column { of: None, name: column.name.clone() };
                let labels = labels.iter().cloned().map(Expr::Text).collect();
                let name = shortened(&format!("{}_labels", column.name), MOST_NAME_BYTES);
                table.checks.push(Check { name, condition: Expr::In(value.into(), labels) });
                ("text".to_owned(), column.kind.clone())
            }
            kind => holding(kind),
        };
        (column.type_name, column.kind) = (Some(type_name), kind);
    }
}

pub fn enum_name(table: &TableName, column: &str) -> TableName {
    let name = format!("{}_{column}_enum", table.name);
    TableName::new(&table.schema, shortened(&name, MOST_NAME_BYTES))
}

fn holding(kind: &Kind) -> (String, Kind) {
    let named = |name: &str, kind: Kind| (name.to_owned(), kind);
    let calendar = Calendar::Wide;
    match *kind {
        Kind::Boolean => named("boolean", Kind::Boolean),
        Kind::Integer { min, max } => integer(min, max),
        Kind::Decimal(Some(Digits { precision, scale })) => {
            (format!("numeric({precision},{scale})"), kind.clone())
        }
        Kind::Decimal(None) => named("numeric", Kind::Decimal(None)),
        Kind::Float { single, .. } => named(
            if single { "real" } else { "double precision" },
            Kind::Float { single, finite: false },
        ),
        Kind::Bits(count) => (format!("bit({count})"), kind.clone()),
        Kind::Text { length: Length::UpTo(most) | Length::Fixed(most), .. }
            if (1..=MOST_VARCHAR_LENGTH).contains(&most) =>
        {
            let kind = Kind::Text { length: Length::UpTo(most), nul: false };
            (format!("character varying({most})"), kind)
        }
        Kind::Bytes(_) => named("bytea", Kind::Bytes(Length::Unlimited)),
        Kind::Uuid => named("uuid", Kind::Uuid),
        Kind::Json { .. } => named("jsonb", Kind::Json { nul: false, any_number: true }),
        Kind::Date(_) => named("date", Kind::Date(calendar)),
        Kind::DateTime { precision, .. } => (
            format!("timestamp({precision}) without time zone"),
            Kind::DateTime { calendar, precision },
        ),
        Kind::Instant { precision, .. } => (
            format!("timestamp({precision}) with time zone"),
            Kind::Instant { calendar, precision },
        ),
        Kind::Time { of_day: true, precision } => {
            (format!("time({precision}) without time zone"), kind.clone())
        }
        Kind::Time { of_day: false, precision } => (format!("interval({precision})"), kind.clone()),
        _ => named("text", TEXT),
    }
}

fn integer(least: i128, most: i128) -> (String, Kind) {
    for (name, bits) in [("smallint", 16), ("integer", 32), ("bigint", 64)] {
        let (min, max) = (-(1_i128 << (bits - 1)), (1_i128 << (bits - 1)) - 1);
        if min <= least && most <= max {
            return (name.to_owned(), Kind::Integer { min, max });
        }
    }
    holding(&Kind::Decimal(Some(Digits { precision: 20, scale: 0 })))
}
