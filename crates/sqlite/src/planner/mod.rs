//! The work that knows both files: checks, the target's schema, and the numbers in the header.

pub mod cleanup;
mod crossing;
pub mod file;
mod plan;
pub mod side;

use async_trait::async_trait;
use segue_core::findings::of_way_back;
use segue_core::{
    Accepted, Direction, Epoch, Finding, Job, Plan, Planner, Result, Role, Snapshot, Step, Table,
    TableName,
};

use self::file::Settings;
use crate::Sqlite;
use crate::catalog::Schema;
use crate::sql::value;

/// What applications keep in a file's header, where no trigger sees it.
const HEADER_PRAGMAS: [&str; 2] = ["user_version", "application_id"];

pub struct SqlitePlanner {
    source: Sqlite,
    target: Sqlite,
}

impl SqlitePlanner {
    pub fn new(source: Sqlite, target: Sqlite) -> Self {
        Self { source, target }
    }

    /// The side that changes leave, and the side that they reach.
    fn sides(&self, direction: Direction) -> (&Sqlite, &Sqlite) {
        match direction.from() {
            Role::Source => (&self.source, &self.target),
            Role::Target => (&self.target, &self.source),
        }
    }

    /// The selected objects of a `kind` that the target has too.
    async fn moved(&self, kind: &'static str) -> Result<Vec<TableName>> {
        let names = move |connection: &rusqlite::Connection, database: &Sqlite| {
            let schema = Schema::read(connection)?;
            let selected = schema.selected(connection, &database.selection).into_iter();
            Ok(selected.filter(|it| it.kind == kind).map(|it| it.host_name()).collect::<Vec<_>>())
        };
        let (mut here, there) =
            tokio::try_join!(self.source.query(names), self.target.query(names))?;
        here.retain(|name| there.contains(name));
        Ok(here)
    }
}

async fn header(database: &Sqlite) -> Result<Vec<i32>> {
    let read = |connection: &rusqlite::Connection, _: &Sqlite| {
        HEADER_PRAGMAS.iter().map(|name| value(connection, &format!("PRAGMA {name}"))).collect()
    };
    database.query(read).await
}

#[async_trait]
impl Planner for SqlitePlanner {
    async fn plan(&self, job: Job, accepted: &Accepted) -> Result<Plan> {
        plan::make(&self.source, &self.target, job, accepted).await
    }

    async fn create_target(&self) -> Result<()> {
        let settings = self.source.query(|connection, _| Settings::read(connection)).await?;
        file::create_if_missing(&self.target, settings).await
    }

    async fn drop_target_if_empty(&self) -> Result<bool> {
        file::drop_if_empty(&self.target).await
    }

    async fn check_switch(
        &self,
        direction: Direction,
        _tables: &[Table],
        way_back: bool,
    ) -> Result<Vec<Finding>> {
        if !way_back {
            return Ok(Vec::new());
        }
        let findings = side::streaming(self.sides(direction).1).await?;
        Ok(findings.into_iter().map(of_way_back).collect())
    }

    /// Segue's connections fire no trigger.
    async fn check_receiving(&self, _: Direction) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    async fn carry_loose_data(
        &self,
        direction: Direction,
        epoch: Epoch,
        _instant: Option<&dyn Snapshot>,
    ) -> Result<()> {
        let (from, to) = self.sides(direction);
        // The numbers describe a whole file.
        if !from.selection.is_everything() {
            return Ok(());
        }
        let (wanted, found) = tokio::try_join!(header(from), header(to))?;
        if wanted == found {
            return Ok(());
        }
        to.write(Some(epoch), move |connection, _| {
            let set = |(name, number)| connection.pragma_update(None, name, number);
            Ok(HEADER_PRAGMAS.into_iter().zip(wanted).try_for_each(set)?)
        })
        .await
    }

    async fn refresh_steps(&self, _: Direction) -> Result<Vec<Step>> {
        Ok(Vec::new())
    }

    async fn drop_source_steps(&self) -> Result<Vec<Step>> {
        let (tables, views) = (self.moved("table").await?, self.moved("view").await?);
        cleanup::drop_steps(&self.source, tables, views).await
    }

    async fn retire_source_steps(&self) -> Result<Vec<Step>> {
        cleanup::retire_steps(&self.source, self.moved("table").await?).await
    }
}
