//! What lies behind a [`Table`].

use std::collections::BTreeSet;
use std::sync::Arc;

use segue_core::{Column, Table};
use xxhash_rust::xxh3::xxh3_64;

use super::Attribute;
use crate::sql::table_name;

#[derive(Debug, Clone, Default)]
pub struct Details {
    pub name: String,
    /// Such as `InnoDB`.
    pub engine: String,
    pub is_system_versioned: bool,
    pub comment: String,
    pub estimated_rows: u64,
    pub estimated_bytes: u64,
    /// All the table's columns in the server's order, whichever of them a [`Table`] lists.
    pub attributes: Vec<Attribute>,
    /// The results of the [`Column::expression`]s.
    pub computed: Vec<Attribute>,
    /// The primary key is the one named `PRIMARY`.
    pub indexes: Vec<Index>,
    /// Those that this table has, as the child.
    pub foreign_keys: Vec<ForeignKey>,
}

#[derive(Debug, Clone)]
pub struct Index {
    pub name: String,
    pub is_unique: bool,
    /// `BTREE`, `HASH`, `FULLTEXT` or `SPATIAL`.
    pub method: String,
    pub parts: Vec<IndexPart>,
}

#[derive(Debug, Clone)]
pub struct IndexPart {
    /// `None` for an expression.
    pub column: Option<String>,
    pub prefix_length: Option<u32>,
    pub is_descending: bool,
}

#[derive(Debug, Clone)]
pub struct ForeignKey {
    pub name: String,
    pub columns: Vec<String>,
    /// Set if the parent is in another database.
    pub parent_database: Option<String>,
    pub parent: String,
    pub parent_columns: Vec<String>,
    pub on_delete: Action,
    pub on_update: Action,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// RESTRICT or NO ACTION, and SET DEFAULT, which InnoDB treats like them.
    Restrict,
    Cascade,
    SetNull,
}

pub fn details(table: &Table) -> &Details {
    table.details.downcast_ref().expect("this connector described the table")
}

/// The column of `table` that has this name, which may be a computed one.
pub fn attribute<'a>(table: &'a Table, name: &str) -> &'a Attribute {
    let details = details(table);
    let is_computed = table.columns.iter().any(|it| it.name == name && it.expression.is_some());
    let attributes = if is_computed { &details.computed } else { &details.attributes };
    attributes.iter().find(|it| it.name == name).expect("tables list only columns that they have")
}

pub fn written_attributes(table: &Table) -> Vec<&Attribute> {
    table.written_columns().map(|name| attribute(table, name)).collect()
}

impl Index {
    /// `None` if any part is an expression.
    pub fn columns(&self) -> Option<Vec<&str>> {
        self.parts.iter().map(|part| part.column.as_deref()).collect()
    }

    /// Whether it makes exactly these columns unique, in any order.
    pub fn is_unique_on(&self, key: &[String]) -> bool {
        let same = |columns: Vec<&str>| {
            columns.len() == key.len() && key.iter().all(|name| columns.contains(&name.as_str()))
        };
        self.is_unique && self.columns().is_some_and(same)
    }
}

impl Details {
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    /// The columns that are not generated.
    pub fn stored(&self) -> impl Iterator<Item = &Attribute> + Clone {
        self.attributes.iter().filter(|attribute| attribute.generation.is_none())
    }

    /// The primary key, or else the narrowest unique index, if changes carry all of its columns
    /// and none can be null.
    pub fn key_index(&self) -> Option<&Index> {
        let is_solid = |name: &&str| self.stored().any(|it| it.name == *name && !it.is_nullable);
        let usable = self.indexes.iter().filter(|index| {
            index.is_unique && index.columns().is_some_and(|names| names.iter().all(is_solid))
        });
        usable.min_by_key(|index| (index.name != "PRIMARY", index.parts.len(), &index.name))
    }

    pub fn has_unique_besides(&self, key: &[String]) -> bool {
        self.indexes.iter().filter(|index| index.is_unique).count()
            > usize::from(self.indexes.iter().any(|index| index.is_unique_on(key)))
    }

    pub fn into_table(self) -> Table {
        let key = self.key_index().and_then(Index::columns).unwrap_or_default();
        let key: Vec<_> = key.into_iter().map(str::to_owned).collect();
        let column = |attribute: &Attribute| Column {
            name: attribute.name.clone(),
            type_name: attribute.type_name(),
            generated: attribute.generation.is_some(),
            expression: None,
        };
        Table {
            name: table_name(&self.name),
            columns: self.attributes.iter().map(column).collect(),
            has_other_unique: self.has_unique_besides(&key),
            key,
            filter: None,
            streamed: true,
            estimated_rows: self.estimated_rows,
            estimated_bytes: self.estimated_bytes,
            // The catalog keeps no trace of a rewrite. The statement is in the binlog.
            storage: String::new(),
            revision: String::new(),
            anchors: self.anchors(),
            details: Arc::new(self),
        }
    }

    /// Two columns can trade names, and two labels too, and leave the table's shape as it was.
    fn anchors(&self) -> BTreeSet<i64> {
        let mut anchors = BTreeSet::new();
        for Attribute { position, name, labels, .. } in &self.attributes {
            for (number, meaning) in [name].into_iter().chain(labels).enumerate() {
                anchors.insert(xxh3_64(format!("{position} {number} {meaning}").as_bytes()) as i64);
            }
        }
        anchors
    }
}
