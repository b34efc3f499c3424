//! The statements that build a table. Rows are loaded in the order of the key, so that comes first.

use segue_core::design::{Clock, ColumnDesign, Expr, Function, Index, Spelling, TableDesign};
use segue_core::{Kind, Phase, Step};

use super::spelling::Sql;
use crate::sql::{join, quote_ident};

pub fn steps(table: &TableDesign) -> Vec<Step> {
    let name = Sql.table(&table.name);
    // A numbered column has to lead some index from the start.
    let numbered = table.columns.iter().find(|column| column.numbered).map(|column| &column.name);
    let leads = |index: &&Index| index.columns().next() == numbered;
    let counting = table.key().filter(leads).or(table.indexes.iter().find(leads));
    let is_early =
        |index: &&Index| table.key().iter().chain(&counting).any(|it| it.name == index.name);
    let (early, late): (Vec<_>, Vec<_>) = table.indexes.iter().partition(is_early);

    let mut items: Vec<_> =
        table.columns.iter().map(column).chain(early.into_iter().map(index)).collect();
    items.extend(
        numbered.filter(|_| counting.is_none()).map(|it| format!("KEY ({})", quote_ident(it))),
    );
    let comment = table.comment.as_ref().map(|text| format!("COMMENT={}", Sql.text(text)));
    let (items, comment) = (join(items, ",\n  "), comment.unwrap_or_default());
    let sql = format!("CREATE TABLE {name} (\n  {items}\n) {comment} {}", table.options);
    let add = |phase, kind: &str, part: &str, clause: String| {
        Step::new(phase, table.label(kind, part), format!("ALTER TABLE {name} ADD {clause}"))
            .of(&table.name)
    };
    let mut steps = vec![Sql.creation(&table.name, &sql)];
    // Adding a check copies the table, which is quick only while it is empty.
    steps
        .extend(table.checks.iter().map(|it| add(Phase::Tables, "CHECK", &it.name, Sql.check(it))));
    steps.extend(late.into_iter().map(|it| add(Phase::Indexes, "INDEX", &it.name, index(it))));
    let keys = table.foreign_keys.iter();
    steps.extend(
        keys.map(|it| add(Phase::Constraints, "FOREIGN KEY", &it.name, Sql.foreign_key(it))),
    );
    steps
}

fn index(index: &Index) -> String {
    let (name, parts) = (quote_ident(&index.name), Sql.index_parts(index));
    match (index.primary, index.unique) {
        (true, _) => format!("PRIMARY KEY ({parts})"),
        (_, true) => format!("UNIQUE KEY {name} ({parts})"),
        _ => format!("KEY {name} ({parts})"),
    }
}

fn column(column: &ColumnDesign) -> String {
    let mut sql = format!("{} {}", quote_ident(&column.name), column.declared());
    match &column.generated {
        // MariaDB does not let such a column say whether it can be null.
        Some(generated) => {
            let how = if generated.stored { "STORED" } else { "VIRTUAL" };
            sql += &format!(" GENERATED ALWAYS AS ({}) {how}", Sql.expr(&generated.expression));
        }
        None => sql += if column.nullable { " NULL" } else { " NOT NULL" },
    }
    sql.extend(column.default.iter().map(|it| format!(" DEFAULT {}", default(column, it))));
    sql.extend(column.on_update.iter().map(|it| format!(" ON UPDATE {}", Sql.expr(it))));
    sql += if column.numbered { " AUTO_INCREMENT" } else { "" };
    sql.extend(column.comment.iter().map(|text| format!(" COMMENT {}", Sql.text(text))));
    sql
}

/// Only some defaults may be written without parentheses.
fn default(column: &ColumnDesign, value: &Expr) -> String {
    let is_large =
        ["text", "blob", "json"].iter().any(|it| column.declared().to_lowercase().ends_with(it));
    match (value, &column.kind) {
        (Expr::Own(sql), _) => sql.clone(),
        (Expr::Text(text), Kind::Instant { .. }) => Sql.text(text.trim_end_matches("+00:00")),
        (
            Expr::Call(Function::Now { clock: Clock::Local | Clock::Absolute, precision }, _),
            Kind::DateTime { precision: own, .. } | Kind::Instant { precision: own, .. },
        ) if precision == own => Sql.expr(value),
        _ if value.is_literal() && !is_large => Sql.expr(value),
        _ => format!("({})", Sql.expr(value)),
    }
}
