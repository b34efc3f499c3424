//! Reading in the order of one field. A plain `$gt` finds only values of its own type, so all
//! comparisons are expressions, which order the values of every type and can still use an index.

use async_trait::async_trait;
use bson::{Bson, Document, RawDocumentBuf, doc};
use segue_core::{Cursor, Result, Rows, Span, Table, no_cursor};

use crate::Mongo;
use crate::catalog::collection_of;
use crate::error::Outcome;
use crate::read::{Documents, Scan};
use crate::row::ID;

/// A bound is a document with this field.
const VALUE: &str = "value";

pub struct ByField<'a> {
    database: &'a Mongo,
    /// Added to each command.
    options: RawDocumentBuf,
    table: &'a Table,
    field: &'a str,
}

impl<'a> ByField<'a> {
    pub fn new(
        database: &'a Mongo,
        options: RawDocumentBuf,
        table: &'a Table,
        field: &'a str,
    ) -> Result<Self> {
        match field.split('.').any(|name| name.is_empty() || name.starts_with('$')) {
            true => Err(no_cursor(table, field)),
            false => Ok(Self { database, options, table, field }),
        }
    }

    fn path(&self) -> String {
        format!("${}", self.field)
    }

    /// No bound stands for null, which is above a missing field and below every value.
    fn compare(&self, operator: &str, bound: Option<&[u8]>) -> Outcome<Document> {
        let bound = bound.map(Document::from_reader).transpose()?;
        let value = bound.and_then(|mut bound| bound.remove(VALUE)).unwrap_or(Bson::Null);
        Ok(doc! { operator: [self.path(), { "$literal": value }] })
    }

    fn scan(&self, command: Document) -> Outcome<Scan> {
        let mut query = RawDocumentBuf::try_from(command)?;
        for option in &self.options {
            let (name, value) = option?;
            query.append(name, value);
        }
        Ok(Scan::of(self.database, [query].into()))
    }
}

#[async_trait]
impl Cursor for ByField<'_> {
    async fn missing_index(&self) -> Result<Option<String>> {
        let Self { table, field, .. } = *self;
        let serves = |index: &Document| {
            let first = index.get_document("key").ok().and_then(|key| key.iter().next());
            let is_partial = ["sparse", "partialFilterExpression", "hidden"]
                .iter()
                .any(|option| index.get(option).is_some_and(|it| *it != Bson::Boolean(false)));
            first.is_some_and(|(name, kind)| name == field && kind.as_str().is_none())
                && !is_partial
        };
        let is_served =
            field == ID || collection_of(table).is_some_and(|it| it.indexes.iter().any(serves));
        let name = &table.name.name;
        Ok((!is_served)
            .then(|| format!("db.getCollection({name:?}).createIndex({{{field:?}: 1}})")))
    }

    async fn step(&self, after: Option<&[u8]>, nth: Option<u64>) -> Result<Option<Vec<u8>>> {
        let mut pipeline = vec![doc! { "$match": { "$expr": self.compare("$gt", after)? } }];
        match nth {
            Some(nth) => pipeline.extend([
                doc! { "$sort": { self.field: 1 } },
                doc! { "$skip": nth as i64 - 1 },
                doc! { "$limit": 1 },
                doc! { "$project": { ID: 0, VALUE: self.path() } },
            ]),
            // Sorting would place an array by one of its elements.
            None => pipeline.push(doc! { "$group": { ID: null, VALUE: { "$max": self.path() } } }),
        }
        let name = &self.table.name.name;
        let mut scan = self.scan(doc! { "aggregate": name, "pipeline": pipeline, "cursor": {} })?;
        while let Some(batch) = scan.next().await? {
            if let Some(found) = batch.documents()?.first() {
                return Ok(Some(found.as_bytes().to_vec()));
            }
        }
        Ok(None)
    }

    async fn rows(&self, span: &Span) -> Result<Box<dyn Rows>> {
        let condition = match span {
            Span::Unset => self.compare("$lte", None)?,
            Span::Values { after, through } => {
                let after = self.compare("$gt", after.as_deref())?;
                doc! { "$and": [after, self.compare("$lte", Some(through))?] }
            }
        };
        let name = &self.table.name.name;
        let find =
            doc! { "find": name, "filter": { "$expr": condition }, "sort": { self.field: 1 } };
        Ok(Box::new(Documents::new(self.scan(find)?, self.table)?))
    }
}
