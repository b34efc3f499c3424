//! MongoDB's part in planning a move to another engine.

use async_trait::async_trait;
use segue_core::design::{Design, ForeignKey, Guard, Select, Shortfall, TableDesign};
use segue_core::{
    Designer, Error, Examination, Finding, Habits, Job, Phase, Rehearsal, Result, Step, Table,
    TableName,
};

use crate::Mongo;
use crate::planner::{cleanup, side};

#[async_trait]
impl Designer for Mongo {
    fn habits(&self) -> Habits {
        Habits {
            most_name_bytes: 190,
            names_ignore_case: false,
            enforces_types: false,
            adds_foreign_keys: false,
            guards_uniqueness: false,
            has_decimals: true,
        }
    }

    async fn examine(&self, job: Job) -> Result<Examination> {
        side::examine(self, job).await
    }

    async fn design(&self) -> Result<Design> {
        Err(Error::failed("MongoDB moves only to MongoDB"))
    }

    async fn stray_row(&self, _: &TableName, _: &ForeignKey) -> Result<Option<String>> {
        Ok(None)
    }

    async fn fit(&self, _: &mut TableDesign, _: &[String]) -> Result<Vec<Shortfall>> {
        Ok(Vec::new())
    }

    fn table_steps(&self, _: &TableDesign) -> Vec<Step> {
        Vec::new()
    }

    fn given_step(&self, table: &TableName, sql: &str) -> Step {
        Step::new(Phase::Tables, format!("COLLECTION {table}"), sql)
    }

    fn view_step(&self, name: &TableName, _: &Select) -> Step {
        Step::new(Phase::Constraints, format!("VIEW {name}"), "")
    }

    fn guard_steps(&self, _: &Guard) -> Vec<Step> {
        Vec::new()
    }

    async fn unguard_steps(&self) -> Result<Vec<Step>> {
        Ok(Vec::new())
    }

    async fn rehearse(&self, _: &[Step]) -> Result<Result<Rehearsal, Finding>> {
        Ok(Ok(Rehearsal::default()))
    }

    async fn create_database(&self) -> Result<()> {
        Ok(())
    }

    async fn drop_database_if_empty(&self) -> Result<bool> {
        cleanup::drop_if_empty(self).await
    }

    async fn check_writing(&self, _: &[Table]) -> Result<Vec<Finding>> {
        side::check_writing(self).await
    }

    async fn check_streaming(&self) -> Result<Vec<Finding>> {
        side::check_streaming(self).await
    }

    async fn drop_steps(&self, tables: &[TableName], views: &[TableName]) -> Result<Vec<Step>> {
        cleanup::drop_steps(self, tables, views).await
    }

    async fn retire_steps(&self, _: &[TableName]) -> Result<Vec<Step>> {
        Ok(Vec::new())
    }
}
