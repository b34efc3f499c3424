//! Writes one table's folded changes, and checks that each finds its row.

use std::borrow::Cow;
use std::collections::HashMap;

use rusqlite::{Connection, ErrorCode};
use segue_core::{Cell, Error, Part, Row, Table, TableChanges};

use super::rows::{self, insert_statement, refused};
use crate::catalog::relation;
use crate::error::{Fault, Outcome};
use crate::read::query::matching;
use crate::sql::{column_list, join, quote_ident};
use crate::{Sqlite, cell};

/// Up to so many rows without a key are searched for one by one, and more in one pass.
const MOST_SEARCHES: usize = 8;

/// [`TableChanges`] that can go to another thread. Each field holds cells one after another.
pub struct Batch {
    table: Table,
    truncate: bool,
    deletes: Vec<u8>,
    /// Keys and rows.
    updates: (Vec<u8>, Vec<u8>),
    moves: (Vec<u8>, Vec<u8>),
    inserts: Vec<u8>,
}

impl Batch {
    pub fn new(table: &Table, changes: &TableChanges<'_>) -> Self {
        fn concat<'a>(rows: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
            rows.collect::<Vec<_>>().concat()
        }
        let both = |pairs: &[(Row<'_>, Cow<'_, [u8]>)]| {
            (concat(pairs.iter().map(|pair| pair.0.0)), concat(pairs.iter().map(|pair| &*pair.1)))
        };
        Self {
            table: table.clone(),
            truncate: changes.truncate,
            deletes: concat(changes.deletes.iter().map(|key| key.0)),
            updates: both(&changes.updates),
            moves: both(&changes.moves),
            inserts: changes.inserts.concat(),
        }
    }

    pub fn apply(&self, connection: &Connection, database: &Sqlite) -> Outcome<()> {
        let table = &self.table;
        let (key_width, width) = (table.identity_columns().len(), table.written_columns().count());
        let [updates, moves] = [&self.updates, &self.moves]
            .map(|(keys, rows)| Row(keys).split(key_width).zip(Row(rows).split(width)));
        let applier = Applier { connection, database, table, name: quote_ident(&table.name.name) };
        if self.truncate {
            rows::delete(connection, table, &Part::Whole)?;
        }
        applier.delete(&Row(&self.deletes).split(key_width).collect::<Vec<_>>())?;
        let mut displaced = applier.update(updates)?;
        displaced.extend(moves);
        applier.replace(&displaced)?;
        rows::insert(connection, database.role, table, Row(&self.inserts).split(width)).map(drop)
    }
}

/// A key, and the row that it is to become.
type Change<'a> = (Row<'a>, Row<'a>);

struct Applier<'a> {
    connection: &'a Connection,
    database: &'a Sqlite,
    table: &'a Table,
    name: String,
}

impl Applier<'_> {
    fn by_key(&self) -> String {
        matching(self.table, self.table.identity_columns().into_iter().zip(1..))
    }

    fn delete(&self, keys: &[Row<'_>]) -> Outcome<()> {
        let (name, by_key) = (&self.name, self.by_key());
        let relation = relation(self.table);
        let condition = match relation.rowid.filter(|_| !self.table.is_keyed()) {
            Some(rowid) if keys.len() > MOST_SEARCHES && relation.key().is_none() => {
                return self.delete_in_one_pass(rowid, keys);
            }
            Some(rowid) => format!("{rowid} = (SELECT {rowid} FROM {name} WHERE {by_key})"),
            None => by_key,
        };
        let mut statement =
            self.connection.prepare_cached(&format!("DELETE FROM {name} WHERE {condition}"))?;
        for key in keys {
            cell::bind(&mut statement, *key)?;
            if statement.raw_execute()? != 1 {
                return Err(self.diverged(*key));
            }
        }
        Ok(())
    }

    fn delete_in_one_pass(&self, rowid: &str, rows: &[Row<'_>]) -> Outcome<()> {
        let mut wanted = HashMap::<&[u8], usize>::new();
        rows.iter().for_each(|row| *wanted.entry(row.0).or_default() += 1);
        let (name, columns) = (&self.name, column_list(self.table.written_columns()));
        let mut scan =
            self.connection.prepare(&format!("SELECT {rowid}, {columns} FROM {name}"))?;
        let (width, mut row, mut doomed) = (scan.column_count(), Vec::new(), Vec::<i64>::new());
        let mut found = scan.raw_query();
        while doomed.len() < rows.len()
            && let Some(values) = found.next()?
        {
            row.clear();
            cell::pack(values, 1..width, &mut row);
            if let Some(copies @ 1..) = wanted.get_mut(&row[..]) {
                *copies -= 1;
                doomed.push(values.get(0)?);
            }
        }
        drop(found);
        if let Some((missing, _)) = wanted.iter().find(|(_, copies)| **copies > 0) {
            return Err(self.diverged(Row(missing)));
        }
        let mut delete =
            self.connection.prepare(&format!("DELETE FROM {name} WHERE {rowid} = ?1"))?;
        doomed.into_iter().try_for_each(|rowid| Ok(delete.execute([rowid]).map(drop)?))
    }

    /// Updates rows in place, and returns those that have to be replaced.
    fn update<'a>(&self, changes: impl Iterator<Item = Change<'a>>) -> Outcome<Vec<Change<'a>>> {
        let (mut changes, mut displaced) = (changes.peekable(), Vec::new());
        if changes.peek().is_none() {
            return Ok(displaced);
        }
        let numbered = self.table.written_columns().zip(1..);
        let (key, rest): (Vec<_>, Vec<_>) =
            numbered.partition(|(name, _)| self.table.key.iter().any(|key| key == name));
        let assigned = if rest.is_empty() { &key } else { &rest };
        let assign = |(name, number): &(&str, usize)| format!("{} = ?{number}", quote_ident(name));
        let mut statement = self.connection.prepare_cached(&format!(
            "UPDATE OR ABORT {} SET {} WHERE {}",
            self.name,
            join(assigned.iter().map(assign), ", "),
            matching(self.table, key.iter().copied())
        ))?;
        for (key, row) in changes {
            if row.is_complete() {
                cell::bind(&mut statement, row)?;
            } else {
                let mut whole = Vec::new();
                self.merge(&self.select(self.table.written_columns()), (key, row), &mut whole)?;
                cell::bind(&mut statement, Row(&whole))?;
            }
            match statement.raw_execute() {
                Ok(1) => {}
                Ok(_) => return Err(self.diverged(key)),
                // Folding reorders, so a row may take a unique value before its holder has let it go.
                Err(error) if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) => {
                    displaced.push((key, row));
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(displaced)
    }

    /// Takes all the rows out, and then puts them back changed.
    fn replace(&self, changes: &[Change<'_>]) -> Outcome<()> {
        if changes.is_empty() {
            return Ok(());
        }
        // Columns that the stream does not carry keep their values.
        let mut columns: Vec<_> = self.table.written_columns().collect();
        for attribute in &relation(self.table).attributes {
            if attribute.generated.is_none() && !columns.contains(&&*attribute.name) {
                columns.push(&attribute.name);
            }
        }
        let (select, mut merged) = (self.select(columns.iter().copied()), Vec::new());
        changes.iter().try_for_each(|change| self.merge(&select, *change, &mut merged))?;
        self.delete(&changes.iter().map(|(key, _)| *key).collect::<Vec<_>>())?;
        let sql = insert_statement(self.table, columns.iter().copied());
        let mut insert = self.connection.prepare_cached(&sql)?;
        for row in Row(&merged).split(columns.len()) {
            cell::bind(&mut insert, row)?;
            let role = self.database.role;
            insert.raw_execute().map_err(|error| refused(error.into(), role, self.table, row))?;
        }
        Ok(())
    }

    fn select<'c>(&self, columns: impl Iterator<Item = &'c str>) -> String {
        format!("SELECT {} FROM {} WHERE {}", column_list(columns), self.name, self.by_key())
    }

    /// Appends the changed row, with the cells that it lacks taken from what `select` finds.
    fn merge(&self, select: &str, (key, row): Change<'_>, merged: &mut Vec<u8>) -> Outcome<()> {
        let mut select = self.connection.prepare_cached(select)?;
        cell::bind(&mut select, key)?;
        let (width, mut cells) = (select.column_count(), row.cells());
        let mut found = select.raw_query();
        let old = found.next()?.ok_or_else(|| self.diverged(key))?;
        for place in 0..width {
            match cells.next() {
                None | Some(Cell::Unchanged) => cell::pack(old, [place], merged),
                Some(cell) => cell.write(merged),
            }
        }
        Ok(())
    }

    fn diverged(&self, key: Row<'_>) -> Fault {
        let (name, role, key) =
            (&self.table.name, self.database.role, self.table.describe_key(key));
        let workflow = &self.database.helpers.workflow;
        Error::failed(format!("cannot apply a change to {name} on the {role}: it has no row {key}"))
            .hint(format!("copy the table again: segue run {workflow} --recopy '{name}'"))
            .into()
    }
}
