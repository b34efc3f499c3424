//! The SQL that engines have in common, around the little that each spells in its own way.

use std::fmt::Write;

use super::{Check, Expr, ForeignKey, Function, Index, IndexPart, Join, Select};
use crate::{Phase, Step, TableName};

pub trait Spelling {
    fn name(&self, name: &str) -> String;

    fn text(&self, text: &str) -> String;

    /// A function that is not [`Function::Standard`], with its arguments spelled already.
    fn call(&self, function: Function, arguments: &[String]) -> String;

    fn bytes(&self, hex: &str) -> String {
        format!("x'{hex}'")
    }

    fn table(&self, table: &TableName) -> String {
        let parts = [&table.schema, &table.name].into_iter().filter(|part| !part.is_empty());
        parts.map(|part| self.name(part)).collect::<Vec<_>>().join(".")
    }

    fn names(&self, names: &[String]) -> String {
        list(names.iter().map(|name| self.name(name)))
    }

    /// For the statement that creates `table`.
    fn creation(&self, table: &TableName, sql: &str) -> Step {
        Step::new(Phase::Tables, format!("TABLE {table}"), sql)
            .undone_by(format!("DROP TABLE IF EXISTS {}", self.table(table)))
            .of(table)
    }

    fn view_step(&self, name: &TableName, select: &Select) -> Step {
        let sql = format!("CREATE VIEW {} AS {}", self.table(name), self.select(select));
        Step::new(Phase::Constraints, format!("VIEW {name}"), sql)
            .undone_by(format!("DROP VIEW IF EXISTS {}", self.table(name)))
    }

    fn prefix_of(&self, column: &str, length: u32) -> String {
        format!("substr({column}, 1, {length})")
    }

    fn index_parts(&self, index: &Index) -> String {
        let part = |part: &IndexPart| {
            let name = self.name(&part.column);
            let key = part.prefix.map_or(name.clone(), |length| self.prefix_of(&name, length));
            if part.descending { key + " DESC" } else { key }
        };
        list(index.parts.iter().map(part))
    }

    fn check(&self, check: &Check) -> String {
        format!("CONSTRAINT {} CHECK ({})", self.name(&check.name), self.expr(&check.condition))
    }

    fn foreign_key(&self, key: &ForeignKey) -> String {
        format!(
            "CONSTRAINT {} FOREIGN KEY ({}) REFERENCES {} ({}) ON DELETE {} ON UPDATE {}{}",
            self.name(&key.name),
            self.names(&key.columns),
            self.table(&key.parent),
            self.names(&key.parent_columns),
            key.on_delete,
            key.on_update,
            if key.deferred { " DEFERRABLE INITIALLY DEFERRED" } else { "" }
        )
    }

    /// A query for the columns of `key` in a row of `table` that has no parent. `same` is given a
    /// column of the parent and the one that refers to it.
    fn stray_row(
        &self,
        table: &TableName,
        key: &ForeignKey,
        same: &dyn Fn(&str, &str) -> String,
    ) -> String {
        let own: Vec<_> = key.columns.iter().map(|it| format!("c.{}", self.name(it))).collect();
        let theirs = key.parent_columns.iter().map(|it| format!("p.{}", self.name(it)));
        let equal: Vec<_> = theirs.zip(&own).map(|(parent, child)| same(&parent, child)).collect();
        format!(
            "SELECT {} FROM {} c WHERE {} IS NOT NULL
             AND NOT EXISTS (SELECT 1 FROM {} p WHERE {}) LIMIT 1",
            own.join(", "),
            self.table(table),
            own.join(" IS NOT NULL AND "),
            self.table(&key.parent),
            equal.join(" AND ")
        )
    }

    fn expr(&self, expr: &Expr) -> String {
        let each = |items: &[Expr]| items.iter().map(|it| self.expr(it)).collect::<Vec<_>>();
        match expr {
            Expr::Own(sql) | Expr::Number(sql) => sql.clone(),
            Expr::Null => "NULL".to_owned(),
            Expr::Truth(truth) => if *truth { "TRUE" } else { "FALSE" }.to_owned(),
            Expr::Text(text) => self.text(text),
            Expr::Bytes(bytes) => {
                self.bytes(&bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
            }
            Expr::Column { of: None, name } => self.name(name),
            Expr::Column { of: Some(of), name } => format!("{}.{}", self.name(of), self.name(name)),
            Expr::Prefix(operator, operand) => format!("({operator} {})", self.expr(operand)),
            Expr::Postfix(operand, operator) => format!("({} {operator})", self.expr(operand)),
            Expr::Infix(left, operator, right) => {
                format!("({} {operator} {})", self.expr(left), self.expr(right))
            }
            Expr::In(value, items) => format!("({} IN ({}))", self.expr(value), list(each(items))),
            Expr::Case { branches, otherwise } => {
                let mut sql = "CASE".to_owned();
                for (condition, result) in branches {
                    _ = write!(sql, " WHEN {} THEN {}", self.expr(condition), self.expr(result));
                }
                format!("{sql} ELSE {} END", self.expr(otherwise))
            }
            Expr::Call(Function::CountRows, _) => "count(*)".to_owned(),
            Expr::Call(Function::Standard(name), items) => format!("{name}({})", list(each(items))),
            Expr::Call(function, arguments) => self.call(*function, &each(arguments)),
        }
    }

    fn select(&self, select: &Select) -> String {
        let output =
            |(value, name): &(Expr, String)| format!("{} AS {}", self.expr(value), self.name(name));
        let distinct = if select.distinct { "DISTINCT " } else { "" };
        let mut sql = format!("SELECT {distinct}{}", list(select.outputs.iter().map(output)));
        for (place, source) in select.sources.iter().enumerate() {
            let table = format!("{} AS {}", self.table(&source.table), self.name(&source.alias));
            _ = match &source.join {
                _ if place == 0 => write!(sql, " FROM {table}"),
                Join::Cross => write!(sql, " CROSS JOIN {table}"),
                Join::Inner(on) => write!(sql, " JOIN {table} ON {}", self.expr(on)),
                Join::Left(on) => write!(sql, " LEFT JOIN {table} ON {}", self.expr(on)),
            };
        }
        let ordered = |(value, descends): &(Expr, bool)| {
            self.expr(value) + if *descends { " DESC" } else { "" }
        };
        for (keyword, items) in [
            ("WHERE", list(select.filter.iter().map(|it| self.expr(it)))),
            ("GROUP BY", list(select.groups.iter().map(|it| self.expr(it)))),
            ("HAVING", list(select.having.iter().map(|it| self.expr(it)))),
            ("ORDER BY", list(select.order.iter().map(ordered))),
        ] {
            if !items.is_empty() {
                _ = write!(sql, " {keyword} {items}");
            }
        }
        sql
    }
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// `name`, or if it is too long, its start and a digest that tells it from others with that start.
pub fn shortened(name: &str, most_bytes: usize) -> String {
    if name.len() <= most_bytes {
        return name.to_owned();
    }
    let mix = |digest: u32, byte: u8| (digest ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let digest = name.bytes().fold(0x811c_9dc5, mix);
    format!("{}_{digest:08x}", &name[..name.floor_char_boundary(most_bytes - 9)])
}
