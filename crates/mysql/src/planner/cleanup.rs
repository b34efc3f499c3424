//! What becomes of the source's tables once they have moved.

use segue_core::{Result, Step, TableName};

use super::program::{Program, in_order};
use super::scope::Scope;
use super::side;
use crate::MySql;
use crate::sql::table_name;

pub async fn drop_steps(source: &MySql, target: &MySql) -> Result<Vec<Step>> {
    // What the target lacks has not moved, and stays.
    let (tables, there) =
        tokio::try_join!(moved_tables(source, target), side::object_labels(target))?;
    let programs = in_order(Program::all(&source.whole().objects().await?, source.name(), None));
    let names = tables.iter().map(|table| table.name.as_str()).collect();
    let scope = Scope { db: source, programs: &programs, tables: names };
    let goes = |program: &&Program| {
        there.contains(&program.label())
            && match program.kind.as_str() {
                "VIEW" => !scope.tables_of(program).is_empty(),
                // Without its guard, it would run on both sides.
                "EVENT" => source.selects_loose_objects(),
                _ => false,
            }
    };
    let step = |program: &Program| side::cleanup_step(program.label(), program.drop(), None);
    let mut steps: Vec<_> = programs.iter().rev().filter(goes).map(step).collect();
    steps.extend(side::drop_steps(source, &tables).await?);
    Ok(steps)
}

pub async fn retire_steps(source: &MySql, target: &MySql) -> Result<Vec<Step>> {
    side::retire_steps(source, &moved_tables(source, target).await?).await
}

/// Those behind this workflow's fence that the target has too.
async fn moved_tables(source: &MySql, target: &MySql) -> Result<Vec<TableName>> {
    let (fenced, there) =
        tokio::try_join!(side::fenced_tables(source), side::object_labels(target))?;
    let ours = fenced.into_iter().filter(|(_, workflow)| *workflow == source.helpers.identifier);
    let tables = ours.map(|(table, _)| table_name(table));
    Ok(tables.filter(|table| there.contains(&format!("TABLE {table}"))).collect())
}
