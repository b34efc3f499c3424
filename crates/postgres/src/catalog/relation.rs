use std::collections::BTreeSet;
use std::sync::Arc;

use segue_core::{Column, Result, Table, TableName};
use serde::Deserialize;

use crate::Postgres;
use crate::session::as_records;
use crate::sql::quote_ident;

/// A table as PostgreSQL's catalog has it.
#[derive(Debug, Clone, Deserialize)]
pub struct Relation {
    pub id: u32,
    pub name: TableName,
    /// A parent that holds no rows itself.
    pub partitioned: bool,
    pub unlogged: bool,
    /// `pg_class.relreplident`.
    pub replica_identity: char,
    /// By a foreign key.
    pub referenced: bool,
    pub storage: String,
    pub revision: String,
    pub anchors: BTreeSet<i64>,
    pub estimated_rows: u64,
    pub heap_bytes: u64,
    pub toast_bytes: u64,
    pub ancestors: Vec<(u32, TableName)>,
    pub attributes: Vec<Attribute>,
    pub indexes: Vec<Index>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Attribute {
    pub name: String,
    pub type_id: u32,
    pub type_modifier: i32,
    pub type_name: String,
    /// The type beneath any domains, without modifiers, so that a cast to it cuts nothing off.
    pub base_type: String,
    pub base_modifier: i32,
    /// Set for an enum.
    pub labels: Option<Vec<String>>,
    /// A string type from which no user's cast leads to the base type.
    pub text_type: String,
    /// Set if it lets different strings be equal.
    pub collation: Option<String>,
    /// Where the type's comparison operators are.
    pub operator_schema: String,
    pub portable_binary: bool,
    pub not_null: bool,
    /// `pg_attribute.attgenerated`: empty, `s` for stored or `v` for virtual.
    pub generated: String,
    pub identity_always: bool,
    /// How a generated column is worked out.
    pub generation: Option<String>,
    /// Only of a column that cannot be NULL.
    pub default: Option<String>,
    /// Set if it is not the type's own.
    pub own_collation: Option<String>,
    /// The one that gives it its values.
    pub sequence: Option<TableName>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Index {
    pub name: String,
    pub primary: bool,
    pub replica_identity: bool,
    pub unique: bool,
    pub exclusion: bool,
    pub immediate: bool,
    /// A valid B-tree on bare columns that covers every row.
    pub plain: bool,
    pub columns: Vec<String>,
}

/// The description behind a table that this connector listed.
pub fn relation(table: &Table) -> &Relation {
    table.details.downcast_ref().expect("a table is used only with the database that listed it")
}

impl Postgres {
    /// All of the users' tables, selected or not, partitioned parents too.
    pub(crate) async fn relations(&self) -> Result<Vec<Relation>> {
        const SQL: &str = include_str!("relations.sql");
        self.readers.get_for(&as_records(SQL)).await?.records(SQL, &[]).await
    }
}

impl Relation {
    pub fn lineage(&self) -> impl Iterator<Item = &TableName> + Clone {
        std::iter::once(&self.name).chain(self.ancestors.iter().map(|(_, name)| name))
    }

    pub fn attribute(&self, name: &str) -> &Attribute {
        let found = self.attributes.iter().find(|attribute| attribute.name == name);
        found.expect("paired tables have the same columns")
    }

    /// Indexes in which `=` on written columns finds every row.
    pub fn lookup_indexes(&self) -> impl Iterator<Item = &Index> {
        let comparable = |name: &String| {
            let attribute = self.attribute(name);
            attribute.not_null && attribute.generated.is_empty()
        };
        self.indexes.iter().filter(move |index| index.plain && index.columns.iter().all(comparable))
    }

    /// A deferrable key is no key: rows may share it in the middle of a transaction.
    pub fn key_index(&self) -> Option<&Index> {
        let keys = self.lookup_indexes().filter(|index| index.unique && index.immediate);
        keys.min_by_key(|index| (!index.replica_identity, !index.primary, index.columns.len()))
    }

    pub fn into_table(self) -> Table {
        let key = self.key_index().map(|index| index.columns.clone()).unwrap_or_default();
        let constrains = |index: &Index| {
            index.exclusion || (index.unique && !(index.plain && index.columns == key))
        };
        let column = |attribute: &Attribute| Column {
            name: attribute.name.clone(),
            type_name: attribute.type_name.clone(),
            generated: !attribute.generated.is_empty(),
            expression: None,
        };
        Table {
            filter: None,
            name: self.name.clone(),
            columns: self.attributes.iter().map(column).collect(),
            streamed: !self.unlogged,
            has_other_unique: self.indexes.iter().any(constrains),
            key,
            estimated_rows: self.estimated_rows,
            estimated_bytes: self.heap_bytes + self.toast_bytes,
            storage: self.storage.clone(),
            revision: self.revision.clone(),
            anchors: self.anchors.clone(),
            details: Arc::new(self),
        }
    }
}

impl Attribute {
    /// Some text as this column's base type, whose operators a domain may not resolve to.
    pub fn parse(&self, text: &str) -> String {
        let value = format!("{text}::{}::{}", self.text_type, self.base_type);
        self.collation.iter().fold(value, |value, name| format!("({value} COLLATE {name})"))
    }

    /// This column of the table that is called `t` in a query.
    pub fn of_table(&self) -> String {
        format!("t.{}::{}", quote_ident(&self.name), self.base_type)
    }

    pub fn operator(&self, symbol: &str) -> String {
        format!("OPERATOR({}.{symbol})", quote_ident(&self.operator_schema))
    }

    /// A condition, which an index can serve, that this column of `t` equals some text.
    pub fn equals(&self, text: &str) -> String {
        format!("{} {} {}", self.of_table(), self.operator("="), self.parse(text))
    }

    /// This column of `t` as its type prints it, or null. A cast to text may drop details.
    pub fn printed(&self) -> String {
        let column = format!("t.{}", quote_ident(&self.name));
        format!("CASE WHEN num_nulls({column}) = 0 THEN concat({column}) END")
    }
}
