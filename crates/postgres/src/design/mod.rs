//! PostgreSQL's definitions, read into and written from the model that engines share.

mod guards;
mod others;
mod read;
mod rehearsal;
mod spelling;
mod types;
mod write;

use async_trait::async_trait;
use segue_core::design::{Design, ForeignKey, Guard, Select, Shortfall, Spelling, TableDesign};
use segue_core::{
    Designer, Examination, Finding, Habits, Job, Phase, Rehearsal, Result, Step, Table, TableName,
};

use self::spelling::Sql;
use crate::Postgres;
use crate::planner::{database, one_side, source_cleanup};
use crate::sql::join;

const MOST_NAME_BYTES: usize = 63;

#[async_trait]
impl Designer for Postgres {
    fn habits(&self) -> Habits {
        Habits {
            most_name_bytes: MOST_NAME_BYTES,
            names_ignore_case: false,
            enforces_types: true,
            adds_foreign_keys: true,
            guards_uniqueness: true,
            has_decimals: true,
        }
    }

    async fn examine(&self, job: Job) -> Result<Examination> {
        one_side::examine(self, job).await
    }

    async fn check_definitions(&self) -> Result<Option<Finding>> {
        one_side::dumping(self).await
    }

    async fn design(&self) -> Result<Design> {
        let mut design = read::tables(self, &mut self.session().await?).await?;
        others::add(self, &mut design).await?;
        Ok(design)
    }

    async fn stray_row(&self, table: &TableName, key: &ForeignKey) -> Result<Option<String>> {
        let same = |parent: &str, child: &str| {
            format!("{parent} = {child} AND {parent}::text = {child}::text COLLATE \"C\"")
        };
        let rows = self.session().await?.rows(&Sql.stray_row(table, key, &same), &[]).await?;
        Ok(rows.first().map(|row| join((0..key.columns.len()).map(|at| row.text(at)), ", ")))
    }

    async fn fit(&self, table: &mut TableDesign, _: &[String]) -> Result<Vec<Shortfall>> {
        types::choose(table);
        Ok(Vec::new())
    }

    fn table_steps(&self, table: &TableDesign) -> Vec<Step> {
        write::steps(table)
    }

    async fn schema_steps(&self, schemas: &[&str]) -> Result<Vec<Step>> {
        write::schema_steps(self, schemas).await
    }

    fn given_step(&self, table: &TableName, sql: &str) -> Step {
        write::creation(table, sql)
    }

    fn view_step(&self, name: &TableName, select: &Select) -> Step {
        Sql.view_step(name, select)
    }

    fn guard_steps(&self, guard: &Guard) -> Vec<Step> {
        guards::steps(&self.helpers, guard)
    }

    async fn unguard_steps(&self) -> Result<Vec<Step>> {
        guards::removal(self).await
    }

    async fn rehearse(&self, steps: &[Step]) -> Result<Result<Rehearsal, Finding>> {
        rehearsal::run(self, steps).await
    }

    async fn create_database(&self) -> Result<()> {
        database::create_for_unicode(self).await
    }

    async fn drop_database_if_empty(&self) -> Result<bool> {
        database::drop_if_empty(self).await
    }

    async fn check_writing(&self, tables: &[Table]) -> Result<Vec<Finding>> {
        one_side::writing(self, tables).await
    }

    async fn check_streaming(&self) -> Result<Vec<Finding>> {
        one_side::streaming(self).await
    }

    async fn check_leaving(&self, tables: &[Table]) -> Result<Vec<Finding>> {
        one_side::leaving(self, tables).await
    }

    async fn drop_steps(&self, tables: &[TableName], views: &[TableName]) -> Result<Vec<Step>> {
        let step = |kind: &str, names: &[TableName]| {
            let label = format!("{kind} {}", join(names.iter().map(ToString::to_string), ", "));
            let listed = join(names.iter().map(|name| Sql.table(name)), ", ");
            let sql = format!("DROP {kind} IF EXISTS {listed}");
            (!names.is_empty()).then(|| Step::new(Phase::Tables, label, sql))
        };
        // Dropped together, they may refer to each other.
        Ok([step("VIEW", views), step("TABLE", tables)].into_iter().flatten().collect())
    }

    async fn retire_steps(&self, tables: &[TableName]) -> Result<Vec<Step>> {
        source_cleanup::rename_steps(self, tables.iter().collect()).await
    }
}
