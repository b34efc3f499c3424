//! Following a field whose value grows, in a source that needs no log and is only read.

mod check;
mod pass;
mod ranges;
mod sketch;
mod table_sink;
mod tables;
mod target;
mod topics;
mod verify;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use segue_core::{Accepted, Database, Plan, Reader, Result, Severity, TableName};
use tokio::sync::{Mutex, watch};

use self::pass::Pass;
use self::ranges::{Range, Recheck};
use self::target::{Sink, Target};
use super::{Feed, Schedule};
use crate::{Activity, Stage, Status, TableStatus, VerifyReport, refusal};

pub struct Following {
    pub field: String,
    /// `None` runs once.
    pub schedule: Option<Schedule>,
    pub chunk_rows: u64,
}

impl Following {
    /// Tells this workflow's state from that of one that follows another field, or the log.
    fn mark(&self) -> String {
        format!(" by {}", self.field)
    }
}

pub struct Follow {
    source: Arc<dyn Database>,
    target: Box<dyn Target>,
    how: Following,
    accepted: Accepted,
    activity: Activity,
    /// Locked for each run, and put back only by one that has ended well.
    session: Mutex<Option<Session>>,
    /// How many calls of `wait` there have been, and how many of them a run has served.
    asked: watch::Sender<u64>,
    served: watch::Sender<u64>,
}

struct Session {
    sink: Box<dyn Sink>,
    ranges: BTreeMap<TableName, Vec<Range>>,
}

fn by_table(mut ranges: Vec<Range>) -> BTreeMap<TableName, Vec<Range>> {
    ranges.sort_by_key(|range| range.number);
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    ranges.into_iter().for_each(|range| tables.entry(range.table.clone()).or_default().push(range));
    tables
}

impl Follow {
    fn new(
        source: Arc<dyn Database>,
        target: Box<dyn Target>,
        how: Following,
        accepted: Accepted,
        activity: Activity,
    ) -> Self {
        let (session, asked, served) = Default::default();
        Self { source, target, how, accepted, activity, session, asked, served }
    }

    async fn resume(&self, kept: Option<Session>) -> Result<Session> {
        if let Some(session) = kept {
            return Ok(session);
        }
        let plan = if self.has_started().await? { None } else { Some(self.check().await?) };
        plan.iter().find_map(|it| refusal(&it.findings, &self.accepted)).map_or(Ok(()), Err)?;
        let sink = self.target.open(plan).await?;
        let ranges = self.target.ranges().await?.unwrap_or_default();
        Ok(Session { sink, ranges: by_table(ranges) })
    }

    async fn run_once(&self, recheck: Recheck) -> Result<()> {
        let mut kept = self.session.lock().await;
        let mut session = self.resume(kept.take()).await?;
        self.pass(&mut session, &*self.source.latest(), recheck).await?;
        if session.sink.needs_one_instant().await? {
            self.pass(&mut session, &*self.source.snapshot().await?, Recheck::InTurn).await?;
        }
        session.sink.finish().await?;
        *kept = Some(session);
        Ok(())
    }

    async fn pass(
        &self,
        session: &mut Session,
        reader: &dyn Reader,
        recheck: Recheck,
    ) -> Result<()> {
        let field = &self.how.field;
        self.activity.begin(&format!("following {field}; deletes cannot be seen this way"));
        for table in session.sink.begin(self.source.tables().await?).await? {
            let ranges = session.ranges.entry(table.name.clone()).or_default();
            // It may have been created since the check.
            if ranges.is_empty()
                && let Some(unfit) = check::of_table(reader, &table, field).await?
                && unfit.severity == Severity::Blocker
            {
                tracing::warn!("{}, so it is not followed", unfit.message);
                continue;
            }
            let cursor = reader.cursor(&table, field)?;
            Pass::new(self, &*cursor, &table, ranges, &mut *session.sink).run(recheck).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Feed for Follow {
    fn addresses(&self) -> [String; 2] {
        [self.source.address(), self.target.address()]
    }

    fn activity(&self) -> &Activity {
        &self.activity
    }

    async fn check(&self) -> Result<Plan> {
        let (mut plan, reader) = (self.target.plan().await?, self.source.latest());
        // What changes during a run is read by the next, so no run needs one instant.
        plan.findings.retain(|finding| finding.id != "no-snapshot");
        plan.findings.extend(check::findings(&*reader, &plan.tables, &self.how.field).await?);
        Ok(plan)
    }

    async fn has_started(&self) -> Result<bool> {
        self.target.has_started().await
    }

    async fn run(&self) -> Result<()> {
        let mut asking = self.asked.subscribe();
        loop {
            let asked = *asking.borrow_and_update();
            let is_awaited = asked > *self.served.borrow();
            self.run_once(if is_awaited { Recheck::All } else { Recheck::InTurn }).await?;
            self.served.send_replace(asked);
            let Some(schedule) = &self.how.schedule else { return Ok(()) };
            tokio::select! {
                due = schedule.next() => due?,
                _ = asking.changed() => {}
            }
        }
    }

    async fn wait(&self) -> Result<()> {
        let mut ours = 0;
        self.asked.send_modify(|asked| (*asked, ours) = (*asked + 1, *asked + 1));
        let mut served = self.served.subscribe();
        served.wait_for(|served| *served >= ours).await.expect("we hold the sender");
        Ok(())
    }

    async fn verify(&self, repair: bool) -> Result<VerifyReport> {
        self.target.require_comparable()?;
        let mut kept = self.session.lock().await;
        let mut session = self.resume(kept.take()).await?;
        let instant = self.source.snapshot().await?;
        self.pass(&mut session, &*instant, Recheck::All).await?;
        let report = session.sink.verify(&*instant, repair).await?;
        *kept = Some(session);
        Ok(report)
    }

    async fn status(&self) -> Status {
        let mut status = Status::one_way(Stage::Preparing, self.addresses());
        let (source, ranges) = tokio::join!(self.source.exists(), self.target.ranges());
        status.source.error = source.err();
        let table = |(name, ranges): (TableName, Vec<Range>)| {
            let rows = ranges.iter().map(|range| range.sent.rows).sum();
            let bytes = ranges.iter().map(|range| range.sent.bytes).sum();
            TableStatus {
                table: name.to_string(),
                state: "followed, without deletes",
                chunks_done: ranges.len(),
                chunks: None,
                rows_copied: rows,
                bytes_copied: bytes,
                estimated_rows: rows,
                estimated_bytes: bytes,
                verified: false,
            }
        };
        match ranges {
            Ok(None) => {}
            Ok(Some(ranges)) => {
                status.stage = Stage::Streaming;
                status.tables = by_table(ranges).into_iter().map(table).collect();
            }
            Err(error) => (status.stage, status.target.error) = (Stage::Unknown, Some(error)),
        }
        status
    }

    async fn created(&self) -> Result<Vec<String>> {
        self.target.created().await
    }

    async fn end(&self, keep_data: bool) -> Result<Vec<String>> {
        let mut session = self.session.lock().await;
        *session = None;
        self.target.end(keep_data).await
    }
}
