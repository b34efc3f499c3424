//! The types and statements that build a table. SQLite cannot add a constraint later.

use segue_core::design::{
    Check, ColumnDesign, Expr, Index, Shortfall, Spelling, TableDesign, list,
};
use segue_core::{Digits, Kind, Phase, Step};

use super::measure::{BLOB, EXACT_DIGITS, INTEGER, REAL, TEXT};
use super::spelling::Sql;
use crate::sql::{join, quote_ident};

pub fn fit(table: &mut TableDesign) -> Vec<Shortfall> {
    let key: Vec<_> = table.primary_key().iter().flat_map(|key| key.columns().cloned()).collect();
    let mut shortfalls = Vec::new();
    for column in &mut table.columns {
        let is_rowid = column.numbered && key == [column.name.clone()];
        if column.type_name.is_none() {
            let (mut type_name, mut kind) = holding(&column.kind);
            if is_rowid && kind == TEXT {
                (type_name, kind) = holding(&INTEGER);
                let why = format!("numbers rows, which SQLite does only up to {}", i64::MAX);
                shortfalls.push(Shortfall::Narrowed { column: column.name.clone(), why });
            }
            if let Kind::Enum(labels) = &column.kind {
                let value = Expr::Column { of: None, name: column.name.clone() };
                let condition =
                    Expr::In(value.into(), labels.iter().cloned().map(Expr::Text).collect());
                table.checks.push(Check { name: format!("{}_labels", column.name), condition });
            }
            (column.type_name, column.kind) = (Some(type_name), kind);
        }
        if column.numbered && !(is_rowid && column.declared().eq_ignore_ascii_case("INTEGER")) {
            column.numbered = false;
            let object = format!("NUMBERING OF {}.{}", table.name, column.name);
            let why = "SQLite numbers only an INTEGER that is the primary key".to_owned();
            shortfalls.push(Shortfall::Lost { object, why });
        }
    }
    shortfalls
}

/// A number that neither an integer nor a real holds exactly needs the affinity of text.
fn holding(kind: &Kind) -> (String, Kind) {
    let named = |name: &str, kind: &Kind| (name.to_owned(), kind.clone());
    match *kind {
        Kind::Boolean => named("BOOLEAN", kind),
        Kind::Integer { max, .. } if max <= i64::MAX.into() => named("INTEGER", &INTEGER),
        Kind::Bits(..64) => named("INTEGER", &INTEGER),
        Kind::Decimal(Some(Digits { precision: precision @ ..=EXACT_DIGITS, scale })) => {
            (format!("NUMERIC({precision},{scale})"), kind.clone())
        }
        Kind::Float { .. } => named("REAL", &REAL),
        Kind::Bytes(_) => named("BLOB", &BLOB),
        Kind::Date(_) => named("DATE", kind),
        Kind::DateTime { calendar, precision } | Kind::Instant { calendar, precision } => {
            named("DATETIME", &Kind::DateTime { calendar, precision })
        }
        _ => named("TEXT", &TEXT),
    }
}

pub fn steps(table: &TableDesign) -> Vec<Step> {
    let name = Sql.table(&table.name);
    let mut items: Vec<_> = table.columns.iter().map(column).collect();
    let key = table.primary_key().filter(|_| !table.columns.iter().any(|column| column.numbered));
    items.extend(
        key.map(|key| format!("PRIMARY KEY ({})", list(key.columns().map(|it| quote_ident(it))))),
    );
    items.extend(table.checks.iter().map(|check| Sql.check(check)));
    items.extend(table.foreign_keys.iter().map(|key| Sql.foreign_key(key)));
    let (comment, items) = (remark(table.comment.as_deref()), join(items, ",\n  "));
    let sql = format!("CREATE TABLE {name} ({comment}\n  {items}\n) {}", table.options);
    let mut steps = vec![Sql.creation(&table.name, &sql)];
    let index = |index: &Index| {
        let is_key = table.key().is_some_and(|key| key.name == index.name);
        let (unique, parts) = (if index.unique { "UNIQUE " } else { "" }, Sql.index_parts(index));
        let sql = format!("CREATE {unique}INDEX {} ON {name} ({parts})", quote_ident(&index.name));
        let phase = if is_key { Phase::Tables } else { Phase::Indexes };
        Step::new(phase, table.label("INDEX", &index.name), sql).of(&table.name)
    };
    steps.extend(table.indexes.iter().filter(|index| !index.primary).map(index));
    steps.extend(on_update_step(table));
    steps
}

/// SQLite has no comments but those that it keeps as part of the statement.
fn remark(comment: Option<&str>) -> String {
    comment.map(|text| format!(" /* {} */", text.replace("*/", "* /"))).unwrap_or_default()
}

fn column(column: &ColumnDesign) -> String {
    let mut sql = format!("{} {}", quote_ident(&column.name), column.declared());
    sql += if column.numbered { " PRIMARY KEY AUTOINCREMENT" } else { "" };
    sql += if column.nullable { "" } else { " NOT NULL" };
    match &column.default {
        // As a number it would be rounded, and then spelled in SQLite's way.
        Some(Expr::Number(number)) if column.kind == TEXT => {
            let plain = if number.contains('.') {
                number.trim_end_matches('0').trim_end_matches('.')
            } else {
                number
            };
            sql += &format!(" DEFAULT '{plain}'");
        }
        Some(default) if default.is_literal() => sql += &format!(" DEFAULT {}", Sql.expr(default)),
        Some(default) => sql += &format!(" DEFAULT ({})", Sql.expr(default)),
        None => {}
    }
    if let Some(generated) = &column.generated {
        let how = if generated.stored { "STORED" } else { "VIRTUAL" };
        sql += &format!(" GENERATED ALWAYS AS ({}) {how}", Sql.expr(&generated.expression));
    }
    sql + &remark(column.comment.as_deref())
}

/// Segue's own connections fire no trigger.
fn on_update_step(table: &TableDesign) -> Option<Step> {
    let name = Sql.table(&table.name);
    let stamped = || table.columns.iter().filter(|column| column.on_update.is_some());
    let update = |column: &ColumnDesign| {
        let (own, now) = (quote_ident(&column.name), Sql.expr(column.on_update.as_ref()?));
        Some(format!(
            "UPDATE {name} SET {own} = {now} WHERE _rowid_ = NEW._rowid_ AND NEW.{own} IS OLD.{own};"
        ))
    };
    let others = table.columns.iter().filter(|it| it.on_update.is_none() && it.generated.is_none());
    let changes = others.map(|it| format!("NEW.{0} IS NOT OLD.{0}", quote_ident(&it.name)));
    let changes =
        Some(join(changes, " OR ")).filter(|it| !it.is_empty() && stamped().next().is_some())?;
    let sql = format!(
        "CREATE TRIGGER {} AFTER UPDATE ON {name} WHEN {changes} BEGIN {} END",
        quote_ident(&format!("{}_on_update", table.name.name)),
        join(stamped().filter_map(update), " ")
    );
    Some(Step::new(Phase::Constraints, format!("ON UPDATE OF {}", table.name), sql).of(&table.name))
}
