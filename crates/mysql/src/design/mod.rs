//! MySQL's definitions, read into and written from the model that engines share.

mod guards;
mod limits;
mod read;
mod spelling;
mod types;
mod write;

use async_trait::async_trait;
use segue_core::design::{Design, ForeignKey, Guard, Select, Shortfall, Spelling, TableDesign};
use segue_core::{
    Catalog, Designer, Examination, Finding, Habits, Job, Phase, Rehearsal, Result, Severity, Step,
    Table, TableName,
};

use self::spelling::Sql;
use crate::MySql;
use crate::planner::rehearsal::borrow;
use crate::planner::side::{self, Scratch};
use crate::sql::join;

impl MySql {
    async fn is_mariadb(&self) -> Result<bool> {
        Ok(self.server_session().await?.is_mariadb())
    }

    async fn rehearse_in(
        &self,
        scratch: &Scratch,
        steps: &[Step],
        exists: bool,
    ) -> Result<Rehearsal> {
        if exists {
            borrow(scratch, self).await?;
        }
        let mut rehearsal = Rehearsal::default();
        // An event would run.
        for (place, step) in steps.iter().enumerate().filter(|it| !it.1.label.starts_with("EVENT "))
        {
            let refusal = scratch.attempt(&step.sql).await?;
            rehearsal.failures.extend(refusal.map(|error| (place, error.to_string())));
        }
        Ok(Rehearsal { designs: read::design(&scratch.db).await?.tables, ..rehearsal })
    }
}

#[async_trait]
impl Designer for MySql {
    fn habits(&self) -> Habits {
        Habits {
            most_name_bytes: 64,
            names_ignore_case: true,
            enforces_types: true,
            adds_foreign_keys: true,
            guards_uniqueness: false,
            has_decimals: true,
        }
    }

    async fn examine(&self, job: Job) -> Result<Examination> {
        side::examine(self, job).await
    }

    async fn design(&self) -> Result<Design> {
        read::design(self).await
    }

    async fn stray_row(&self, table: &TableName, key: &ForeignKey) -> Result<Option<String>> {
        let same = |parent: &str, child: &str| {
            format!("{parent} = {child} AND CAST({parent} AS BINARY) = CAST({child} AS BINARY)")
        };
        let rows = self.session().await?.rows(Sql.stray_row(table, key, &same)).await?;
        Ok(rows.first().map(|row| join((0..key.columns.len()).map(|at| row.text(at)), ", ")))
    }

    async fn fit(&self, table: &mut TableDesign, referenced: &[String]) -> Result<Vec<Shortfall>> {
        let mut session = self.server_session().await?;
        if !table.options.is_empty() {
            types::port_collations(table, &side::collations(&mut session).await?);
        }
        Ok(types::fit(table, referenced, session.is_mariadb()))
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
        guards::removal(self).await
    }

    async fn rehearse(&self, steps: &[Step]) -> Result<Result<Rehearsal, Finding>> {
        let (collation, exists) =
            (types::exact_collation(self.is_mariadb().await?), self.exists().await?);
        let scratch = match Scratch::create(self, collation).await? {
            Ok(scratch) => scratch,
            Err(why) if exists => {
                let message = format!("the definitions were not tried: {}", why.message);
                return Ok(Err(Finding { severity: Severity::Warning, message, ..why }));
            }
            Err(why) => return Ok(Err(why)),
        };
        let rehearsal = self.rehearse_in(&scratch, steps, exists).await;
        scratch.remove().await?;
        rehearsal.map(Ok)
    }

    async fn create_database(&self) -> Result<()> {
        side::create_database(self, types::exact_collation(self.is_mariadb().await?)).await
    }

    async fn drop_database_if_empty(&self) -> Result<bool> {
        side::drop_database_if_empty(self).await
    }

    async fn check_writing(&self, tables: &[Table]) -> Result<Vec<Finding>> {
        let findings = side::check_writing(self, tables).await?;
        if findings.is_empty() { side::check_guarding(self).await } else { Ok(findings) }
    }

    async fn check_streaming(&self) -> Result<Vec<Finding>> {
        side::check_streaming(self).await
    }

    async fn drop_steps(&self, tables: &[TableName], views: &[TableName]) -> Result<Vec<Step>> {
        let step = |view: &TableName| {
            Step::new(
                Phase::Tables,
                format!("VIEW {view}"),
                format!("DROP VIEW IF EXISTS {}", Sql.table(view)),
            )
        };
        Ok(views.iter().map(step).chain(side::drop_steps(self, tables).await?).collect())
    }

    async fn retire_steps(&self, tables: &[TableName]) -> Result<Vec<Step>> {
        side::retire_steps(self, tables).await
    }
}
