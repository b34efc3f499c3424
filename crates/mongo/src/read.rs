//! Reading documents: as a majority has them now, or as of one cluster time.

use std::collections::VecDeque;

use async_trait::async_trait;
use bson::{RawArrayBuf, RawBson, RawDocumentBuf, Timestamp, cstr, doc, rawdoc};
use segue_core::{
    Cursor, Error, PACKED, Part, Reader, Result, Row, RowChunk, Rows, Snapshot, Snapshots, Table,
    TransactionId,
};

use crate::Mongo;
use crate::batches::{Batch, Batches};
use crate::catalog::average_bytes;
use crate::catalog::split::bound_document;
use crate::cursor::ByField;
use crate::error::Outcome;
use crate::row::{Layout, id_of, key_document};
use crate::server::position;
use crate::session::LARGE_BYTES;

/// Enough to learn how large the documents are, by which later batches are sized.
const FIRST_BATCH: i32 = 4;
const KEY_BYTES_PER_QUERY: usize = 256 << 10;

/// The results of some queries, one after another.
pub struct Scan {
    database: Mongo,
    queries: VecDeque<RawDocumentBuf>,
    current: Option<Batches>,
}

impl Scan {
    /// `options` are added to each `find`.
    pub fn new(
        database: &Mongo,
        collection: &str,
        part: &Part,
        options: &RawDocumentBuf,
    ) -> Outcome<Self> {
        let mut queries = VecDeque::new();
        for conditions in conditions(part)? {
            let mut query = rawdoc! { "find": collection, "batchSize": FIRST_BATCH };
            for field in conditions.iter().chain(options) {
                let (name, value) = field?;
                query.append(name, value);
            }
            queries.push_back(query);
        }
        Ok(Self::of(database, queries))
    }

    pub fn of(database: &Mongo, queries: VecDeque<RawDocumentBuf>) -> Self {
        Self { database: database.clone(), queries, current: None }
    }

    pub async fn next(&mut self) -> Outcome<Option<Batch>> {
        loop {
            if let Some(batches) = &mut self.current
                && let Some(batch) = batches.next().await?
            {
                return Ok(Some(batch));
            }
            let Some(query) = self.queries.pop_front() else { return Ok(None) };
            self.current = Some(self.database.batches(query).await?);
        }
    }
}

fn conditions(part: &Part) -> Outcome<Vec<RawDocumentBuf>> {
    let mut queries = Vec::new();
    match part {
        Part::Whole => queries.push(RawDocumentBuf::new()),
        Part::KeyRange { start, end } => {
            let greatest = rawdoc! { "_id": RawBson::MaxKey };
            let mut range = rawdoc! { "hint": { "_id": 1 } };
            if let Some(start) = start {
                range.append(cstr!("min"), bound_document(start)?);
            }
            let bound = end.as_deref().map(bound_document).transpose()?;
            range.append(cstr!("max"), bound.unwrap_or_else(|| greatest.clone()));
            queries.push(range);
            // No range of an index includes its own end.
            queries.extend(end.is_none().then(|| rawdoc! { "filter": greatest }));
        }
        Part::Keys(keys) => {
            let (mut ids, mut keys) = (RawArrayBuf::new(), keys.iter().peekable());
            while let Some(key) = keys.next() {
                ids.push(id_of(&key_document(Row(key))?)?);
                if keys.peek().is_none() || ids.as_bytes().len() > KEY_BYTES_PER_QUERY {
                    let ids = std::mem::take(&mut ids);
                    queries.push(rawdoc! { "filter": { "_id": { "$in": ids } } });
                }
            }
        }
        Part::Pages { .. } => return Err(Error::failed("a collection has no pages").into()),
    }
    Ok(queries)
}

pub struct Documents {
    scan: Scan,
    layout: Layout,
    expects_large: bool,
}

impl Documents {
    pub fn new(scan: Scan, table: &Table) -> Result<Self> {
        let expects_large = average_bytes(table) * FIRST_BATCH as usize > LARGE_BYTES;
        Ok(Self { scan, layout: Layout::new(table)?, expects_large })
    }
}

#[async_trait]
impl Rows for Documents {
    fn format(&self) -> &'static str {
        PACKED
    }

    async fn next(&mut self) -> Result<Option<RowChunk>> {
        let clients = self.scan.database.clients.clone();
        let _turn = if self.expects_large { Some(clients.large_read.lock().await) } else { None };
        while let Some(batch) = self.scan.next().await? {
            self.expects_large = batch.size() > LARGE_BYTES;
            let documents = batch.documents()?;
            let mut bytes = Vec::with_capacity(batch.size() + documents.len() * 16);
            for document in &documents {
                self.layout.write_row(document, &mut bytes)?;
            }
            if !documents.is_empty() {
                return Ok(Some(RowChunk { bytes: bytes.into(), rows: documents.len() as u64 }));
            }
        }
        Ok(None)
    }
}

struct View {
    database: Mongo,
    /// `None` shows the latest, which is all that a standalone server can.
    time: Option<Timestamp>,
    name: String,
}

impl View {
    fn options(&self) -> RawDocumentBuf {
        match self.time {
            Some(time) => rawdoc! { "readConcern": { "level": "snapshot", "atClusterTime": time } },
            None => rawdoc! { "readConcern": { "level": "majority" } },
        }
    }
}

#[async_trait]
impl Reader for View {
    async fn packed_rows(&self, table: &Table, part: &Part) -> Result<Box<dyn Rows>> {
        let scan = Scan::new(&self.database, &table.name.name, part, &self.options())?;
        Ok(Box::new(Documents::new(scan, table)?))
    }

    fn cursor<'a>(&'a self, table: &'a Table, field: &'a str) -> Result<Box<dyn Cursor + 'a>> {
        Ok(Box::new(ByField::new(&self.database, self.options(), table, field)?))
    }
}

impl Snapshot for View {
    /// A transaction's id is its cluster time.
    fn contains(&self, transaction: TransactionId) -> bool {
        self.time.is_none_or(|time| transaction <= position(time).0)
    }

    fn name(&self) -> &str {
        &self.name
    }
}

impl Mongo {
    /// The time of the newest write. A read at that time waits until a majority has it.
    pub(crate) async fn last_write(&self) -> Outcome<Option<Timestamp>> {
        if self.server().await?.replica_set.is_none() {
            return Ok(None);
        }
        let hello = self.run_admin(doc! { "hello": 1 }).await?;
        Ok(Some(hello.get_document("lastWrite")?.get_document("opTime")?.get_timestamp("ts")?))
    }
}

#[async_trait]
impl Snapshots for Mongo {
    fn latest(&self) -> Box<dyn Reader> {
        Box::new(View { database: self.clone(), time: None, name: String::new() })
    }

    async fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        let time = self.last_write().await?;
        let name = time.map(|time| position(time).to_string()).unwrap_or_default();
        Ok(Box::new(View { database: self.clone(), time, name }))
    }
}
