//! The statements that write rows. Each says how many it found, and a row that is missing or
//! refused is named.

use segue_core::{Cell, Error, Result, Row, Table};
use segue_mysqlclient::Outcome;

use super::transaction::Transaction;
use crate::catalog::{Attribute, details, written_attributes};
use crate::script::{KEYS_PER_STATEMENT, Match, Script, batches};
use crate::sql::{column_list, join, qualified, quote_ident};

pub const SAVEPOINT: &str = "segue_rows";

/// The key that a row has now, and its new cells. Either is empty if the change has none.
pub type Item<'a> = (Row<'a>, Row<'a>);

#[derive(Clone, Copy)]
pub enum Change<'a> {
    Insert,
    Delete,
    /// Sets all the stored columns of rows that keep their key, in one statement.
    Overwrite,
    /// Sets the cells that have changed, row by row.
    Update,
    /// Puts the rows as they will be into this scratch table.
    SetAside(&'a str),
}

pub struct TableWriter<'a> {
    pub transaction: &'a mut Transaction,
    pub table: &'a Table,
    pub columns: Vec<&'a Attribute>,
    name: String,
    by: Match<'a>,
}

impl<'a> TableWriter<'a> {
    pub fn new(transaction: &'a mut Transaction, table: &'a Table) -> Self {
        let (columns, name) = (written_attributes(table), qualified(&table.name));
        Self { transaction, table, columns, name, by: Match::by_index(table) }
    }

    pub async fn write(&mut self, change: Change<'_>, items: &[Item<'_>]) -> Result<()> {
        let most = if matches!(change, Change::Insert) { usize::MAX } else { KEYS_PER_STATEMENT };
        let bytes = self.transaction.script().batch_bytes();
        let mut pending: Vec<_> =
            batches(items, most, bytes, |(key, row)| key.0.len() + row.0.len()).collect();
        pending.reverse();
        while let Some(items) = pending.pop() {
            let error = match self.attempt(change, items).await {
                Ok(found) if found == items.len() as u64 => continue,
                Ok(found) => self.diverged(found),
                Err(error) => error,
            };
            if error.is_transient() || !self.undo().await {
                return Err(error);
            }
            // Halving finds the row. If there is none, the warnings were harmless ones.
            if let [item] = items {
                return Err(error.context(format!("row {}", self.describe(*item))));
            }
            let (first, second) = items.split_at(items.len() / 2);
            pending.extend([second, first]);
        }
        Ok(())
    }

    /// Says whether the transaction is back where it was before the last statement.
    pub async fn undo(&mut self) -> bool {
        let session = &mut self.transaction.session;
        !session.is_idle() && session.run(format!("ROLLBACK TO {SAVEPOINT}")).await.is_ok()
    }

    /// Returns the number of rows that were found or written.
    async fn attempt(&mut self, change: Change<'_>, items: &[Item<'_>]) -> Result<u64> {
        self.transaction.script().begin(&format!("SAVEPOINT {SAVEPOINT}"));
        let mut script = self.transaction.take_script();
        let first = script.statements();
        self.compose(&mut script, change, items);
        let outcomes = script.send(&mut self.transaction.session).await?;
        let counted = outcomes[first].rows.first().and_then(|row| row.parse(0).ok());
        Ok(counted
            .unwrap_or_else(|| outcomes[first..].iter().map(|it: &Outcome| it.affected).sum()))
    }

    fn compose(&self, script: &mut Script, change: Change<'_>, items: &[Item<'_>]) {
        let (name, by, keys) = (&self.name, &self.by, items.iter().map(|(key, _)| *key));
        if matches!(change, Change::Overwrite | Change::Update) {
            // The server's own count leaves out rows that already had the values.
            script.begin(&format!("SELECT count(*) FROM {name} WHERE "));
            script.any_key(by, keys.clone()).push(" FOR UPDATE");
        }
        match change {
            Change::Insert => self.insert(script, items),
            Change::Delete if self.table.is_keyed() => {
                script.begin(&format!("DELETE FROM {name} WHERE ")).any_key(by, keys);
            }
            Change::Delete => keys.for_each(|row| {
                let delete = format!("DELETE FROM {name} WHERE ");
                script.begin(&delete).any_key(by, [row].into_iter());
                script.closest_first(by, row).push(" LIMIT 1");
            }),
            Change::Overwrite => self.overwrite(script, items),
            Change::Update => items.iter().for_each(|item| self.update(script, *item)),
            Change::SetAside(into) => {
                items.iter().for_each(|item| self.set_aside(script, into, *item))
            }
        }
    }

    fn insert(&self, script: &mut Script, items: &[Item<'_>]) {
        let list = column_list(self.table.written_columns());
        script.begin_storing(&self.columns, &format!("INSERT INTO {} ({list}) VALUES ", self.name));
        for (index, (_, row)) in items.iter().enumerate() {
            script.push(if index == 0 { "(" } else { ",(" }).values(&self.columns, *row).push(")");
        }
    }

    fn overwrite(&self, script: &mut Script, items: &[Item<'_>]) {
        let session = &self.transaction.session;
        let has_alias = !session.is_mariadb() && session.version() >= (8, 0, 19);
        let assign = |name| match quote_ident(name) {
            name if has_alias => format!("{name} = _segue_new.{name}"),
            name => format!("{name} = VALUES({name})"),
        };
        self.insert(script, items);
        script
            .push(if has_alias { " AS _segue_new" } else { "" })
            .push(" ON DUPLICATE KEY UPDATE ");
        script.push(&join(self.table.written_columns().map(assign), ", "));
    }

    /// The new value of a column, unless it stays as it is.
    fn new_cell<'r>(&self, column: &Attribute, row: Row<'r>) -> Option<Cell<'r>> {
        let index = self.columns.iter().position(|written| written.name == column.name)?;
        row.cells().nth(index).filter(|cell| *cell != Cell::Unchanged)
    }

    fn update(&self, script: &mut Script, (key, row): Item<'_>) {
        script.begin_storing(&self.columns, &format!("UPDATE {} SET ", self.name));
        let mut separator = "";
        for column in details(self.table).stored() {
            let (name, cell) = (quote_ident(&column.name), self.new_cell(column, row));
            // A column that is assigned to itself does not take the current time.
            if cell.is_some() || column.is_set_on_update() || separator.is_empty() {
                script.push(std::mem::replace(&mut separator, ",")).push(&name).push("=");
                match cell {
                    Some(cell) => script.value(column, cell),
                    None => script.push(&name),
                };
            }
        }
        script.push(" WHERE ").any_key(&self.by, [key].into_iter());
    }

    fn set_aside(&self, script: &mut Script, into: &str, (key, row): Item<'_>) {
        script.begin_storing(&self.columns, &format!("INSERT INTO {into} SELECT NULL"));
        for column in details(self.table).stored() {
            match self.new_cell(column, row) {
                Some(cell) => script.push(",").value(column, cell),
                None => script.push(",").push(&quote_ident(&column.name)),
            };
        }
        script.push(&format!(" FROM {} WHERE ", self.name));
        script.any_key(&self.by, [key].into_iter()).push(" FOR UPDATE");
    }

    fn describe(&self, (key, row): Item<'_>) -> String {
        let cell = |name| row.cells().nth(self.columns.iter().position(|it| it.name == name)?);
        let of_row = Row::pack(self.table.identity_columns().into_iter().filter_map(cell));
        self.table.describe_key(if key.0.is_empty() { Row(&of_row) } else { key })
    }

    fn diverged(&self, found: u64) -> Error {
        let (session, name) = (&self.transaction.session, &self.table.name);
        let count =
            if found == 0 { "no such row".to_owned() } else { format!("{found} such rows") };
        Error::failed(format!("the {} has {count}", session.role())).hint(format!(
            "copy the table again: segue run {} --recopy '{name}'",
            session.workflow()
        ))
    }
}
