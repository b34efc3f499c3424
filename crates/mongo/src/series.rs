//! Documents that are numbered within groups, read through an index on both fields.

use std::ops::RangeInclusive;
use std::sync::Once;

use async_trait::async_trait;
use bson::{Bson, Document, RawBsonRef, RawDocument, doc};
use segue_core::{Cell, Database, Error, PACKED, Result, Role, RowChunk, Rows, Selection, Series};
use segue_net::url::{Parts, encode};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::Mongo;
use crate::batches::Batch;
use crate::error::Outcome;
use crate::row::ID;

/// Shorter ranges are listed number by number, since the server plans each range on its own.
const LISTED_NUMBERS: i64 = 100;

/// A collection, and which of its fields are an entry's group, number and value.
#[derive(Debug, Clone, Copy)]
pub struct SeriesFields {
    pub collection: &'static str,
    pub group: &'static str,
    pub number: &'static str,
    pub value: &'static str,
}

pub struct MongoSeries {
    mongo: Mongo,
    fields: SeriesFields,
    /// Set if the collection may be absent, and used to say so.
    absence: Option<Once>,
}

impl MongoSeries {
    /// A database in `uri` is only where its account is defined.
    pub fn new(uri: &str, database: &str, fields: SeriesFields) -> Result<Self> {
        let (url, name) = (in_database(uri, database)?, "series".parse()?);
        let mongo = Mongo::new(&url, Role::Source, &name, &Selection::default())?;
        Ok(Self { mongo, fields, absence: None })
    }

    /// Takes a collection that does not exist yet for an empty one.
    pub fn even_if_absent(self) -> Self {
        Self { absence: Some(Once::new()), ..self }
    }

    async fn first(&self, filter: Document, sort: Document) -> Result<Option<Document>> {
        let SeriesFields { collection, number, .. } = self.fields;
        let find = doc! {
            "find": collection, "filter": filter, "sort": sort, "projection": { number: 1 }, "limit": 1,
        };
        Ok(self.mongo.all(find).await?.pop())
    }

    /// No cursor would ever come to a document that `filter` finds.
    async fn refuse_any(&self, filter: Document, field: &str, fit: &str) -> Result<()> {
        let stray = self.first(filter, doc! {}).await?;
        let id = stray.map(|stray| stray.get(ID).map(Bson::to_string).unwrap_or_default());
        id.map_or(Ok(()), |id| Err(self.fields.unfit(&id, field, fit)))
    }
}

#[async_trait]
impl Series for MongoSeries {
    fn address(&self) -> String {
        self.mongo.address()
    }

    async fn groups(&self) -> Result<Vec<(String, i64)>> {
        let SeriesFields { collection, group, number, .. } = self.fields;
        let listed = doc! { "listCollections": 1, "filter": { "name": collection }, "nameOnly": true, "authorizedCollections": true };
        if self.mongo.all(listed).await?.is_empty() {
            let message = format!("{} has no collection {collection}", self.address());
            let Some(absence) = &self.absence else {
                return Err(Error::failed(message).hint("check the name of the database"));
            };
            absence.call_once(|| tracing::warn!("{message} yet; is that the right database?"));
            return Ok(Vec::new());
        }
        self.refuse_any(doc! { group: null }, group, "text").await?;
        let mut names = self.mongo.run(doc! { "distinct": collection, "key": group }).await?;
        let mut groups = Vec::new();
        for name in names.get_array_mut("values").map(std::mem::take).unwrap_or_default() {
            let Bson::String(name) = name else {
                self.refuse_any(doc! { group: { "$eq": name } }, group, "text").await?;
                continue;
            };
            let unnumbered = doc! { group: &name, number: { "$not": { "$gte": 1 } } };
            self.refuse_any(unnumbered, number, WHOLE).await?;
            if let Some(last) = self.first(doc! { group: &name }, doc! { number: -1 }).await? {
                let last = bson::RawDocumentBuf::try_from(last).map_err(crate::error::malformed)?;
                groups.push((name, self.fields.number_of(&last)?));
            }
        }
        Ok(groups)
    }

    async fn entries(&self, name: &str, numbers: &[RangeInclusive<i64>]) -> Result<Box<dyn Rows>> {
        let fields @ SeriesFields { collection, group, number, value } = self.fields;
        let within = |range: &RangeInclusive<i64>| {
            doc! { group: name, number: { "$gte": range.start(), "$lte": range.end() } }
        };
        let (short, long): (Vec<_>, Vec<_>) =
            numbers.iter().partition(|range| range.end() - range.start() < LISTED_NUMBERS);
        let mut either: Vec<_> = long.into_iter().map(within).collect();
        if !short.is_empty() {
            let listed: Vec<i64> = short.into_iter().cloned().flatten().collect();
            either.push(doc! { group: name, number: { "$in": listed } });
        }
        let find = doc! {
            "find": collection,
            "filter": { "$or": either },
            "sort": { number: 1 },
            "projection": { number: 1, value: 1 },
        };
        let find = find.try_into().map_err(crate::error::malformed)?;
        let mut batches = self.mongo.batches(find).await?;
        // The server prepares the next batch while the caller sends this one.
        let ((fetched, ahead), mut fetching) = (mpsc::channel(1), JoinSet::new());
        fetching.spawn(async move { while fetched.send(batches.next().await).await.is_ok() {} });
        Ok(Box::new(Entries { fields, ahead, _fetching: fetching }))
    }
}

const WHOLE: &str = "whole number from 1";

impl SeriesFields {
    fn unfit(&self, id: &str, field: &str, fit: &str) -> Error {
        let collection = self.collection;
        Error::failed(format!("cannot carry {collection}, document {id}: its {field} is no {fit}"))
            .hint("correct or delete that document, and run the command again")
    }

    fn unfit_in(&self, document: &RawDocument, field: &str, fit: &str) -> Error {
        let id = document.get(ID).ok().flatten().and_then(|id| Bson::try_from(id).ok());
        self.unfit(&id.unwrap_or_default().to_string(), field, fit)
    }

    fn number_of(&self, document: &RawDocument) -> Outcome<i64> {
        Ok(match document.get(self.number)? {
            Some(RawBsonRef::Int64(number)) => number,
            Some(RawBsonRef::Int32(number)) => number.into(),
            Some(RawBsonRef::Double(number)) if number as i64 as f64 == number => number as i64,
            _ => return Err(self.unfit_in(document, self.number, WHOLE).into()),
        })
    }

    fn pack(&self, batch: &Batch) -> Outcome<RowChunk> {
        let (documents, mut bytes) = (batch.documents()?, Vec::with_capacity(batch.size()));
        for document in &documents {
            Cell::Value(&self.number_of(document)?.to_le_bytes()).write(&mut bytes);
            for field in [ID, self.value] {
                match document.get(field)? {
                    Some(RawBsonRef::String(text)) => {
                        Cell::Value(text.as_bytes()).write(&mut bytes)
                    }
                    Some(RawBsonRef::Binary(binary)) => Cell::Value(binary.bytes).write(&mut bytes),
                    _ => return Err(self.unfit_in(document, field, "text").into()),
                }
            }
        }
        Ok(RowChunk { bytes: bytes.into(), rows: documents.len() as u64 })
    }
}

struct Entries {
    fields: SeriesFields,
    ahead: mpsc::Receiver<Outcome<Option<Batch>>>,
    _fetching: JoinSet<()>,
}

#[async_trait]
impl Rows for Entries {
    fn format(&self) -> &'static str {
        PACKED
    }

    async fn next(&mut self) -> Result<Option<RowChunk>> {
        while let Some(batch) = self.ahead.recv().await.expect("it fetches until it is dropped")? {
            let chunk = self.fields.pack(&batch)?;
            if chunk.rows > 0 {
                return Ok(Some(chunk));
            }
        }
        Ok(None)
    }
}

/// `uri` with `database` as its path, such that its account logs in as it did.
fn in_database(uri: &str, database: &str) -> Result<String> {
    let invalid = |why: &str| {
        Error::usage(format!("the MongoDB URI {why}"))
            .hint("write it as mongodb://user:password@host:27017")
    };
    let (scheme, rest) = uri.split_once("://").ok_or_else(|| invalid("names no host"))?;
    let Parts { user, password, authorities, database: home, query } =
        Parts::split(rest).map_err(|why| invalid(&format!("is wrong: {}", why.0)))?;
    let account = match (user, password) {
        ("", _) => String::new(),
        (_, "") => format!("{user}@"),
        _ => format!("{user}:{password}@"),
    };
    let mut options: Vec<_> =
        query.split('&').filter(|it| !it.is_empty()).map(String::from).collect();
    let settles_it = |option: &String| {
        let option = option.to_ascii_lowercase();
        option.starts_with("authsource=")
            || (option.starts_with("authmechanism=") && !option.contains("scram"))
    };
    if !user.is_empty() && !options.iter().any(settles_it) {
        options.push(format!("authSource={}", if home.is_empty() { "admin" } else { home }));
    }
    let url = format!("{scheme}://{account}{authorities}/{}", encode(database));
    Ok(if options.is_empty() { url } else { format!("{url}?{}", options.join("&")) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_account_stays_in_the_database_that_the_uri_means() {
        for (uri, url) in [
            ("mongodb://a:1", "mongodb://a:1/ldes"),
            ("mongodb://u:p@a/?tls=true", "mongodb://u:p@a/ldes?tls=true&authSource=admin"),
            ("mongodb://u:p@a/users", "mongodb://u:p@a/ldes?authSource=users"),
            ("mongodb://u:p@a/x?authSource=y", "mongodb://u:p@a/ldes?authSource=y"),
        ] {
            assert_eq!(in_database(uri, "ldes").unwrap(), url);
        }
    }
}
