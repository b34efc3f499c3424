use std::collections::BTreeMap;

use async_trait::async_trait;

use crate::design::{ColumnDesign, Design, ForeignKey, Guard, Select, Shortfall, TableDesign};
use crate::{Column, Database, Finding, Job, Result, Step, Table, TableName};

/// One side's part in planning a move to another engine, or to other definitions.
#[async_trait]
pub trait Designer: Database {
    fn habits(&self) -> Habits;

    /// Runs the checks that need no other side.
    async fn examine(&self, job: Job) -> Result<Examination>;

    /// Finds what keeps a usable server from listing its definitions, which a feed never asks for.
    async fn check_definitions(&self) -> Result<Option<Finding>> {
        Ok(None)
    }

    /// The selected definitions.
    async fn design(&self) -> Result<Design>;

    /// Describes the columns of `table` that expressions give.
    async fn design_computed(&self, table: &Table) -> Result<Vec<ColumnDesign>> {
        let computed = table.columns.iter().filter(|column| column.expression.is_some());
        let design = |Column { name, type_name, .. }: &Column| {
            ColumnDesign::new(name, Some(type_name.clone()), self.kind(table, name))
        };
        Ok(computed.map(design).collect())
    }

    /// The values of `key` in some row of `table` whose parent is missing or not exactly equal.
    async fn stray_row(&self, table: &TableName, key: &ForeignKey) -> Result<Option<String>>;

    /// Gives each column that has no type one, with its kind, and takes out what the engine cannot
    /// have. `referenced` are the columns that foreign keys lead to.
    async fn fit(&self, table: &mut TableDesign, referenced: &[String]) -> Result<Vec<Shortfall>>;

    /// The step that creates the table itself is labelled `TABLE`, and one that adds a foreign key
    /// `FOREIGN KEY`.
    fn table_steps(&self, table: &TableDesign) -> Vec<Step>;

    /// Those that create the `schemas` that the database lacks.
    async fn schema_steps(&self, _schemas: &[&str]) -> Result<Vec<Step>> {
        Ok(Vec::new())
    }

    /// For the user's own statement that defines `table`, or an index on it.
    fn given_step(&self, table: &TableName, sql: &str) -> Step;

    fn view_step(&self, name: &TableName, select: &Select) -> Step;

    fn guard_steps(&self, guard: &Guard) -> Vec<Step>;

    /// Statements that drop the guards that are still there.
    async fn unguard_steps(&self) -> Result<Vec<Step>>;

    /// Tries `steps` in their order, also if the database is missing, and leaves nothing behind.
    /// The inner error is why they cannot be tried.
    async fn rehearse(&self, steps: &[Step]) -> Result<Result<Rehearsal, Finding>>;

    /// Creates the database, for UTF-8, if it is missing.
    async fn create_database(&self) -> Result<()>;

    /// Drops the database if it is empty, and says whether it did.
    async fn drop_database_if_empty(&self) -> Result<bool>;

    /// Finds what keeps Segue from writing to `tables`, or would act on what it writes.
    async fn check_writing(&self, tables: &[Table]) -> Result<Vec<Finding>>;

    /// Finds what keeps this side from streaming its changes.
    async fn check_streaming(&self) -> Result<Vec<Finding>>;

    /// Finds who else depends on `tables` taking writes here.
    async fn check_leaving(&self, _tables: &[Table]) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    /// Statements, in order, that drop `tables` and those of `views` that exist. None cascades.
    async fn drop_steps(&self, tables: &[TableName], views: &[TableName]) -> Result<Vec<Step>>;

    /// Statements that rename `tables`, so that stale reads fail.
    async fn retire_steps(&self, tables: &[TableName]) -> Result<Vec<Step>>;
}

/// What an engine does with names and values, where engines differ.
#[derive(Debug, Clone, Copy)]
pub struct Habits {
    pub most_name_bytes: usize,
    pub names_ignore_case: bool,
    /// Whether a column holds only what its type says.
    pub enforces_types: bool,
    /// Whether a table that exists can be given one.
    pub adds_foreign_keys: bool,
    /// Whether it can guard [`Guard::unique`].
    pub guards_uniqueness: bool,
    /// Whether it computes with decimals as they are, and not as floats.
    pub has_decimals: bool,
}

#[derive(Debug, Default)]
pub struct Examination {
    pub findings: Vec<Finding>,
    /// If not, the findings say why nothing more can be learnt.
    pub usable: bool,
    pub exists: bool,
}

#[derive(Debug, Default)]
pub struct Rehearsal {
    /// The server's reason for each step that failed, by its place.
    pub failures: BTreeMap<usize, String>,
    /// The tables that the steps made, at least.
    pub designs: Vec<TableDesign>,
}
