//! Set-based statements. Each takes its rows as one text array a column, called `u`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use segue_core::{Cell, Row, Table};
use segue_pgclient::Param;
use segue_wire::text_array::TextArray;

use crate::catalog::{Attribute, relation};
use crate::keys::matches_key;
use crate::session::Session;
use crate::sql::{column_list, join, qualified, quote_ident};

/// A row's key before the change, and its new cells.
pub type Changed<'a> = (Row<'a>, Cow<'a, [u8]>);

pub struct Statement {
    sql: String,
    arrays: Vec<TextArray>,
}

impl Statement {
    pub fn queue(self, session: &mut Session) {
        let params: Vec<_> =
            self.arrays.iter().map(|array| Param::Binary(array.as_bytes())).collect();
        session.queue(&self.sql, &params);
    }
}

/// Named arrays of equal length.
#[derive(Default)]
struct Columns(Vec<(String, TextArray)>);

impl Columns {
    /// Adds the cells that `wanted` picks from each row, as `{prefix}{index}`.
    fn add<'a>(
        &mut self,
        prefix: char,
        wanted: &[bool],
        rows: impl ExactSizeIterator<Item = Row<'a>>,
    ) -> Vec<bool> {
        let mut arrays: Vec<_> =
            wanted.iter().map(|w| w.then(|| TextArray::new(rows.len()))).collect();
        let mut any_unchanged = vec![false; wanted.len()];
        for row in rows {
            for ((cell, array), unchanged) in row.cells().zip(&mut arrays).zip(&mut any_unchanged) {
                let Some(array) = array else { continue };
                *unchanged |= cell == Cell::Unchanged;
                array.push(if let Cell::Value(value) = cell { Some(value) } else { None });
            }
        }
        let named = |(index, array): (usize, Option<_>)| Some((format!("{prefix}{index}"), array?));
        self.0.extend(arrays.into_iter().enumerate().filter_map(named));
        any_unchanged
    }

    fn of_keys<'a>(table: &Table, keys: impl ExactSizeIterator<Item = Row<'a>>) -> Self {
        let mut columns = Self::default();
        columns.add('k', &vec![true; table.identity_columns().len()], keys);
        columns
    }

    fn into_statement(self, sql: impl FnOnce(String) -> String) -> Statement {
        let field = |(index, (name, _)): (usize, &(String, _))| {
            format!("unnest(${}::text[]) AS {name}", index + 1)
        };
        let source = format!("(SELECT {}) u", join(self.0.iter().enumerate().map(field), ", "));
        Statement { sql: sql(source), arrays: self.0.into_iter().map(|(_, array)| array).collect() }
    }
}

fn written(table: &Table) -> Vec<&Attribute> {
    table.written_columns().map(|name| relation(table).attribute(name)).collect()
}

/// The arrays for `rows`, and each wanted column with the expression for its new value.
fn new_values<'t>(
    table: &'t Table,
    rows: &[&Changed<'_>],
    wanted: impl Fn(&Attribute) -> bool,
) -> (Columns, Vec<(&'t Attribute, String)>) {
    let attributes = written(table);
    let wanted: Vec<_> = attributes.iter().map(|attribute| wanted(attribute)).collect();
    let mut columns = Columns::of_keys(table, rows.iter().map(|(key, _)| *key));
    let any_unchanged = columns.add('c', &wanted, rows.iter().map(|(_, row)| Row(row)));
    if any_unchanged.contains(&true) {
        let mut kept = TextArray::new(rows.len());
        for (_, row) in rows {
            let flag = |cell| if cell == Cell::Unchanged { b'1' } else { b'0' };
            kept.push(Some(&Row(row).cells().map(flag).collect::<Vec<_>>()));
        }
        columns.0.push(("kept".to_owned(), kept));
    }
    let value = |(index, attribute): (usize, &'t Attribute)| {
        let new = attribute.parse(&format!("u.c{index}"));
        if !any_unchanged[index] {
            return (attribute, new);
        }
        let (place, old) = (index + 1, attribute.of_table());
        (attribute, format!("CASE substr(u.kept, {place}, 1) WHEN '1' THEN {old} ELSE {new} END"))
    };
    let values = attributes.into_iter().enumerate().filter(|(index, _)| wanted[*index]).map(value);
    (columns, values.collect())
}

/// Whether [`update`] can write this table. An identity column can be inserted, but never set.
pub fn can_update(table: &Table) -> bool {
    let mut others = written(table).into_iter().filter(|column| !table.key.contains(&column.name));
    others.clone().next().is_some() && others.all(|column| !column.identity_always)
}

pub fn update(table: &Table, rows: &[&Changed<'_>]) -> Statement {
    let (columns, values) = new_values(table, rows, |column| !table.key.contains(&column.name));
    let set =
        |(column, value): &(&Attribute, String)| format!("{} = {value}", quote_ident(&column.name));
    let (name, set) = (qualified(&table.name), join(values.iter().map(set), ", "));
    columns.into_statement(|u| {
        format!("UPDATE ONLY {name} t SET {set} FROM {u} WHERE {}", matches_key(table))
    })
}

/// Deletes all the rows before it inserts any, so they may trade keys and unique values.
pub fn replace(table: &Table, rows: &[&Changed<'_>]) -> Statement {
    let (columns, mut values) = new_values(table, rows, |_| true);
    // Columns that the changes do not carry keep their values.
    let is_carried = |column: &Attribute| table.written_columns().any(|name| name == column.name);
    let stored = relation(table).attributes.iter().filter(|column| column.generated.is_empty());
    values.extend(stored.filter(|column| !is_carried(column)).map(|it| (it, it.of_table())));
    let names = column_list(values.iter().map(|(column, _)| column.name.as_str()));
    let field = |(index, (_, value)): (usize, &(_, String))| format!("{value} AS c{index}");
    let (name, values) = (qualified(&table.name), join(values.iter().enumerate().map(field), ", "));
    columns.into_statement(|u| {
        format!(
            "WITH gone AS (DELETE FROM ONLY {name} t USING {u} WHERE {} RETURNING {values})
             INSERT INTO {name} ({names}) OVERRIDING SYSTEM VALUE
             SELECT * FROM gone WHERE (SELECT count(*) FROM gone) > 0",
            matches_key(table)
        )
    })
}

pub fn delete(table: &Table, keys: &[Row<'_>]) -> Statement {
    let name = qualified(&table.name);
    if table.is_keyed() {
        return Columns::of_keys(table, keys.iter().copied()).into_statement(|u| {
            format!("DELETE FROM ONLY {name} t USING {u} WHERE {}", matches_key(table))
        });
    }
    let mut copies = BTreeMap::<_, u64>::new();
    keys.iter().for_each(|row| *copies.entry(row.0).or_default() += 1);
    let mut columns = Columns::of_keys(table, copies.keys().map(|row| Row(row)));
    let (mut numbers, mut counts) = (TextArray::new(copies.len()), TextArray::new(copies.len()));
    for (number, count) in copies.values().enumerate() {
        numbers.push(Some(number.to_string().as_bytes()));
        counts.push(Some(count.to_string().as_bytes()));
    }
    columns.0.extend([("number".to_owned(), numbers), ("copies".to_owned(), counts)]);
    columns.into_statement(|u| {
        format!(
            "DELETE FROM ONLY {name} WHERE ctid = ANY (ARRAY(
               SELECT place FROM (
                 SELECT t.ctid AS place, u.copies::int8 AS copies,
                   row_number() OVER (PARTITION BY u.number) AS copy
                 FROM ONLY {name} t, {u} WHERE {}
               ) matches WHERE copy <= copies))",
            matches_row(table)
        )
    })
}

/// Compares rows as printed, which is exact, null-safe, and needs no equality on the types.
fn matches_row(table: &Table) -> String {
    let columns = written(table);
    let streamed = |index: usize| format!("u.k{index}");
    let ours = join(columns.iter().map(|column| column.of_table()), ", ");
    let theirs =
        join(columns.iter().enumerate().map(|(i, column)| column.parse(&streamed(i))), ", ");
    let mut terms = vec![format!("ROW({ours})::text COLLATE \"C\" = ROW({theirs})::text")];
    if let Some(index) = relation(table).lookup_indexes().max_by_key(|index| index.unique) {
        let indexed = columns.iter().enumerate().filter(|(_, c)| index.columns.contains(&c.name));
        terms.extend(indexed.map(|(place, column)| column.equals(&streamed(place))));
    }
    terms.join(" AND ")
}

/// Yields the identity of one of the rows that is not in the table.
pub fn find_missing(table: &Table, keys: &[Row<'_>]) -> Statement {
    let matches = if table.is_keyed() { matches_key(table) } else { matches_row(table) };
    let name = qualified(&table.name);
    Columns::of_keys(table, keys.iter().copied()).into_statement(|u| {
        format!(
            "SELECT * FROM {u} WHERE NOT EXISTS (SELECT FROM ONLY {name} t WHERE {matches}) LIMIT 1"
        )
    })
}
