//! SQLite's definitions, read into and written from the model that engines share.

mod guards;
mod measure;
mod read;
mod spelling;
mod write;

use async_trait::async_trait;
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use segue_core::design::{
    ColumnDesign, Design, ForeignKey, Guard, Select, Shortfall, Spelling, TableDesign,
};
use segue_core::{
    Catalog, Column, Designer, Examination, Finding, Habits, Job, Rehearsal, Result, Role,
    Selection, Step, Table, TableName,
};

use self::spelling::Sql;
use crate::Sqlite;
use crate::catalog::{Schema, relation};
use crate::error::{Fault, Outcome};
use crate::planner::file::{self, Settings};
use crate::planner::{cleanup, side};
use crate::sql::{join, rows};

#[async_trait]
impl Designer for Sqlite {
    fn habits(&self) -> Habits {
        Habits {
            most_name_bytes: usize::MAX,
            names_ignore_case: true,
            enforces_types: false,
            adds_foreign_keys: false,
            guards_uniqueness: true,
            has_decimals: false,
        }
    }

    async fn examine(&self, job: Job) -> Result<Examination> {
        let (findings, usable, exists) = match side::reach(self).await? {
            Ok(true) => (side::examine(self, job).await?, true, true),
            Ok(false) => (Vec::new(), true, false),
            Err(finding) => (vec![finding], false, false),
        };
        Ok(Examination { findings, usable, exists })
    }

    async fn design(&self) -> Result<Design> {
        // Outside a transaction, so that no lock is held from one statement to the next.
        let (selection, measures) = (self.selection.clone(), self.role == Role::Source);
        self.session()?.run(move |connection| read::design(connection, &selection, measures)).await
    }

    async fn design_computed(&self, table: &Table) -> Result<Vec<ColumnDesign>> {
        let (mut values, mut columns) = (Vec::new(), Vec::new());
        for Column { name, type_name, expression, .. } in &table.columns {
            let Some(expression) = expression else { continue };
            values.push(format!("({expression}\n)"));
            columns.push(ColumnDesign::new(
                name,
                Some(type_name.clone()),
                measure::hint(type_name),
            ));
        }
        if columns.is_empty() {
            return Ok(columns);
        }
        let table = table.clone();
        let measure = move |connection: &Connection| {
            measure::correct(connection, relation(&table), &values.join(", "), &mut columns)?;
            Ok(columns)
        };
        self.session()?.run(measure).await
    }

    async fn stray_row(&self, table: &TableName, key: &ForeignKey) -> Result<Option<String>> {
        let same = |parent: &str, child: &str| {
            format!("{parent} = {child} AND {parent} = {child} COLLATE BINARY")
        };
        let (sql, count) = (Sql.stray_row(table, key, &same), key.columns.len());
        let describe = move |row: &rusqlite::Row<'_>| {
            let shown = (0..count).map(|place| match row.get_ref_unwrap(place) {
                ValueRef::Integer(number) => number.to_string(),
                ValueRef::Real(number) => number.to_string(),
                other => String::from_utf8_lossy(other.as_bytes().unwrap_or_default()).into_owned(),
            });
            Ok(join(shown, ", "))
        };
        self.query(move |connection, _| Ok(rows(connection, &sql, [], describe)?.pop())).await
    }

    async fn fit(&self, table: &mut TableDesign, _: &[String]) -> Result<Vec<Shortfall>> {
        Ok(write::fit(table))
    }

    fn table_steps(&self, table: &TableDesign) -> Vec<Step> {
        write::steps(table)
    }

    fn given_step(&self, table: &TableName, sql: &str) -> Step {
        Sql.creation(table, sql)
    }

    fn view_step(&self, name: &TableName, select: &Select) -> Step {
        Sql.view_step(name, select)
    }

    fn guard_steps(&self, guard: &Guard) -> Vec<Step> {
        guards::steps(&self.helpers, guard)
    }

    async fn unguard_steps(&self) -> Result<Vec<Step>> {
        self.query(|connection, this| guards::removal(connection, &this.helpers)).await
    }

    async fn rehearse(&self, steps: &[Step]) -> Result<Result<Rehearsal, Finding>> {
        let schema = match self.exists().await? {
            true => self.query(|connection, _| Schema::read(connection)).await?,
            false => Schema(Vec::new()),
        };
        let rehearsal = file::stand_in(&schema).and_then(|stand_in| rehearse(&stand_in, steps));
        rehearsal.map(Ok).map_err(|fault| fault.classify(self.role))
    }

    async fn create_database(&self) -> Result<()> {
        file::create_if_missing(self, Settings::default()).await
    }

    async fn drop_database_if_empty(&self) -> Result<bool> {
        file::drop_if_empty(self).await
    }

    /// Segue's connections fire no trigger, and whoever may write to the file may write anything.
    async fn check_writing(&self, _: &[Table]) -> Result<Vec<Finding>> {
        side::writing(self).await.map(Vec::from_iter)
    }

    async fn check_streaming(&self) -> Result<Vec<Finding>> {
        side::streaming(self).await
    }

    async fn drop_steps(&self, tables: &[TableName], views: &[TableName]) -> Result<Vec<Step>> {
        cleanup::drop_steps(self, tables.to_vec(), views.to_vec()).await
    }

    async fn retire_steps(&self, tables: &[TableName]) -> Result<Vec<Step>> {
        cleanup::retire_steps(self, tables.to_vec()).await
    }
}

fn rehearse(stand_in: &Connection, steps: &[Step]) -> Outcome<Rehearsal> {
    let mut rehearsal = Rehearsal::default();
    for (place, step) in steps.iter().enumerate() {
        let mut tried = stand_in.execute_batch(&step.sql);
        // SQLite looks into a view only when it is read.
        if let Some(view) =
            step.undo.as_ref().and_then(|it| it.strip_prefix("DROP VIEW IF EXISTS "))
        {
            tried =
                tried.and_then(|()| stand_in.prepare(&format!("SELECT * FROM {view}")).map(drop));
        }
        rehearsal.failures.extend(tried.err().map(|error| (place, Fault::from(error).to_string())));
    }
    Ok(Rehearsal {
        designs: read::design(stand_in, &Selection::default(), false)?.tables,
        ..rehearsal
    })
}
