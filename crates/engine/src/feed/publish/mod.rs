//! A database's rows and changes, to a topic for each table.
//!
//! One *session* lasts until an error or a change of the schema. In it the stream flows into the
//! [`outlet`], and between its batches the [`copier`] adds the rows that were there already.

mod check;
mod copier;
mod fold;
mod outlet;
mod session;
mod state;
mod verify;

use std::sync::Arc;

use async_trait::async_trait;
use segue_core::{
    Broker, Designer, Error, Job, Part, Plan, Position, Result, Selection, Table, WorkflowName,
};
use segue_envelope::{Envelope, Origin, Rules, Stamp};
use segue_mapping::{Mapping, SpecFile};
use tokio::sync::watch;

use self::session::Session;
use super::Feed;
use super::topic_writer::{self, Progress, TopicWriter};
use crate::side::Claim;
use crate::workflow::capture;
use crate::{Activity, Stage, Status, Tuning, VerifyReport};

/// The stream waits while a part is sent, and a row grows many times larger in its envelope.
const MOST_PART_BYTES: u64 = 16 << 20;

pub struct Publish {
    pub(super) name: WorkflowName,
    pub(super) source: Arc<dyn Designer>,
    pub(super) broker: Arc<dyn Broker>,
    selection: Selection,
    mapping: Mapping,
    origin: Origin,
    part_bytes: u64,
    job: Job,
    activity: Activity,
    claim: Claim,
    session: watch::Sender<Option<Arc<Session>>>,
}

impl Publish {
    /// For [`Job::Copy`] it sends one snapshot, and keeps nothing on either side.
    pub fn new(
        name: &WorkflowName,
        source: Arc<dyn Designer>,
        broker: Arc<dyn Broker>,
        selection: &Selection,
        spec: &SpecFile,
        tuning: Tuning,
        job: Job,
    ) -> Result<Self> {
        check::require_only_value_rules(spec)?;
        if let Some(option) = ["format", "table"].iter().find(|it| broker.option(it).is_some()) {
            return Err(Error::usage(format!("{option} has no meaning in the target's URL"))
                .hint("leave it out"));
        }
        if job == Job::Copy && broker.path().is_none() {
            return Err(Error::usage("a copy has no name for its topics to start with")
                .hint("give one in the target's URL: kafka://host:9092/PREFIX"));
        }
        Ok(Self {
            name: name.clone(),
            selection: selection.clone(),
            mapping: Mapping::new(spec, source.engine(), source.engine())?,
            origin: topic_writer::origin(&*source, &*broker, name)?,
            part_bytes: tuning.chunk_bytes.min(MOST_PART_BYTES),
            source,
            broker,
            job,
            activity: Activity::default(),
            claim: Claim::new(),
            session: watch::Sender::new(None),
        })
    }

    pub(super) fn envelope(&self, table: &Table) -> Envelope {
        let mut carried = table.clone();
        for column in carried.columns.iter_mut().filter(|column| column.generated) {
            column.generated = !self.source.declaration(table, &column.name).is_always_logged;
        }
        let rules =
            Rules { file: Some(self.mapping.spec()), table: Some(self.mapping.table(&table.name)) };
        Envelope::new(&self.origin, &*self.source, &carried, rules)
    }

    async fn copy(&self) -> Result<()> {
        self.activity.begin("sending the rows");
        let tables = self.source.tables().await?;
        let envelopes: Vec<_> = tables.iter().map(|table| self.envelope(table)).collect();
        let mut writer = TopicWriter::without_progress(self.broker.clone()).await?;
        writer.create_topics(&Vec::from_iter(envelopes.iter().map(|it| &**it.topic()))).await?;
        let (snapshot, stamp) = (self.source.snapshot().await?, Stamp::of_snapshot(Position(0)));
        for envelope in &envelopes {
            if self.would_double(envelope.table()).await? {
                writer.truncate(envelope, &stamp).await?;
            }
            let mut rows = snapshot.packed_rows(envelope.table(), &Part::Whole).await?;
            writer.write_rows(envelope, &mut *rows, &stamp, &self.activity).await?;
        }
        writer.commit().await
    }

    async fn has_messages(&self, table: &Table) -> Result<bool> {
        let held = self.broker.offsets(&self.origin.topic(&table.name)).await?;
        Ok(held.iter().flatten().any(|held| !held.is_empty()))
    }

    /// Whether consumers would add the table's rows to those that an earlier workflow sent.
    async fn would_double(&self, table: &Table) -> Result<bool> {
        Ok(!table.is_keyed() && self.has_messages(table).await?)
    }

    /// Waits until a session runs, and gives `work` up if that ends.
    async fn in_session<T, F>(&self, work: impl FnOnce(Arc<Session>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut sessions = self.session.subscribe();
        let live = sessions.wait_for(Option::is_some).await.map(|session| session.clone());
        tokio::select! {
            biased;
            _ = sessions.changed() => Err(outlet::interrupted()),
            result = work(live.expect("we hold the sender").expect("it was waited for")) => result,
        }
    }

    /// Fails if the topic of progress is that of another workflow with this name.
    async fn progress(&self) -> Result<Progress> {
        let progress = Progress::read(&*self.broker, &self.name).await?;
        match progress.get::<String>(state::PAIRING)? {
            None if progress.is_empty() => Ok(progress),
            Some(stored) if stored == self.pairing().await? => Ok(progress),
            _ => Err(self.name_in_use("target", "source, selection or path")),
        }
    }

    pub(super) async fn pairing(&self) -> Result<String> {
        let database = self.source.timeline().await?.database;
        let messages = (self.broker.path(), self.origin.has_schemas());
        let facts = serde_json::to_vec(&(database, &self.selection, messages)).expect("plain data");
        Ok(format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&facts)))
    }

    pub(super) fn name_in_use(&self, side: &str, differing: &str) -> Error {
        let name = &self.name;
        Error::failed(format!("the {side} has a workflow {name} with another {differing}"))
            .hint(format!("use its arguments or another name, or end it: segue abort {name}"))
    }

    /// What the source has under this name belongs to another workflow, or Kafka has lost its part.
    async fn require_unclaimed_source(&self) -> Result<()> {
        match self.source.epoch().await? {
            Some(_) => Err(self.name_in_use("source", "target, or Kafka has lost its progress")),
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Feed for Publish {
    fn addresses(&self) -> [String; 2] {
        [self.source.address(), self.broker.address()]
    }

    fn activity(&self) -> &Activity {
        &self.activity
    }

    async fn check(&self) -> Result<Plan> {
        check::plan(self).await
    }

    async fn has_started(&self) -> Result<bool> {
        if self.job == Job::Copy {
            return Ok(false);
        }
        let has_started = !self.progress().await?.is_empty();
        if !has_started {
            self.require_unclaimed_source().await?;
        }
        Ok(has_started)
    }

    async fn run(&self) -> Result<()> {
        if self.job == Job::Copy {
            return self.copy().await;
        }
        let Err(error) = session::run(self).await;
        self.session.send_replace(None);
        Err(error)
    }

    async fn wait(&self) -> Result<()> {
        self.in_session(|session| async move { session.catch_up().await }).await
    }

    async fn verify(&self, repair: bool) -> Result<VerifyReport> {
        self.in_session(|session| async move { verify::verify(self, &session, repair).await }).await
    }

    async fn status(&self) -> Status {
        let mut status = Status::one_way(Stage::Unknown, self.addresses());
        match Progress::read(&*self.broker, &self.name).await {
            Ok(progress) => {
                status.source.error =
                    state::report(&*self.source, &progress, &mut status).await.err();
            }
            Err(error) => status.target.error = Some(error),
        }
        status
    }

    async fn created(&self) -> Result<Vec<String>> {
        Ok(Progress::read(&*self.broker, &self.name).await?.created())
    }

    async fn free_source(&self) -> Result<()> {
        let has_fence = async || match self.source.fence() {
            Some(fence) => fence.read().await.map(|record| record.is_some()),
            None => Ok(false),
        };
        if self.job == Job::Move && self.source.exists().await? && !has_fence().await? {
            capture(&*self.source)?.release().await?;
            if !self.source.is_read_only().await? {
                self.source.remove_state().await?;
            }
        }
        Ok(())
    }

    async fn end(&self, keep_data: bool) -> Result<Vec<String>> {
        if self.job == Job::Move {
            topic_writer::remove(&*self.broker, &self.name, keep_data).await?;
        }
        Ok(Vec::new())
    }
}
