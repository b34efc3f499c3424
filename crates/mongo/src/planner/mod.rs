//! The work that knows both databases: checks, and the target's collections, indexes and views.

pub mod cleanup;
pub mod side;
pub mod steps;

use async_trait::async_trait;
use bson::{Bson, doc};
use segue_core::findings::{blocker, of_way_back, warning};
use segue_core::{
    Accepted, Catalog, Direction, Epoch, Finding, Job, Plan, Planner, Result, Role, Snapshot, Step,
    Table, TableName,
};

use crate::Mongo;
use crate::catalog::{Collection, definitions};
use crate::error::Outcome;

pub struct MongoPlanner {
    source: Mongo,
    target: Mongo,
}

impl MongoPlanner {
    pub fn new(source: Mongo, target: Mongo) -> Self {
        Self { source, target }
    }

    async fn is_one_database(&self) -> Outcome<bool> {
        let process = async |side: &Mongo| -> Outcome<Option<Bson>> {
            let hello = side.run_admin(doc! { "hello": 1 }).await?;
            Ok(hello.get_document("topologyVersion")?.get("processId").cloned())
        };
        Ok(self.source.name() == self.target.name()
            && process(&self.source).await? == process(&self.target).await?)
    }

    /// Checks a collection or view that the target has already, and that keeps its definition.
    async fn check_supplied(&self, ours: &Collection, theirs: &Collection) -> Result<Vec<Finding>> {
        let name = ours.table_name();
        let drop = format!("on the target: db.getCollection({:?}).drop()", ours.name);
        let collation = |it: &Collection| it.options.get("collation").cloned();
        if ours.kind != theirs.kind
            || side::unfit(theirs).is_some()
            || (!ours.is_view() && collation(ours) != collation(theirs))
        {
            let message =
                format!("the target's {name} is of another kind, or has another collation");
            let remedy = format!("let Segue create it; {drop}");
            return Ok(vec![blocker(format!("supplied:{name}"), message, remedy)]);
        }
        let mut findings = Vec::new();
        if !ours.is_view() && self.target.has_documents(&theirs.name).await? {
            let message = format!("{name} already holds documents on the target");
            let remedy = format!("use another target, or if they may go, {drop}");
            findings.push(blocker(format!("rows:{name}"), message, remedy));
        }
        let [wanted, found] = [ours, theirs].map(|it| definitions(std::slice::from_ref(it)));
        for (label, _) in wanted.iter().filter(|(label, it)| found.get(*label) != Some(it)) {
            findings.push(warning(
                format!("supplied:{label}"),
                format!("the target keeps its own {name}, where {label} differs or is missing"),
                format!("to get the source's, {drop}"),
            ));
        }
        Ok(findings)
    }

    /// The selected collections, or views, that the target has too.
    async fn moved(&self, views: bool) -> Result<Vec<TableName>> {
        let (ours, theirs) = (self.source.selected().await?, self.target.relation_names().await?);
        let ours = ours.iter().filter(|it| it.is_view() == views).map(Collection::table_name);
        Ok(ours.filter(|name| theirs.contains(name)).collect())
    }
}

#[async_trait]
impl Planner for MongoPlanner {
    async fn plan(&self, job: Job, _: &Accepted) -> Result<Plan> {
        let Self { source, target } = self;
        let (from, to) = tokio::try_join!(side::examine(source, job), side::examine(target, job))?;
        let mut plan = Plan { creates_target: to.usable && !to.exists, ..Plan::default() };
        plan.findings = [from.findings, to.findings].concat();
        if from.usable && to.usable && self.is_one_database().await? {
            let message = "the source and the target are the same database";
            plan.findings = vec![blocker("same-database", message, "name another after --to")];
        } else if from.usable {
            let (tables, ours) = tokio::join!(source.tables(), source.selected());
            let ours = ours?;
            (plan.tables, plan.definitions) = (tables?, definitions(&ours));
            let theirs = if to.usable { target.selected().await? } else { Vec::new() };
            for collection in &ours {
                let name = collection.table_name();
                let Some(supplied) = theirs.iter().find(|it| it.name == collection.name) else {
                    plan.steps.extend(steps::of_collection(collection, &name));
                    continue;
                };
                plan.findings.extend(self.check_supplied(collection, supplied).await?);
                plan.supplied.extend((!collection.is_view()).then_some(name));
            }
        }
        plan.findings.sort_by_key(|finding| finding.severity);
        Ok(plan)
    }

    /// A database comes with its first collection.
    async fn create_target(&self) -> Result<()> {
        Ok(())
    }

    async fn drop_target_if_empty(&self) -> Result<bool> {
        cleanup::drop_if_empty(&self.target).await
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
        let (from, to) = match direction.from() {
            Role::Source => (&self.source, &self.target),
            Role::Target => (&self.target, &self.source),
        };
        let (streaming, writing) =
            tokio::try_join!(side::check_streaming(to), side::check_writing(from))?;
        Ok(streaming.into_iter().chain(writing).map(of_way_back).collect())
    }

    /// The server has no triggers.
    async fn check_receiving(&self, _: Direction) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    async fn carry_loose_data(
        &self,
        _: Direction,
        _: Epoch,
        _: Option<&dyn Snapshot>,
    ) -> Result<()> {
        Ok(())
    }

    async fn refresh_steps(&self, _: Direction) -> Result<Vec<Step>> {
        Ok(Vec::new())
    }

    async fn drop_source_steps(&self) -> Result<Vec<Step>> {
        let (tables, views) = tokio::try_join!(self.moved(false), self.moved(true))?;
        cleanup::drop_steps(&self.source, &tables, &views).await
    }

    /// A collection that is not there reads as empty, and a stale insert would make it anew. So the
    /// collections keep their names, and with them the fence.
    async fn retire_source_steps(&self) -> Result<Vec<Step>> {
        Ok(Vec::new())
    }
}
