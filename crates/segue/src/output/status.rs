//! What `show` prints.

use std::time::SystemTime;

use segue_core::{Role, WorkflowName};
use segue_engine::via::ViaStatus;
use segue_engine::{ActivityReport, SideStatus, Stage, Status, TableStatus};
use serde::Serialize;

use super::route::RouteReport;
use super::{progress, text};
use crate::stored::Ending;
use crate::traffic::Unsettled;

#[derive(Serialize)]
pub struct Report {
    workflow: WorkflowName,
    #[serde(flatten)]
    status: Status,
    worker: Option<WorkerReport>,
    route: Option<RouteReport>,
    switching: bool,
    hook_owed: bool,
    /// The commands that are valid now.
    next: Vec<&'static str>,
}

#[derive(Serialize)]
pub struct WorkerReport {
    pub pid: u32,
    /// `None` if the worker does not answer.
    pub activity: Option<ActivityReport>,
}

impl Report {
    pub fn new(
        workflow: WorkflowName,
        status: Status,
        worker: Option<WorkerReport>,
        route: Option<RouteReport>,
        ending: Option<Ending>,
        unsettled: Option<Unsettled>,
    ) -> Self {
        let hook_owed = unsettled.is_some();
        let switching = unsettled.is_some_and(|unsettled| !unsettled.is_routed);
        let verified = status.verification.as_ref().is_some_and(|verification| verification.holds);
        let mut next = match (status.stage, ending) {
            (_, Some(Ending::Completing(_))) => vec!["complete"],
            (_, Some(Ending::Aborting { .. })) => vec!["abort"],
            (Stage::Completed | Stage::BothFenced | Stage::Unknown, _) => vec![],
            (Stage::Aborted, _) => vec!["move"],
            (Stage::Switched, _) if status.way_back => {
                vec!["wait", "verify", "reverse", "complete"]
            }
            (Stage::Switched, _) => vec!["complete"],
            _ if status.source.log_lost => vec!["abort"],
            _ if status.one_way => vec!["wait", "complete", "abort"],
            (Stage::Preparing | Stage::Copying | Stage::Building, _) => vec!["wait", "abort"],
            (Stage::Streaming, _) if verified => vec!["wait", "verify", "switch", "abort"],
            (Stage::Streaming, _) => vec!["wait", "verify", "abort"],
        };
        // Reads that are apart from the writes must join them before the workflow can end.
        for (last, side, first) in
            [("complete", Role::Source, "switch"), ("abort", Role::Target, "reverse")]
        {
            if ending.is_none() && route.as_ref().is_some_and(|route| route.has_reads_on(side)) {
                next.iter_mut()
                    .filter(|command| **command == last)
                    .for_each(|command| *command = first);
            }
        }
        if worker.is_none() && ending.is_none() && status.stage != Stage::Completed {
            next.insert(0, "run");
        }
        Self { workflow, status, worker, route, switching, hook_owed, next }
    }

    pub fn list(reports: &[Self]) -> String {
        if reports.is_empty() {
            return "there are no workflows; start one with segue move".to_owned();
        }
        let row = |report: &Self| {
            let Status { source, target, .. } = &report.status;
            let (name, stage) = (report.workflow.to_string(), report.stage().to_owned());
            let worker =
                report.worker.as_ref().map_or("none".to_owned(), |worker| worker.pid.to_string());
            [name, stage, worker, source.address.clone(), target.address.clone()]
        };
        let header = ["WORKFLOW", "STATE", "WORKER", "FROM", "TO"].map(String::from);
        text::table([header].into_iter().chain(reports.iter().map(row)))
    }

    pub fn text(&self) -> String {
        let status = &self.status;
        let mut rows = vec![
            ("workflow", self.workflow.to_string()),
            ("state", self.stage().to_owned()),
            ("source", side(&status.source)),
            ("target", side(&status.target)),
            ("traffic", self.traffic()),
        ];
        if let Some(route) = &self.route {
            rows.extend(status.writable.map(|side| ("", route.traffic(side == Role::Target))));
            rows.push(("route", route.text()));
        }
        if !matches!(status.stage, Stage::Completed | Stage::Aborted) {
            rows.push(("worker", self.worker()));
            rows.extend(status.via.as_ref().map(|via| ("appliers", self.appliers(via))));
            let bytes = status.lag_bytes.map(|lag| format!("{} of log", text::bytes(lag)));
            rows.extend(bytes.map(|lag| ("behind", lag)));
            rows.extend(status.lag.map(|lag| ("behind", text::count(lag.count, lag.unit))));
            if self.is_reachable() && !status.one_way {
                rows.push(("verified", self.verification()));
            }
        }
        if !self.next.is_empty() {
            rows.push(("next", format!("segue {} {}", self.next.join(" | "), self.workflow)));
        }
        let summary = text::table(rows.into_iter().map(|(label, value)| [label.to_owned(), value]));
        if status.tables.is_empty() {
            return summary;
        }
        let header =
            ["TABLE", "STATE", "ROWS COPIED", "BYTES COPIED", "VERIFIED"].map(String::from);
        format!(
            "{summary}\n\n{}",
            text::table([header].into_iter().chain(status.tables.iter().map(table)))
        )
    }

    fn appliers(&self, via: &ViaStatus) -> String {
        if let Some(error) = &via.error {
            return format!("unknown: {error}");
        }
        let running = match via.appliers {
            0 => format!("none (segue run {} --role apply)", self.workflow),
            count => count.to_string(),
        };
        let waiting = text::count(via.waiting.iter().sum(), "message");
        format!("{running}; {waiting} waiting in {}", via.topic)
    }

    fn stage(&self) -> &'static str {
        match self.status.stage {
            Stage::Preparing => "preparing",
            Stage::Copying => "copying",
            Stage::Building => "building indexes and constraints",
            Stage::Streaming => "streaming",
            Stage::Switched => "switched",
            Stage::BothFenced => "both sides fenced",
            Stage::Completed => "completed",
            Stage::Aborted => "aborted",
            Stage::Unknown => "unknown",
        }
    }

    fn traffic(&self) -> String {
        let writes = match (self.status.writable, self.status.stage) {
            _ if self.status.one_way => "none is moved, since this workflow runs one way",
            (Some(Role::Target), Stage::Completed) => "the target takes writes",
            (Some(Role::Target), _) if !self.is_reachable() => "the target takes writes",
            (Some(Role::Target), _) if self.status.way_back => {
                "the target takes writes; they stream back"
            }
            (Some(Role::Target), _) => "the target takes writes; they do not stream back",
            (Some(Role::Source), _) | (None, Stage::Preparing) => "the source takes writes",
            (None, Stage::BothFenced) => {
                "no side takes writes until a worker has recovered the switch"
            }
            (None, _) => "unknown",
        };
        match (self.switching, self.hook_owed) {
            (true, _) => format!("{writes}; a switch is under way"),
            (_, true) => format!("{writes}; a hook is still owed"),
            _ => writes.to_owned(),
        }
    }

    fn is_reachable(&self) -> bool {
        self.status.source.error.is_none() && self.status.target.error.is_none()
    }

    fn worker(&self) -> String {
        match &self.worker {
            None if self.status.one_way && self.status.source.log_retained_bytes.is_none() => {
                "none is running".to_owned()
            }
            None => "none is running, so the log piles up".to_owned(),
            Some(WorkerReport { pid, activity: None }) => format!("process {pid} does not answer"),
            Some(WorkerReport { pid, activity: Some(activity) }) => {
                format!("process {pid}: {}", progress::describe(activity))
            }
        }
    }

    fn verification(&self) -> String {
        let Some(verification) = &self.status.verification else { return "never".to_owned() };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let ago = text::span(now.saturating_sub(verification.at_unix_seconds));
        match (verification.differences, verification.holds) {
            (0, true) => format!("equal, {ago} ago"),
            (0, false) => format!("{ago} ago, but a table or a timeline has changed since"),
            (found, _) => format!("{}, {ago} ago", text::count(found, "difference")),
        }
    }
}

fn side(side: &SideStatus) -> String {
    let note = match (&side.error, side.log_retained_bytes) {
        (Some(error), _) => format!(" ({error})"),
        _ if side.log_lost => " (the server has discarded log that was still needed)".to_owned(),
        (None, Some(bytes)) => format!(" (retains {} of log)", text::bytes(bytes)),
        (None, None) => String::new(),
    };
    format!("{}{note}", side.address)
}

fn table(table: &TableStatus) -> [String; 5] {
    let mut state = table.state.to_owned();
    let mut rows = text::number(table.rows_copied);
    if let Some(chunks) = table.chunks.filter(|chunks| table.chunks_done < *chunks) {
        state += &format!(" {}/{chunks}", table.chunks_done);
        rows += &format!(" of about {}", text::number(table.estimated_rows));
    }
    let verified = if table.verified { "yes" } else { "no" }.to_owned();
    [table.table.clone(), state, rows, text::bytes(table.bytes_copied), verified]
}
