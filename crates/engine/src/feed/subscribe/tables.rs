//! Finds the table for a topic, or creates it from a message's schema.

use segue_core::design::{ColumnDesign, Index, IndexPart, TableDesign, shortened};
use segue_core::{Engine, Error, Finding, Job, Kind, Phase, Result, Step, Table, TableName};
use segue_envelope::read::{Change, Form, Format, Operation, Record};
use segue_mapping::{Mapping, SpecFile};

use super::Subscribe;
use super::layout::{Layout, row_of};
use super::records::{Created, Followed};
use crate::load::steps::execute;
use crate::side::Side;
use crate::state::Record as _;
use crate::{failpoint, setup};

impl Subscribe {
    /// The name of the table that `topic` fills. Without a row to tell, only one that exists.
    pub(super) async fn table_name(
        &self,
        topic: &Followed,
        change: &Change<'_>,
    ) -> Result<Option<TableName>> {
        let engine = self.target.engine();
        let mapping = Mapping::new(&SpecFile::default(), engine, engine)?;
        let given = self.broker.option("table").map(str::parse::<TableName>).transpose()?;
        if let Some(name) = topic.table.clone().or(given).or_else(|| change.origin.table()) {
            return Ok(Some(mapping.target_name(&name)));
        }
        let named = |schema: &str, name: &str| mapping.target_name(&TableName::new(schema, name));
        let whole = named("", &topic.topic.replace(['.', '-'], "_"));
        if topic.format == Some(Format::Plain) {
            return Ok(Some(whole));
        }
        let mut parts = topic.topic.rsplit('.');
        let (last, schema) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let (names, tables) =
            ([named(schema, last), whole, named("", last)], self.target.tables().await?);
        let present = names.iter().find(|name| tables.iter().any(|table| table.name == **name));
        Ok(present.or(names.last().filter(|_| row_of(change).is_some())).cloned())
    }

    /// `None` if there is no such table, and `change` has no row to put in it.
    pub(super) async fn layout(
        &self,
        side: &Side,
        topic: &Followed,
        name: &TableName,
        change: &Change<'_>,
    ) -> Result<Option<Layout>> {
        let listed = match (self.listed(name).await?, row_of(change)) {
            (Some(listed), _) => listed,
            (None, None) => return Ok(None),
            (None, Some(row)) => {
                self.create(side, self.design(name, row, change).await?).await?;
                let unlisted = || Error::failed(format!("the target gave {name} another name"));
                self.listed(name).await?.ok_or_else(unlisted)?
            }
        };
        let mut findings = self.target.check_writing(std::slice::from_ref(&listed)).await?;
        findings.extend(self.doubling(topic, &listed, change).await?);
        setup::refusal(&findings, &self.accepted).map_or(Ok(()), Err)?;
        if let Some(row) = row_of(change) {
            self.require_columns(&listed, row, change).await?;
        }
        let is_untyped = change.key.iter().chain(row_of(change)).any(|it| it.fields.is_none());
        let design = match is_untyped && !self.target.habits().enforces_types {
            true => self.target.design().await?,
            false => Default::default(),
        };
        Layout::new(&*self.target, &listed, design.table(name), change).map(Some)
    }

    /// Without a key, nothing tells the rows that an earlier workflow has applied. Only a stream
    /// that starts with no snapshot is meant to find rows there.
    async fn doubling(
        &self,
        topic: &Followed,
        table: &Table,
        change: &Change<'_>,
    ) -> Result<Option<Finding>> {
        let is_first = topic.keyless_partition.is_none() && row_of(change).is_some();
        let fills_table = self.job == Job::Copy || change.operation == Operation::Read;
        if !(is_first && fills_table && !table.is_keyed() && self.target.has_rows(table).await?) {
            return Ok(None);
        }
        let name = &table.name;
        Ok(Some(Finding::choice(
            format!("rows:{name}"),
            format!("{name} has rows and no key, so the messages may double them"),
            format!("empty {name}"),
            "apply the messages to those rows, which a snapshot of Debezium's replaces",
        )))
    }

    async fn listed(&self, name: &TableName) -> Result<Option<Table>> {
        let tables = self.target.tables().await?;
        if let Some(table) = tables.iter().find(|table| table.name == *name) {
            return Ok(Some(table.clone()));
        }
        let ignores_case = self.target.habits().names_ignore_case;
        match tables.iter().find(|it| ignores_case && it.name.name.eq_ignore_ascii_case(&name.name))
        {
            None => Ok(None),
            Some(Table { name: alike, .. }) => {
                Err(Error::failed(format!("the target may take {name} for its table {alike}"))
                    .hint("give the topic a workflow with ?table=NAME in the source's URL"))
            }
        }
    }

    /// A new column is the user's to add, since no message tells what the earlier rows have in it.
    async fn require_columns(
        &self,
        table: &Table,
        row: &Record<'_>,
        change: &Change<'_>,
    ) -> Result<()> {
        let is_missing = |name: &&str| table.columns.iter().all(|column| column.name != *name);
        let Some(missing) = row.names().find(is_missing) else { return Ok(()) };
        let design = self.design(&table.name, row, change).await.ok();
        let column = design.as_ref().and_then(|design| design.column(missing));
        let typed = column.map(|column| format!(" as {}", column.declared())).unwrap_or_default();
        Err(Error::failed(format!("{} has no column {missing}", table.name))
            .hint(format!("add it{typed}, with the default that it has on the source")))
    }

    /// Only the key is required, so that the source may drop a column or let it be NULL.
    async fn design(
        &self,
        name: &TableName,
        row: &Record<'_>,
        change: &Change<'_>,
    ) -> Result<TableDesign> {
        let most = self.target.habits().most_name_bytes;
        let create_it =
            |cause: String| Error::failed(cause).hint(format!("create {name} yourself"));
        if let Some(long) = row.names().chain([&*name.name]).find(|name| name.len() > most) {
            return Err(Error::failed(format!(
                "the name {long} is longer than the target's {most} bytes"
            )));
        }
        let key: Vec<_> = change.key.iter().flat_map(Record::names).collect();
        let (mut table, is_mysql) = (TableDesign::new(name.clone()), change.origin.is_mysql());
        let mut arrays = Vec::new();
        for column in row.names() {
            let untyped =
                || create_it(format!("there is no table {name}, and no schema to make it from"));
            let mut form = row.form(column).ok_or_else(untyped)?;
            let is_postgres = self.target.engine() == Engine::Postgres;
            if is_postgres && let Form::Array(items) = form {
                arrays.push(table.columns.len());
                form = items;
            }
            let kind = form.kind(is_mysql);
            let own = form.postgres_type().filter(|_| is_postgres && kind == Kind::Other);
            let design = ColumnDesign::new(column, own.map(str::to_owned), kind);
            table.columns.push(ColumnDesign { nullable: !key.contains(&column), ..design });
        }
        if !key.is_empty() {
            let part = |column: &&str| IndexPart {
                column: (*column).to_owned(),
                descending: false,
                prefix: None,
            };
            let name = shortened(&format!("{}_pkey", name.name), most);
            table.indexes.push(Index {
                name,
                primary: true,
                unique: true,
                parts: key.iter().map(part).collect(),
            });
        }
        // What it narrows, each value is checked against.
        self.target.fit(&mut table, &[]).await?;
        for place in arrays {
            table.columns[place].type_name.iter_mut().for_each(|name| name.push_str("[]"));
        }
        Ok(table)
    }

    async fn create(&self, side: &Side, design: TableDesign) -> Result<()> {
        let mut steps = self.target.schema_steps(&[&design.name.schema]).await?;
        steps.extend(self.target.table_steps(&design));
        steps.sort_by_key(|step| step.phase != Phase::Tables);
        let undo =
            steps.iter().rev().filter_map(|it| Some(Step { sql: it.undo.clone()?, ..it.clone() }));
        let earlier = self.stored::<Created>().await?;
        let number =
            earlier.iter().find(|it| it.table == design.name).map_or(earlier.len(), |it| it.number);
        let mut writer = side.writer().await?;
        let created = Created { number, table: design.name.clone(), undo: undo.collect() };
        created.put(&mut *writer);
        for step in &steps {
            if let Err(error) = execute(&mut *writer, step).await {
                drop(writer);
                // The user may now create it, and `abort` must not take that one for ours.
                if !error.is_transient() {
                    let mut writer = side.writer().await?;
                    writer.remove(&format!("{}{}", Created::KIND, created.id()));
                    writer.commit().await?;
                }
                return Err(error.or_hint(format!("create {} yourself", design.name)));
            }
        }
        tracing::info!("created {}", design.name);
        failpoint::commit(&mut *writer, "subscribe.table").await
    }
}
