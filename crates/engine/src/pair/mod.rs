//! One table on both sides.

mod carry;

use std::collections::HashMap;
use std::sync::Arc;

use segue_core::{
    Cell, Codec, Counter, Direction, Error, Result, Role, Row, Table, TableId, TableName,
};
use segue_mapping::{End, Translation};

pub use self::carry::CarriedChanges;
use crate::Workflow;
use crate::side::Side;
use crate::state::TableRecord;

/// `from` is read and `to` is written, column for column.
#[derive(Clone)]
pub struct Pair {
    pub record: TableRecord,
    pub direction: Direction,
    /// As the writable side lists it.
    pub listed: Table,
    pub from: Table,
    pub to: Table,
    /// `None` if rows pass as they are.
    pub translation: Option<Arc<Translation>>,
    becomes_documents: bool,
    key_codec: Option<Arc<dyn Codec>>,
}

pub type Tables = HashMap<TableName, Table>;

pub async fn list_tables(side: &Side) -> Result<Tables> {
    let tables = side.database.tables().await?;
    Ok(tables.into_iter().map(|table| (table.name.clone(), table)).collect())
}

impl Workflow {
    /// The receiving side's table for one of the writable side's.
    pub(crate) fn counterpart<'a>(
        &self,
        direction: Direction,
        name: &TableName,
        receiving: &'a Tables,
    ) -> Option<&'a Table> {
        match direction {
            Direction::Forward => receiving.get(&self.mapping.target_name(name)),
            Direction::Reverse if !self.mapping.renames_tables() => receiving.get(name),
            Direction::Reverse => {
                receiving.values().find(|table| self.mapping.target_name(&table.name) == *name)
            }
        }
    }
}

impl Pair {
    pub async fn new(
        workflow: &Workflow,
        direction: Direction,
        record: TableRecord,
        listed: &Table,
        receiving: &Tables,
    ) -> Result<Self> {
        let there = |error: Error| error.context(format!("on the {}", direction.to()));
        let theirs = workflow.counterpart(direction, &listed.name, receiving).ok_or_else(|| {
            there(Error::failed(format!(
                "{} does not exist",
                match direction {
                    Direction::Forward => workflow.mapping.target_name(&listed.name),
                    Direction::Reverse => listed.name.clone(),
                }
            )))
        })?;
        let end = |role: Role| End {
            database: &**workflow.database(role),
            table: if role == direction.from() { listed } else { theirs },
        };
        let (source, target) = (end(Role::Source), end(Role::Target));
        let (from, to, translation) = if workflow.mapping.leaves_alone(&source.table.name) {
            (listed.clone(), theirs.ordered_like(listed).map_err(there)?, None)
        } else {
            let translation =
                Translation::new(&workflow.mapping, direction, source, target).await?;
            let [from, to] =
                [direction.from(), direction.to()].map(|it| translation.table(it).clone());
            (from, to, Some(Arc::new(translation)))
        };
        let becomes_documents = becomes_documents(workflow, direction.from());
        let key_codec = workflow.mapping.key_codec(source.database, source.table).map(Arc::from);
        let listed = listed.clone();
        Ok(Self { record, direction, listed, from, to, translation, becomes_documents, key_codec })
    }

    pub fn id(&self) -> TableId {
        self.record.id
    }

    pub fn table(&self, role: Role) -> &Table {
        if role == self.direction.from() { &self.from } else { &self.to }
    }

    /// The name by which users and verifications know it, whichever way changes flow.
    pub fn name(&self) -> &TableName {
        &self.table(Role::Source).name
    }

    pub fn is_computed(&self) -> bool {
        self.translation.as_ref().is_some_and(|translation| translation.is_computed())
    }

    /// Whether the log has its changes as whole rows that go and come.
    pub fn is_logged_whole(&self) -> bool {
        self.is_computed() || self.becomes_documents
    }

    /// For a key in the form in which the sides are compared.
    pub fn describe_key(&self, key: Row<'_>) -> String {
        let mut text = Vec::new();
        match (&self.key_codec, key.cells().next(), &self.translation) {
            (Some(codec), Some(Cell::Value(cell)), _) if codec.decode(cell, &mut text).is_ok() => {
                self.from.describe_key(Row(&Row::pack([Cell::Value(&text)])))
            }
            (.., Some(translation)) => translation.describe_key(key),
            _ => self.from.describe_key(key),
        }
    }

    /// The table as the log is to carry it. Working out a row takes all of it, before and after
    /// each change, and that is what the log has for a table without a key.
    pub fn logged(&self) -> Table {
        match self.is_computed() {
            true => Table { key: Vec::new(), ..self.listed.clone() },
            false if self.becomes_documents => Table { key: Vec::new(), ..self.from.clone() },
            false => self.from.clone(),
        }
    }
}

/// Whether the rows of this side become documents. Those are written whole, so its log may not
/// leave out what did not change.
pub fn becomes_documents(workflow: &Workflow, from: Role) -> bool {
    from == Role::Target && workflow.mapping.flattens_documents()
}

/// Reads the receiving side's tables again, after their indexes or constraints have changed.
pub async fn refresh_receiving(workflow: &Workflow, to: &Side, pairs: &mut [Pair]) -> Result<()> {
    let receiving = list_tables(to).await?;
    for pair in pairs {
        let (record, listed) = (pair.record.clone(), &pair.listed);
        *pair = Pair::new(workflow, pair.direction, record, listed, &receiving).await?;
    }
    Ok(())
}

pub fn writable_tables(pairs: &[Pair]) -> Vec<Table> {
    pairs.iter().map(Pair::logged).collect()
}

pub fn receiving_tables(pairs: &[Pair]) -> Vec<Table> {
    pairs.iter().map(|pair| pair.to.clone()).collect()
}

/// Reads the writable side's counters under the names that the receiving side has for them.
pub struct Counters {
    tables: Vec<Table>,
    names: HashMap<TableName, TableName>,
}

impl Counters {
    pub fn new(workflow: &Workflow, pairs: &[Pair]) -> Self {
        let names = |pair: &Pair| {
            let name = |role| workflow.database(role).counter_name(pair.table(role));
            name(pair.direction.from()).zip(name(pair.direction.to()))
        };
        let translated = pairs.iter().filter(|pair| pair.translation.is_some());
        Self { tables: writable_tables(pairs), names: translated.filter_map(names).collect() }
    }

    pub async fn read(&self, workflow: &Workflow, from: Role) -> Result<Vec<Counter>> {
        let mut counters = workflow.database(from).counters(&self.tables).await?;
        if workflow.mapping.changes_engine() {
            counters.retain(|counter| self.names.contains_key(&counter.name));
        }
        for counter in &mut counters {
            if let Some(name) = self.names.get(&counter.name) {
                counter.name = name.clone();
            }
        }
        Ok(counters)
    }
}
