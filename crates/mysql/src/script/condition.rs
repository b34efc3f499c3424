//! Conditions that find rows by key.

use segue_core::{Cell, Error, Result, Row, Table};

use super::Script;
use crate::catalog::{Attribute, Class, attribute};
use crate::read::{column_value, read_bound};

pub const KEYS_PER_STATEMENT: usize = 1000;

/// How a table's rows are told apart.
pub struct Match<'a> {
    /// With the SQL for each one's value.
    columns: Vec<(&'a Attribute, String)>,
    is_exact: bool,
}

impl<'a> Match<'a> {
    /// By every byte of the table's identity.
    pub fn exact(table: &'a Table) -> Self {
        let column = |name| (attribute(table, name), column_value(table, name));
        Self { columns: table.identity_columns().into_iter().map(column).collect(), is_exact: true }
    }

    /// As the key's unique index compares, if it has one: no other row can be equal to it.
    pub fn by_index(table: &'a Table) -> Self {
        let indexes = &crate::catalog::details(table).indexes;
        let is_exact = !indexes.iter().any(|index| index.is_unique_on(&table.key));
        Self { is_exact, ..Self::exact(table) }
    }
}

impl Script {
    /// A condition that holds for the rows with any of `keys`.
    pub fn any_key<'k>(
        &mut self,
        by: &Match<'_>,
        keys: impl Iterator<Item = Row<'k>> + Clone,
    ) -> &mut Self {
        self.push("(FALSE");
        if let [(column, value)] = &by.columns[..]
            && (column.class == Class::Integer || !by.is_exact)
            && keys.clone().flat_map(Row::cells).all(|cell| cell != Cell::Null)
        {
            self.push(" OR ").push(value).push(" IN (");
            for (index, cell) in keys.flat_map(Row::cells).enumerate() {
                self.push(if index == 0 { "" } else { "," }).comparand(column, cell);
            }
            return self.push("))");
        }
        for key in keys {
            self.push(" OR TRUE");
            for ((column, value), cell) in by.columns.iter().zip(key.cells()) {
                self.push(" AND ").equal(column, value, cell, by.is_exact);
            }
        }
        self.push(")")
    }

    /// An `ORDER BY` that prefers, of the rows with equal documents, those spelled as in `row`.
    pub fn closest_first(&mut self, by: &Match<'_>, row: Row<'_>) -> &mut Self {
        let mut separator = " ORDER BY ";
        for ((column, value), cell) in by.columns.iter().zip(row.cells()) {
            if let (Class::Json, Cell::Value(document)) = (column.class, cell) {
                self.push(std::mem::replace(&mut separator, ", "));
                self.push(&format!("CAST({value} AS BINARY) <> ")).binary(document);
            }
        }
        self
    }

    fn equal(&mut self, column: &Attribute, value: &str, cell: Cell<'_>, is_exact: bool) {
        // Vectors have no comparison.
        let is_vector = column.data_type == "vector";
        let Cell::Value(bytes) = cell else {
            // `IS NULL` also holds for a zero date.
            self.push(value).push(if is_vector { " IS NULL" } else { " <=> NULL" });
            return;
        };
        if is_exact && column.class == Class::Float && matches!(bytes, b"0e0" | b"-0e0") {
            // Tells the two zeros apart. Beside an equality, the server would put the constant in.
            let sign = if bytes[0] == b'-' { '<' } else { '>' };
            self.push(&format!("ABS({value}) = 0 AND ATAN2({value}, -1) {sign} 0"));
            return;
        }
        if column.class == Class::Json {
            // A document from another engine is spelled in another way.
            self.push(&format!("CAST(CAST({value} AS CHAR) AS JSON) = CAST(")).utf8(bytes);
            self.push(" AS JSON)");
            return;
        }
        let compares_bytes = match column.class {
            Class::Spatial => true,
            Class::Bytes => is_vector,
            Class::Text => is_exact,
            _ => false,
        };
        // The column's own comparison is what can use an index, and only short values are in one.
        let may_be_indexed = column.class == Class::Text && bytes.len() <= 3072;
        if !compares_bytes || may_be_indexed {
            self.push(value).push(" = ").comparand(column, cell);
            self.push(if compares_bytes { " AND " } else { "" });
        }
        if compares_bytes {
            self.push("CAST(").push(value).push(" AS BINARY) = ").binary(bytes);
        }
    }

    /// A value that compares with `column` by the column's own rules.
    fn comparand(&mut self, column: &Attribute, cell: Cell<'_>) -> &mut Self {
        match (column.class, cell) {
            (Class::Text, Cell::Value(value)) => {
                self.string(column.charset.as_deref().filter(|it| !it.starts_with("utf8")), value)
            }
            (Class::Enum, Cell::Value(label)) => self.utf8(label),
            _ => self.value(column, cell),
        }
    }

    /// A condition that holds from `start` up to `end`, in the order of the key's index.
    pub fn key_range(
        &mut self,
        table: &Table,
        start: Option<&[String]>,
        end: Option<&[String]>,
    ) -> Result<&mut Self> {
        self.push("TRUE");
        for (bound, beyond, last) in [(start, ">", ">="), (end, "<", "<")] {
            let Some(bound) = bound else { continue };
            self.push(" AND ");
            for (index, (name, text)) in table.key.iter().zip(bound).enumerate() {
                let (column, value) = (attribute(table, name), column_value(table, name));
                let cell = read_bound(column, text)
                    .ok_or_else(|| Error::failed(format!("'{text}' is no bound for {name}")))?;
                if index + 1 == bound.len() {
                    self.compare(column, &value, last, &cell);
                } else {
                    self.push("(").compare(column, &value, beyond, &cell).push(" OR ");
                    self.compare(column, &value, "=", &cell).push(" AND ");
                }
            }
            self.push(&")".repeat(bound.len().saturating_sub(1)));
        }
        Ok(self)
    }

    pub fn compare(
        &mut self,
        column: &Attribute,
        value: &str,
        operator: &str,
        bound: &[u8],
    ) -> &mut Self {
        if column.class != Class::Enum {
            return self
                .push(&format!("{value} {operator} "))
                .comparand(column, Cell::Value(bound));
        }
        // An ENUM sorts by number, and its index serves only equality.
        let number: usize = str::from_utf8(bound).ok().and_then(|it| it.parse().ok()).unwrap_or(0);
        let numbers = match operator {
            "<" => 0..number,
            "=" => number..number + 1,
            ">" => number + 1..column.labels.len() + 1,
            _ => number..column.labels.len() + 1,
        };
        if numbers.is_empty() {
            return self.push("FALSE");
        }
        self.push(&format!(
            "{value} IN ({})",
            crate::sql::join(numbers.map(|n| n.to_string()), ",")
        ))
    }
}
