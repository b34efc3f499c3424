//! Definitions in a form that no engine owns. Each connector reads its own into it, and writes it
//! as its own statements.

mod expression;
mod guard;
mod pieces;
mod spelling;

pub use self::expression::{Clock, Expr, Function, Join, Select, Source};
pub use self::guard::{Guard, Guarded, Limit, Repertoire};
pub use self::pieces::{inside, pieces, span};
pub use self::spelling::{Spelling, list, shortened};
use crate::{Kind, TableName};

#[derive(Debug, Clone, Default)]
pub struct Design {
    pub tables: Vec<TableDesign>,
    pub views: Vec<View>,
    pub others: Vec<Other>,
}

#[derive(Debug, Clone)]
pub struct TableDesign {
    pub name: TableName,
    pub columns: Vec<ColumnDesign>,
    pub indexes: Vec<Index>,
    pub foreign_keys: Vec<ForeignKey>,
    pub checks: Vec<Check>,
    pub comment: Option<String>,
    /// What follows the list of columns, in the engine's own SQL.
    pub options: String,
}

#[derive(Debug, Clone)]
pub struct ColumnDesign {
    pub name: String,
    /// In the engine's own SQL, with any collation. `None` asks the writer to choose one.
    pub type_name: Option<String>,
    pub kind: Kind,
    pub nullable: bool,
    pub default: Option<Expr>,
    /// The time that it is set to when another column of its row changes.
    pub on_update: Option<Expr>,
    /// Whether the database hands out its values.
    pub numbered: bool,
    pub generated: Option<Generated>,
    pub comment: Option<String>,
    pub equality: Equality,
    pub repertoire: Repertoire,
    /// One that its kind does not tell.
    pub limit: Option<Limit>,
    /// Set, to a description, if it holds values of kinds that no other engine keeps together.
    pub mixture: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Generated {
    pub expression: Expr,
    pub stored: bool,
}

/// Which different strings a column's collation takes for equal.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Equality {
    pub ignores_ascii_case: bool,
    pub ignores_other_case: bool,
    pub ignores_trailing_spaces: bool,
}

#[derive(Debug, Clone)]
pub struct Index {
    pub name: String,
    pub primary: bool,
    pub unique: bool,
    pub parts: Vec<IndexPart>,
}

#[derive(Debug, Clone)]
pub struct IndexPart {
    pub column: String,
    pub descending: bool,
    /// Only so many leading characters or bytes count.
    pub prefix: Option<u32>,
}

impl IndexPart {
    /// The SQL for as much of `value` as counts.
    pub fn leading(&self, value: String) -> String {
        self.prefix.map_or(value.clone(), |length| format!("substr({value}, 1, {length})"))
    }
}

#[derive(Debug, Clone)]
pub struct ForeignKey {
    pub name: String,
    pub columns: Vec<String>,
    pub parent: TableName,
    pub parent_columns: Vec<String>,
    /// In standard SQL, as is `on_update`: `SET NULL`.
    pub on_delete: String,
    pub on_update: String,
    pub deferred: bool,
    /// Whether the database has made sure that every row meets it.
    pub enforced: bool,
}

#[derive(Debug, Clone)]
pub struct Check {
    pub name: String,
    pub condition: Expr,
}

#[derive(Debug, Clone)]
pub struct View {
    pub name: TableName,
    /// The names of its columns.
    pub columns: Vec<String>,
    /// In the engine's own SQL.
    pub query: String,
}

/// An object that the model has no place for.
#[derive(Debug, Clone)]
pub struct Other {
    /// `TRIGGER orders.audit`.
    pub label: String,
    pub table: Option<TableName>,
    /// For an index or a constraint, the statement that adds it in its own engine.
    pub sql: Option<String>,
}

/// What a writer could not keep of a definition.
#[derive(Debug, Clone)]
pub enum Shortfall {
    Lost {
        object: String,
        why: String,
    },
    /// The column's type holds fewer values than were asked for.
    Narrowed {
        column: String,
        why: String,
    },
}

impl Design {
    pub fn table(&self, name: &TableName) -> Option<&TableDesign> {
        self.tables.iter().find(|table| table.name == *name)
    }
}

impl TableDesign {
    pub fn new(name: TableName) -> Self {
        let (columns, indexes, foreign_keys, checks, comment, options) = Default::default();
        Self { name, columns, indexes, foreign_keys, checks, comment, options }
    }

    pub fn column(&self, name: &str) -> Option<&ColumnDesign> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn primary_key(&self) -> Option<&Index> {
        self.indexes.iter().find(|index| index.primary)
    }

    /// The primary key, or else a unique index that can stand in for one.
    pub fn key(&self) -> Option<&Index> {
        let is_required = |part: &IndexPart| {
            let column = self.column(&part.column).filter(|_| part.prefix.is_none());
            column.is_some_and(|column| !column.nullable && column.generated.is_none())
        };
        let unique = self.indexes.iter().filter(|it| it.unique && it.parts.iter().all(is_required));
        self.primary_key().or(unique.min_by_key(|index| index.parts.len()))
    }

    /// Whether some index makes exactly these columns unique, in any order.
    pub fn is_unique_on(&self, columns: &[String]) -> bool {
        let is_on = |index: &Index| {
            index.parts.len() == columns.len() && index.columns().all(|it| columns.contains(it))
        };
        self.indexes.iter().any(|index| index.unique && is_on(index))
    }

    /// The label of one of its parts: `INDEX orders.by_day`.
    pub fn label(&self, kind: &str, part: &str) -> String {
        format!("{kind} {}.{part}", self.name)
    }
}

impl ColumnDesign {
    pub fn new(name: impl Into<String>, type_name: Option<String>, kind: Kind) -> Self {
        Self {
            name: name.into(),
            type_name,
            kind,
            nullable: true,
            default: None,
            on_update: None,
            numbered: false,
            generated: None,
            comment: None,
            equality: Equality::default(),
            repertoire: Repertoire::Unicode,
            limit: None,
            mixture: None,
        }
    }

    pub fn declared(&self) -> &str {
        self.type_name.as_deref().unwrap_or_default()
    }
}

impl Equality {
    pub fn is_exact(self) -> bool {
        self == Self::default()
    }
}

impl Index {
    pub fn columns(&self) -> impl Iterator<Item = &String> + Clone {
        self.parts.iter().map(|part| &part.column)
    }
}
