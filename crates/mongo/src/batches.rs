//! The results of commands that return a cursor, undecoded.

use std::time::Duration;

use bson::{Document, RawArray, RawDocument, RawDocumentBuf, cstr, rawdoc};
use segue_core::Error;

use crate::Mongo;
use crate::error::Outcome;
use crate::session::Session;

/// The server would send 16 MB at a time, to each of many readers.
const BATCH_BYTES: usize = 2 << 20;

/// A cursor on the server, which is closed when this is dropped.
pub struct Batches {
    session: Option<Session>,
    collection: String,
    /// Zero once the server has sent all.
    id: i64,
    first: Option<Batch>,
    batch_size: i32,
}

pub struct Batch(RawDocumentBuf);

impl Batch {
    fn array(&self) -> Outcome<&RawArray> {
        let cursor = self.0.get_document("cursor")?;
        Ok(cursor.get_array("nextBatch").or_else(|_| cursor.get_array("firstBatch"))?)
    }

    pub fn documents(&self) -> Outcome<Vec<&RawDocument>> {
        let mut documents = Vec::new();
        for value in self.array()? {
            let document = value?.as_document();
            documents.push(document.ok_or_else(|| Error::failed("a result is no document"))?);
        }
        Ok(documents)
    }

    /// How far a change stream has come.
    pub fn resume_token(&self) -> Outcome<&RawDocument> {
        Ok(self.0.get_document("cursor")?.get_document("postBatchResumeToken")?)
    }

    pub fn size(&self) -> usize {
        self.0.as_bytes().len()
    }
}

impl Batches {
    /// A batch may be empty although more follow.
    pub async fn next(&mut self) -> Outcome<Option<Batch>> {
        self.fetch(self.batch_size, None).await
    }

    /// For a change stream: up to `most` events, or none once `wait` has passed.
    pub async fn tail(&mut self, most: usize, wait: Duration) -> Outcome<Option<Batch>> {
        self.fetch(most as i32, Some(wait)).await
    }

    async fn fetch(&mut self, most: i32, wait: Option<Duration>) -> Outcome<Option<Batch>> {
        if let Some(first) = self.first.take() {
            return Ok(Some(first));
        }
        let Some(session) = self.session.as_mut().filter(|_| self.id != 0) else { return Ok(None) };
        let mut command = rawdoc! {
            "getMore": self.id,
            "collection": self.collection.as_str(),
            "batchSize": most,
        };
        if let Some(wait) = wait {
            command.append(cstr!("maxTimeMS"), wait.as_millis() as i32);
        }
        let reply = session.run_raw(command).await?;
        self.note(reply).map(Some)
    }

    fn note(&mut self, reply: RawDocumentBuf) -> Outcome<Batch> {
        self.id = reply.get_document("cursor")?.get_i64("id")?;
        let batch = Batch(reply);
        let count = batch.array()?.iter_elements().count();
        self.batch_size = (count * BATCH_BYTES / batch.size()).max(1) as i32;
        Ok(batch)
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        if self.id != 0
            && let Some(mut session) = self.session.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let command = rawdoc! { "killCursors": self.collection.as_str(), "cursors": [self.id] };
            runtime.spawn(async move { session.run_raw(command).await.map(drop).ok() });
        }
    }
}

impl Mongo {
    /// Runs `find`, `aggregate` or the like in the moved database.
    pub(crate) async fn batches(&self, command: RawDocumentBuf) -> Outcome<Batches> {
        let mut session = self.session().await?;
        let reply = session.run_raw(command).await?;
        let namespace = reply.get_document("cursor")?.get_str("ns")?;
        let collection = namespace.split_once('.').unwrap_or_default().1.to_owned();
        let mut batches =
            Batches { session: Some(session), collection, id: 0, first: None, batch_size: 1 };
        batches.first = Some(batches.note(reply)?);
        Ok(batches)
    }

    /// All results of such a command, for those that are known to be few.
    pub(crate) async fn all(&self, command: Document) -> Outcome<Vec<Document>> {
        let (mut batches, mut all) = (self.batches(command.try_into()?).await?, Vec::new());
        while let Some(batch) = batches.next().await? {
            for document in batch.documents()? {
                all.push(document.try_into()?);
            }
        }
        Ok(all)
    }
}
