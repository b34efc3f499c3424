//! Collections in the model of definitions that engines share: a key and a document.

use async_trait::async_trait;
use bson::{Bson, doc};
use segue_core::design::{
    ColumnDesign, Design, ForeignKey, Guard, Index, IndexPart, Other, Select, Shortfall,
    TableDesign,
};
use segue_core::{
    Column, Designer, Examination, Finding, Habits, Job, Phase, Rehearsal, Result, Step, Table,
    TableName,
};

use crate::catalog::Collection;
use crate::dialect::own_kind;
use crate::planner::steps::{self, parse_command, spell_command};
use crate::planner::{cleanup, side};
use crate::{Mongo, row};

/// The options that decide which documents a collection takes or keeps, with their labels.
const MEANINGFUL_OPTIONS: [(&str, &str); 3] = [
    ("validator", "VALIDATOR OF"),
    ("collation", "COLLATION OF"),
    ("expireAfterSeconds", "EXPIRY OF"),
];

/// Its `options` hold its whole definition, for a target that is MongoDB too.
fn table_design(collection: &Collection) -> TableDesign {
    let column = |Column { name, type_name, .. }| ColumnDesign {
        nullable: false,
        ..ColumnDesign::new(&name, Some(type_name), own_kind(&name))
    };
    let parts = vec![IndexPart { column: row::ID.to_owned(), descending: false, prefix: None }];
    let definition = doc! { "options": &collection.options, "indexes": &collection.indexes };
    TableDesign {
        columns: row::columns().into_iter().map(column).collect(),
        indexes: vec![Index { name: "_id_".to_owned(), primary: true, unique: true, parts }],
        options: spell_command(definition),
        ..TableDesign::new(collection.table_name())
    }
}

fn collection(table: &TableDesign) -> Option<Collection> {
    let definition = parse_command(&table.options).ok()?;
    let indexes = definition.get_array("indexes").ok()?.iter().filter_map(Bson::as_document);
    Some(Collection {
        name: table.name.name.clone(),
        kind: "collection".to_owned(),
        uuid: String::new(),
        options: definition.get_document("options").ok()?.clone(),
        indexes: indexes.cloned().collect(),
    })
}

/// What SQL has no form for.
fn others(collection: &Collection) -> impl Iterator<Item = Other> {
    let name = collection.table_name();
    let mut labels = Vec::from_iter(collection.is_view().then(|| format!("VIEW {name}")));
    for (option, label) in MEANINGFUL_OPTIONS.iter().filter(|_| !collection.is_view()) {
        labels.extend(collection.options.contains_key(option).then(|| format!("{label} {name}")));
    }
    let indexes = collection.indexes.iter().filter_map(|index| index.get_str("name").ok());
    labels.extend(indexes.map(|index| format!("INDEX {name}.{index}")));
    labels.into_iter().map(move |label| Other { label, table: Some(name.clone()), sql: None })
}

/// As a target it only ever takes MongoDB's own collections, so it is never given SQL.
#[async_trait]
impl Designer for Mongo {
    fn habits(&self) -> Habits {
        Habits {
            // A namespace is the database, a dot and the collection.
            most_name_bytes: 255 - self.name().len() - 1,
            names_ignore_case: false,
            enforces_types: true,
            adds_foreign_keys: false,
            guards_uniqueness: false,
            has_decimals: true,
        }
    }

    async fn examine(&self, job: Job) -> Result<Examination> {
        side::examine(self, job).await
    }

    async fn design(&self) -> Result<Design> {
        let all = self.selected().await?;
        Ok(Design {
            tables: all.iter().filter(|it| !it.is_view()).map(table_design).collect(),
            views: Vec::new(),
            others: all.iter().flat_map(others).collect(),
        })
    }

    async fn stray_row(&self, _: &TableName, _: &ForeignKey) -> Result<Option<String>> {
        Ok(None)
    }

    async fn fit(&self, _: &mut TableDesign, _: &[String]) -> Result<Vec<Shortfall>> {
        Ok(Vec::new())
    }

    fn table_steps(&self, table: &TableDesign) -> Vec<Step> {
        let collection = collection(table).expect("the design is of a collection");
        steps::of_collection(&collection, &table.name)
    }

    fn given_step(&self, table: &TableName, command: &str) -> Step {
        Step::new(Phase::Tables, format!("COLLECTION {table}"), command).of(table)
    }

    fn view_step(&self, _: &TableName, _: &Select) -> Step {
        unreachable!("no design of MongoDB's has a view")
    }

    fn guard_steps(&self, _: &Guard) -> Vec<Step> {
        Vec::new()
    }

    async fn unguard_steps(&self) -> Result<Vec<Step>> {
        Ok(Vec::new())
    }

    /// The steps differ from the source's own definitions in a name alone.
    async fn rehearse(&self, _: &[Step]) -> Result<Result<Rehearsal, Finding>> {
        Ok(Ok(Rehearsal::default()))
    }

    /// A database comes with its first collection.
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

    /// A stale insert would make a renamed collection anew, without its fence.
    async fn retire_steps(&self, _: &[TableName]) -> Result<Vec<Step>> {
        Ok(Vec::new())
    }
}
