//! What the connector knows about one table.

use std::sync::Arc;

use rusqlite::Connection;
use segue_core::{Column, Table, TableName};

use super::objects::Object;
use super::size::Size;
use crate::error::Outcome;
use crate::lexer::{self, Token};
use crate::sql::{quote_ident, rows, value};

pub const BINARY: &str = "BINARY";

#[derive(Debug, Clone)]
pub struct Relation {
    pub name: String,
    /// Its `CREATE TABLE`.
    pub sql: String,
    pub attributes: Vec<Attribute>,
    /// The primary key comes first.
    pub uniques: Vec<Unique>,
    /// A name of the rowid that no column hides. `None` in a table `WITHOUT ROWID`.
    pub rowid: Option<&'static str>,
    /// Whether the primary key is the rowid under another name.
    pub is_keyed_by_rowid: bool,
    pub strict: bool,
    pub autoincrement: bool,
}

#[derive(Debug, Clone)]
pub struct Attribute {
    pub name: String,
    /// As declared, and maybe empty.
    pub type_name: String,
    pub not_null: bool,
    pub default: Option<String>,
    pub collation: String,
    /// The expression of a generated column.
    pub generated: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Unique {
    pub primary: bool,
    pub terms: Vec<Term>,
    /// Of a partial index.
    pub condition: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Term {
    /// `None` for an expression, or the rowid.
    pub column: Option<String>,
    pub sql: String,
    pub collation: String,
}

impl Term {
    pub fn is_expression(&self) -> bool {
        self.sql.starts_with('(')
    }

    fn of_column(name: &str, collation: String) -> Self {
        Self { column: Some(name.to_owned()), sql: quote_ident(name), collation }
    }
}

impl Relation {
    /// `objects` hold the table's indexes.
    pub fn read(connection: &Connection, table: &Object, objects: &[Object]) -> Outcome<Self> {
        let tokens = lexer::tokens(&table.sql);
        let (definitions, options) = lexer::list(&tokens);
        let has_option = |word| options.iter().any(|token| token.is(word));
        let sql = "SELECT name, type, \"notnull\", dflt_value, pk, cid FROM pragma_table_xinfo(?1)";
        let mut primary = Vec::new();
        let attributes = rows(connection, sql, [&table.name], |row| {
            let definition = definitions.get(row.get::<_, usize>(5)?).copied().unwrap_or_default();
            let collation = lexer::after(definition, "COLLATE").and_then(<[Token]>::first);
            let generated = lexer::after(definition, "AS").and_then(|it| lexer::list(it).0.pop());
            if row.get(4)? {
                primary.push(row.get::<_, String>(0)?);
            }
            Ok(Attribute {
                name: row.get(0)?,
                type_name: row.get(1)?,
                not_null: row.get(2)?,
                default: row.get(3)?,
                collation: collation.map_or(BINARY.to_owned(), Token::name),
                generated: generated.map(|tokens| lexer::span(&table.sql, tokens).to_owned()),
            })
        })?;
        let mut uniques = read_uniques(connection, &table.name, objects)?;
        // Any other primary key has an index.
        let alias = primary.first().filter(|_| !uniques.iter().any(|unique| unique.primary));
        if let Some(alias) = alias {
            let terms = vec![Term::of_column(alias, BINARY.to_owned())];
            uniques.insert(0, Unique { primary: true, terms, condition: None });
        }
        let is_free = |name: &&str| !attributes.iter().any(|a| a.name.eq_ignore_ascii_case(name));
        let rowid = ["rowid", "_rowid_", "oid"].into_iter().find(is_free);
        Ok(Self {
            name: table.name.clone(),
            sql: table.sql.clone(),
            rowid: rowid.filter(|_| !has_option("WITHOUT")),
            is_keyed_by_rowid: alias.is_some(),
            strict: has_option("STRICT"),
            autoincrement: table.has_word("AUTOINCREMENT"),
            attributes,
            uniques,
        })
    }

    pub fn table_name(&self) -> TableName {
        TableName::new("", &self.name)
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    /// The primary key, or else a unique index of columns that always have a value.
    pub fn key(&self) -> Option<&Unique> {
        let is_solid = |term: &Term| {
            let attribute = term.column.as_ref().and_then(|name| self.attribute(name));
            attribute.is_some_and(|it| it.not_null && it.generated.is_none())
        };
        let identifies =
            |it: &&Unique| it.primary || (it.condition.is_none() && it.terms.iter().all(is_solid));
        self.uniques.iter().find(identifies)
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &str> {
        self.key().into_iter().flat_map(|key| &key.terms).filter_map(|term| term.column.as_deref())
    }

    /// SQLite lets these columns of a primary key hold NULL, any number of times.
    pub fn nullable_key_columns(&self) -> impl Iterator<Item = &str> {
        let is_nullable = |name: &&str| self.attribute(name).is_some_and(|it| !it.not_null);
        self.key_columns().filter(|_| !self.is_keyed_by_rowid).filter(is_nullable)
    }

    /// The collation under which a search for a value of `column` can use an index.
    pub fn search_collation(&self, column: &str) -> Option<&str> {
        let mut terms = self.uniques.iter().flat_map(|unique| &unique.terms);
        terms.find(|term| term.column.as_deref() == Some(column)).map(|term| &*term.collation)
    }

    pub fn has_rows(&self, connection: &Connection) -> Outcome<bool> {
        value(connection, &format!("SELECT EXISTS (SELECT 1 FROM {})", quote_ident(&self.name)))
    }

    pub fn into_table(self, size: Size) -> Table {
        let column = |attribute: &Attribute| Column {
            name: attribute.name.clone(),
            type_name: attribute.type_name.clone(),
            generated: attribute.generated.is_some(),
            expression: None,
        };
        let key: Vec<_> = self.key_columns().map(str::to_owned).collect();
        // Two columns that exchange their names keep the table's shape.
        let anchor = |(place, attribute): (usize, &Attribute)| {
            xxhash_rust::xxh3::xxh3_64_with_seed(attribute.name.as_bytes(), place as u64) as i64
        };
        Table {
            name: self.table_name(),
            columns: self.attributes.iter().map(column).collect(),
            filter: None,
            streamed: true,
            has_other_unique: self.uniques.len() > usize::from(!key.is_empty()),
            key,
            estimated_rows: size.rows,
            estimated_bytes: size.bytes,
            storage: String::new(),
            revision: String::new(),
            anchors: self.attributes.iter().enumerate().map(anchor).collect(),
            details: Arc::new(self),
        }
    }
}

fn read_uniques(connection: &Connection, table: &str, objects: &[Object]) -> Outcome<Vec<Unique>> {
    let sql = "SELECT name, origin = 'pk' FROM pragma_index_list(?1) WHERE \"unique\"
               ORDER BY origin <> 'pk', origin <> 'u', name";
    let indexes = rows(connection, sql, [table], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let read = |(name, primary): (String, bool)| {
        let index = objects.iter().find(|object| object.kind == "index" && object.name == name);
        let definition = index.map_or("", |index| &index.sql);
        let tokens = lexer::tokens(definition);
        let (items, rest) = lexer::list(&tokens);
        let sql = "SELECT name, coll, seqno FROM pragma_index_xinfo(?1) WHERE key";
        let terms = rows(connection, sql, [&name], |row| {
            if let Some(column) = row.get::<_, Option<String>>(0)? {
                return Ok(Term::of_column(&column, row.get(1)?));
            }
            let item = match items.get(row.get::<_, usize>(2)?).copied().unwrap_or_default() {
                [item @ .., order] if order.is("ASC") || order.is("DESC") => item,
                item => item,
            };
            let sql = format!("({})", lexer::span(definition, item));
            Ok(Term { column: None, sql, collation: row.get(1)? })
        })?;
        let condition = lexer::after(rest, "WHERE").map(|it| lexer::span(definition, it).into());
        Ok(Unique { primary, terms, condition })
    };
    indexes.into_iter().map(read).collect()
}
