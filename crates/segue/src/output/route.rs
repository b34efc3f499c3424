//! Where a workflow's route sends each type of traffic.

use segue_core::{DatabaseId, Placement, Role, TrafficType, WorkflowName};
use serde::Serialize;

use super::text;
use crate::traffic::proxies::ProxyReport;

#[derive(Serialize)]
pub struct RouteReport {
    name: WorkflowName,
    reads: Vec<ReadsReport>,
    proxies: Vec<ProxyReport>,
}

#[derive(Serialize)]
struct ReadsReport {
    traffic: TrafficType,
    side: Role,
    /// The cells whose reads go to the other side.
    except_cells: Vec<String>,
}

impl RouteReport {
    pub fn new(
        name: WorkflowName,
        placement: &Placement,
        target: DatabaseId,
        proxies: Vec<ProxyReport>,
    ) -> Self {
        let report = |traffic| {
            let reads = placement.reads(traffic)?;
            let side = if reads.other_cells == target { Role::Target } else { Role::Source };
            Some(ReadsReport { traffic, side, except_cells: reads.cells.keys().cloned().collect() })
        };
        Self { name, reads: TrafficType::READS.into_iter().filter_map(report).collect(), proxies }
    }

    pub fn has_reads_on(&self, role: Role) -> bool {
        self.reads.iter().any(|reads| reads.side == role || !reads.except_cells.is_empty())
    }

    /// Such as "replica reads switched in cell a; writes not switched".
    pub fn traffic(&self, writes_switched: bool) -> String {
        let mut parts = Vec::new();
        for ReadsReport { traffic, side, except_cells } in &self.reads {
            let plural = if except_cells.len() == 1 { "" } else { "s" };
            let cells = format!("in cell{plural} {}", except_cells.join(", "));
            parts.extend(match (side, except_cells.is_empty()) {
                (Role::Source, true) => {
                    writes_switched.then(|| format!("{traffic} reads not switched"))
                }
                (Role::Source, false) => Some(format!("{traffic} reads switched {cells}")),
                (Role::Target, true) => Some(format!("{traffic} reads switched")),
                (Role::Target, false) => Some(format!("{traffic} reads switched except {cells}")),
            });
        }
        match (writes_switched, self.has_reads_on(Role::Source), parts.is_empty()) {
            (true, false, _) => "reads and writes switched".to_owned(),
            (false, _, true) => "nothing switched".to_owned(),
            (true, ..) => format!("{}; writes switched", parts.join("; ")),
            (false, ..) => format!("{}; writes not switched", parts.join("; ")),
        }
    }

    pub fn text(&self) -> String {
        let proxy = |proxy: &ProxyReport| match proxy.clients {
            Some(clients) => {
                format!("process {} ({})", proxy.pid, text::count(clients as u64, "client"))
            }
            None => format!("process {} (does not answer)", proxy.pid),
        };
        let proxies: Vec<_> = self.proxies.iter().map(proxy).collect();
        match &proxies[..] {
            [] => format!("{}, with no proxy", self.name),
            _ => format!("{}, served by {}", self.name, proxies.join(", ")),
        }
    }
}
