//! The type that holds each kind of value.

use std::collections::BTreeSet;

use segue_core::design::{ColumnDesign, Shortfall, Spelling, TableDesign, list};
use segue_core::{Column, Digits, Kind, Length};

use super::limits::{self, BYTES_PER_CHARACTER};
use super::spelling::Sql;
use crate::dialect::codec;
use crate::lexer::tokens;
use crate::planner::text::port::{Crossing, Port};

const MOST_VARCHAR_LENGTH: u64 = 16_383;
const MOST_COMMENT_LENGTH: usize = 1024;

/// Takes no two different strings for equal.
pub fn exact_collation(is_mariadb: bool) -> &'static str {
    if is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" }
}

/// Replaces the collations of a table from MySQL or MariaDB that are not among the `known` ones.
pub fn port_collations(table: &mut TableDesign, known: &BTreeSet<String>) {
    let types = table.columns.iter_mut().filter_map(|column| column.type_name.as_mut());
    for sql in types.chain([&mut table.options]) {
        let words = tokens(sql).map(|token| token.text.to_owned()).collect();
        *sql = Port::new(Crossing::SameFamily, &words, known).collations(sql, "");
    }
}

pub fn fit(table: &mut TableDesign, referenced: &[String], is_mariadb: bool) -> Vec<Shortfall> {
    let mut shortfalls = Vec::new();
    let chosen = table.columns.iter().filter(|column| column.type_name.is_none());
    let chosen: Vec<_> = chosen.map(|column| column.name.clone()).collect();
    for column in table.columns.iter_mut().filter(|column| column.type_name.is_none()) {
        if column.kind == Kind::Decimal(None) {
            let why =
                "has no limit, and MySQL's decimals have 35 digits and 30 more after the point";
            shortfalls
                .push(Shortfall::Narrowed { column: column.name.clone(), why: why.to_owned() });
        }
        let type_name = holding(&column.kind);
        assign(column, type_name);
        if is_mariadb && column.declared() == "json" {
            column.kind = Kind::Text { length: Length::Unlimited, nul: true };
        }
    }
    if table.options.is_empty() {
        let collation = exact_collation(is_mariadb);
        table.options =
            format!("ENGINE=InnoDB ROW_FORMAT=DYNAMIC CHARSET=utf8mb4 COLLATE={collation}");
    }
    shortfalls.extend(limits::fit(table, &chosen, referenced));
    shortfalls.extend(take_out_impossible(table));
    shortfalls
}

pub fn assign(column: &mut ColumnDesign, type_name: String) {
    let is_text = type_name.starts_with("varchar") || type_name.ends_with("text");
    let listed = format!("{type_name}{}", if is_text { " character set utf8mb4" } else { "" });
    let listed =
        Column { name: String::new(), type_name: listed, generated: false, expression: None };
    (column.kind, column.type_name) = (codec::kind(&listed), Some(type_name));
}

/// The smallest type outside the row, `text` or `blob`, that holds so many bytes.
pub fn large(family: &str, bytes: u64) -> String {
    match bytes {
        ..0x1_0000 => family.to_owned(),
        0x1_0000..0x100_0000 => format!("medium{family}"),
        _ => format!("long{family}"),
    }
}

fn holding(kind: &Kind) -> String {
    // The server would cut the spaces off a label.
    let is_label = |label: &String| !label.ends_with(' ') && label.chars().all(|c| c <= '\u{ffff}');
    let with_fraction = |name: &str, digits: u8| match digits {
        0 => name.to_owned(),
        _ => format!("{name}({digits})"),
    };
    match *kind {
        Kind::Boolean => "tinyint(1)".to_owned(),
        Kind::Integer { min, max } => integer(min, max),
        Kind::Decimal(Some(Digits { precision: precision @ ..=65, scale: scale @ ..=30 })) => {
            format!("decimal({precision},{scale})")
        }
        Kind::Decimal(None) => "decimal(65,30)".to_owned(),
        Kind::Float { single, .. } => if single { "float" } else { "double" }.to_owned(),
        Kind::Bits(count) => format!("bit({count})"),
        Kind::Text { length: Length::UpTo(most) | Length::Fixed(most), .. } => match most {
            ..=MOST_VARCHAR_LENGTH => format!("varchar({most})"),
            _ => large("text", most * BYTES_PER_CHARACTER),
        },
        Kind::Bytes(_) => "longblob".to_owned(),
        Kind::Enum(ref labels) if !labels.is_empty() && labels.iter().all(is_label) => {
            format!("enum({})", list(labels.iter().map(|label| Sql.text(label))))
        }
        Kind::Enum(_) => "varchar(63)".to_owned(),
        Kind::Uuid => "varchar(36)".to_owned(),
        Kind::Json { .. } => "json".to_owned(),
        Kind::Date(_) => "date".to_owned(),
        // TIMESTAMP ends in 2038.
        Kind::DateTime { precision, .. } | Kind::Instant { precision, .. } => {
            with_fraction("datetime", precision)
        }
        Kind::Time { precision, .. } => with_fraction("time", precision),
        _ => "longtext".to_owned(),
    }
}

fn integer(least: i128, most: i128) -> String {
    let holds = |(_, bits): &(&str, u32)| -(1 << (bits - 1)) <= least && most < 1 << (bits - 1);
    let found = [("smallint", 16), ("int", 32), ("bigint", 64)].into_iter().find(holds);
    found.map_or("decimal(20,0)", |(name, _)| name).to_owned()
}

fn take_out_impossible(table: &mut TableDesign) -> Vec<Shortfall> {
    let mut lost = Vec::new();
    let name = table.name.clone();
    let mut lose = |kind: &str, part: &str, why: &str| {
        lost.push(Shortfall::Lost { object: format!("{kind} {name}.{part}"), why: why.to_owned() });
    };
    let key: Vec<_> = table.key().iter().flat_map(|key| key.columns().cloned()).collect();
    let numbered =
        table.columns.iter().filter(|it| it.numbered && !matches!(it.kind, Kind::Decimal(_)));
    let kept = numbered.min_by_key(|column| !key.contains(&column.name)).map(|it| it.name.clone());
    let is_unfit = |text: &mut String| {
        text.chars().count() > MOST_COMMENT_LENGTH || text.chars().any(|c| c > '\u{ffff}')
    };
    let why_no_comment = "MySQL's comments have at most 1,024 characters, of the basic plane";
    if table.comment.take_if(is_unfit).is_some() {
        lose("COMMENT ON", "*", why_no_comment);
    }
    for column in &mut table.columns {
        if column.numbered && Some(&column.name) != kept.as_ref() {
            column.numbered = false;
            lose("NUMBERING OF", &column.name, "MySQL numbers only one integer column of a table");
        }
        if column.comment.take_if(is_unfit).is_some() {
            lose("COMMENT ON", &column.name, why_no_comment);
        }
    }
    table.foreign_keys.retain_mut(|key| {
        if std::mem::take(&mut key.deferred) {
            lose("DEFERRAL OF", &key.name, "MySQL checks a foreign key at once");
        }
        let sets_default = [&key.on_delete, &key.on_update].iter().any(|it| *it == "SET DEFAULT");
        if sets_default {
            lose("FOREIGN KEY", &key.name, "InnoDB has no SET DEFAULT");
        }
        !sets_default
    });
    lost
}
