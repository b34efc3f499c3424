//! Kafka as a cursor's target. Its topics and messages are those of a published snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use segue_core::{Accepted, Error, Plan, Position, Result, Row, Table, TableName};
use segue_envelope::{Change, Envelope, Stamp};

use super::ranges::Range;
use super::target::{Sink, Target};
use super::{Follow, Following};
use crate::feed::topic_writer::{self, Progress, TopicWriter};
use crate::feed::{Feed, Publish};
use crate::state::Record;

/// Under a key of its own, so that a workflow that follows the log is not taken for this one.
const PAIRING: &str = "cursor";

struct Topics {
    snapshot: Arc<Publish>,
    mark: String,
}

impl Follow {
    /// `snapshot` is the feed that would copy the source once.
    pub fn into_topics(snapshot: Publish, accepted: Accepted, how: Following) -> Self {
        let (source, activity) = (snapshot.source.clone(), snapshot.activity().clone());
        let target = Topics { snapshot: Arc::new(snapshot), mark: how.mark() };
        Self::new(source, Box::new(target), how, accepted, activity)
    }
}

impl Topics {
    async fn progress(&self) -> Result<Progress> {
        Progress::read(&*self.snapshot.broker, &self.snapshot.name).await
    }

    async fn pairing(&self) -> Result<String> {
        Ok(self.snapshot.pairing().await? + &self.mark)
    }
}

#[async_trait]
impl Target for Topics {
    fn address(&self) -> String {
        self.snapshot.broker.address()
    }

    async fn plan(&self) -> Result<Plan> {
        self.snapshot.check().await
    }

    async fn has_started(&self) -> Result<bool> {
        let progress = self.progress().await?;
        match progress.get::<String>(PAIRING)? {
            None if progress.is_empty() => Ok(false),
            Some(stored) if stored == self.pairing().await? => Ok(true),
            _ => Err(self.snapshot.name_in_use("target", "source, selection, path or cursor")),
        }
    }

    async fn ranges(&self) -> Result<Option<Vec<Range>>> {
        let progress = self.progress().await?;
        let ranges = progress.keys(Range::KIND).filter_map(|key| progress.get(key).transpose());
        progress.has(PAIRING).then(|| ranges.collect()).transpose()
    }

    async fn open(&self, _: Option<Plan>) -> Result<Box<dyn Sink>> {
        let (snapshot, pairing) = (self.snapshot.clone(), self.pairing().await?);
        let mut writer = TopicWriter::open(snapshot.broker.clone(), &snapshot.name).await?;
        writer.put(PAIRING, &pairing);
        writer.commit().await?;
        Ok(Box::new(TopicSink { snapshot, writer, envelopes: BTreeMap::new(), has_written: false }))
    }

    fn require_comparable(&self) -> Result<()> {
        Err(Error::failed("topics that a cursor fills cannot be compared with their source")
            .hint("segue wait reads every row again, and sends those that were not sent"))
    }

    async fn created(&self) -> Result<Vec<String>> {
        Ok(self.progress().await?.created())
    }

    async fn end(&self, keep_data: bool) -> Result<Vec<String>> {
        topic_writer::remove(&*self.snapshot.broker, &self.snapshot.name, keep_data)
            .await
            .map(|()| Vec::new())
    }
}

struct TopicSink {
    snapshot: Arc<Publish>,
    writer: TopicWriter,
    envelopes: BTreeMap<TableName, Envelope>,
    has_written: bool,
}

#[async_trait]
impl Sink for TopicSink {
    async fn begin(&mut self, listed: Vec<Table>) -> Result<Vec<Table>> {
        let envelope = |table: &Table| (table.name.clone(), self.snapshot.envelope(table));
        self.envelopes = listed.iter().map(envelope).collect();
        let topics: Vec<_> = self.envelopes.values().map(|it| &**it.topic()).collect();
        self.writer.create_topics(&topics).await?;
        Ok(self.envelopes.values().map(|envelope| envelope.table().clone()).collect())
    }

    async fn write(&mut self, table: &TableName, rows: Row<'_>) -> Result<()> {
        let (envelope, stamp) = (&self.envelopes[table], Stamp::of_snapshot(Position::default()));
        let width = envelope.table().written_columns().count();
        for row in rows.split(width) {
            self.writer.write(envelope, Change::Read(row), &stamp).await?;
        }
        self.has_written = true;
        Ok(())
    }

    async fn commit(&mut self, range: &Range) -> Result<()> {
        self.writer.put(&format!("{}{}", Range::KIND, range.id()), range);
        self.writer.commit().await
    }

    async fn finish(&mut self) -> Result<()> {
        match std::mem::take(&mut self.has_written) {
            true => self.writer.make_visible().await,
            false => Ok(()),
        }
    }
}
