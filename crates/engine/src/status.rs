//! A workflow's state, derived from what its databases say. Only reads.

use std::collections::HashMap;

use segue_core::{Capture, Error, FenceRecord, Position, Result, Role, TableName};
use serde::Serialize;

use crate::Workflow;
use crate::state::{self, Built, ChunkDone, TableLoad, TableRecord, Verification};
use crate::term::{has_stream, resume_point};
use crate::via::ViaStatus;
use crate::workflow::capture;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Preparing,
    Copying,
    /// Indexes, constraints and statistics.
    Building,
    Streaming,
    Switched,
    BothFenced,
    Completed,
    Aborted,
    /// A side that would tell cannot be reached.
    Unknown,
}

#[derive(Debug, Serialize)]
pub struct Status {
    pub stage: Stage,
    /// Whether it is a [`Feed`](crate::feed::Feed), which moves no traffic.
    pub one_way: bool,
    pub writable: Option<Role>,
    pub source: SideStatus,
    pub target: SideStatus,
    /// Log on the writable side's server that has not been applied or skipped.
    pub lag_bytes: Option<u64>,
    /// In its place, for a log whose positions are not bytes.
    pub lag: Option<Lag>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<ViaStatus>,
    pub way_back: bool,
    pub tables: Vec<TableStatus>,
    pub verification: Option<VerificationStatus>,
}

#[derive(Debug, Serialize)]
pub struct SideStatus {
    pub address: String,
    pub log_retained_bytes: Option<u64>,
    pub log_lost: bool,
    pub error: Option<Error>,
    #[serde(skip)]
    fence: Option<FenceRecord>,
}

#[derive(Debug, Serialize)]
pub struct TableStatus {
    pub table: String,
    pub state: &'static str,
    pub chunks_done: usize,
    pub chunks: Option<usize>,
    pub rows_copied: u64,
    pub bytes_copied: u64,
    pub estimated_rows: u64,
    pub estimated_bytes: u64,
    pub verified: bool,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Lag {
    pub count: u64,
    pub unit: &'static str,
}

impl Lag {
    /// `distance` is that of two positions. One that tells the time has it in its upper half.
    pub(crate) fn new(distance: u64, unit: &'static str) -> Self {
        Self { count: if unit == "second" { distance >> 32 } else { distance }, unit }
    }
}

#[derive(Debug, Serialize)]
pub struct VerificationStatus {
    pub at_unix_seconds: u64,
    pub differences: u64,
    /// Whether every table is verified as equal, on today's timelines.
    pub holds: bool,
}

impl SideStatus {
    fn unread(address: String) -> Self {
        Self { address, log_retained_bytes: None, log_lost: false, error: None, fence: None }
    }
}

impl Status {
    pub(crate) async fn add_lag(&mut self, log: &dyn Capture, reached: Position) -> Result<()> {
        let lag = log.position().await?.0.saturating_sub(reached.0);
        match log.position_unit() {
            Some(unit) => self.lag = Some(Lag::new(lag, unit)),
            None => self.lag_bytes = Some(lag),
        }
        Ok(())
    }

    /// Of a feed between two addresses, with nothing known but the stage.
    pub fn one_way(stage: Stage, [source, target]: [String; 2]) -> Self {
        Self {
            stage,
            one_way: true,
            writable: None,
            source: SideStatus::unread(source),
            target: SideStatus::unread(target),
            lag_bytes: None,
            lag: None,
            via: None,
            way_back: false,
            tables: Vec::new(),
            verification: None,
        }
    }
}

impl Workflow {
    pub fn addresses(&self) -> [String; 2] {
        [self.source.address(), self.target.address()]
    }

    /// The status of a workflow that has ended, for which no database is asked.
    pub fn ended_status(&self, stage: Stage) -> Status {
        let writable = Some(if stage == Stage::Completed { Role::Target } else { Role::Source });
        Status { one_way: false, writable, ..Status::one_way(stage, self.addresses()) }
    }

    pub async fn status(&self) -> Status {
        let (source, target) =
            tokio::join!(self.side_status(Role::Source), self.side_status(Role::Target));
        let open = [&source, &target]
            .into_iter()
            .filter_map(|side| side.fence.clone())
            .find(|f| f.state.open);
        let reachable = source.error.is_none() && target.error.is_none();
        let stage = match (&source.fence, &open) {
            (Some(source), _) if source.completed => return self.ended_status(Stage::Completed),
            (_, Some(open)) if open.role == Role::Target => Stage::Switched,
            _ if !reachable => Stage::Unknown,
            (Some(_), None) => Stage::BothFenced,
            _ => Stage::Preparing,
        };
        let writable = open.as_ref().map(|open| open.role);
        let mut status = Status { writable, source, target, ..self.ended_status(stage) };
        if let Some(open) = open.filter(|_| reachable && status.target.fence.is_some()) {
            status.target.error = self.add_progress(&mut status, &open).await.err();
        }
        status
    }

    async fn side_status(&self, role: Role) -> SideStatus {
        let database = &**self.database(role);
        let mut status = SideStatus::unread(database.address());
        let read = async {
            if database.exists().await? {
                status.fence = self.fence_record(role).await?;
                let usage = capture(database)?.usage().await?;
                status.log_retained_bytes = usage.map(|usage| usage.retained_bytes);
                status.log_lost = usage.is_some_and(|usage| usage.lost);
            }
            Ok(())
        };
        let result: Result<()> = read.await;
        SideStatus { error: result.err(), ..status }
    }

    async fn add_progress(&self, status: &mut Status, open: &FenceRecord) -> Result<()> {
        let (from, to) = (&**self.database(open.role), &**self.database(open.role.other()));
        let built = state::one::<Built>(&*self.target).await?.is_some();
        let mut applied = resume_point(open, state::one(to).await?);
        if let Some(via) = &self.via {
            let (via, position) = via.status(&*self.target, open.state.version).await?;
            status.via = Some(via);
            applied.iter_mut().zip(position).for_each(|(applied, it)| applied.position = it);
        }
        let timelines = [self.source.timeline().await?, self.target.timeline().await?];
        let verified = state::all::<Verification>(&*self.target).await?;
        let holds =
            |verified: &Verification| verified.differences == 0 && verified.timelines == timelines;
        let name_there = |table: &TableName| match open.role {
            Role::Source => table.clone(),
            Role::Target => self.mapping.target_name(table),
        };
        let holding: HashMap<_, _> =
            verified.iter().map(|v| (name_there(&v.table), holds(v))).collect();
        let mut chunks = HashMap::<_, Vec<_>>::new();
        for chunk in state::all::<ChunkDone>(to).await? {
            chunks.entry(chunk.table).or_default().push(chunk);
        }
        let records = state::all::<TableRecord>(to).await?;
        for record in &records {
            let done = chunks.remove(&record.id).unwrap_or_default();
            let (state, chunks) = match &record.load {
                _ if !record.streamed => ("copied at switch", None),
                TableLoad::Pending => ("waiting", None),
                TableLoad::Copying { parts, .. } if done.len() < parts.len() => {
                    ("copying", Some(parts.len()))
                }
                TableLoad::Settled { analyzed: true, .. } if built => {
                    ("streaming", Some(done.len()))
                }
                _ => ("copied", Some(done.len())),
            };
            status.tables.push(TableStatus {
                table: record.name.to_string(),
                state,
                chunks_done: done.len(),
                chunks,
                rows_copied: done.iter().map(|chunk| chunk.rows).sum(),
                bytes_copied: done.iter().map(|chunk| chunk.bytes).sum(),
                estimated_rows: record.estimated_rows,
                estimated_bytes: record.estimated_bytes,
                verified: holding.get(&record.name) == Some(&true),
            });
        }
        let all_hold =
            records.iter().zip(&status.tables).all(|(r, table)| table.verified || !r.streamed);
        status.verification =
            verified.iter().map(|v| v.at_unix_seconds).max().map(|at_unix_seconds| {
                let differences = verified.iter().map(|verified| verified.differences).sum();
                VerificationStatus { at_unix_seconds, differences, holds: all_hold }
            });
        status.way_back = open.role == Role::Target && has_stream(open);
        let Some(applied) = applied.filter(|_| has_stream(open)) else { return Ok(()) };
        status.add_lag(capture(from)?, applied.position).await?;
        if status.stage == Stage::Preparing {
            let copying = records.iter().any(|record| record.settled_at().is_none());
            status.stage = match (copying, built) {
                (true, _) => Stage::Copying,
                (false, false) => Stage::Building,
                (false, true) => Stage::Streaming,
            };
        }
        Ok(())
    }
}
