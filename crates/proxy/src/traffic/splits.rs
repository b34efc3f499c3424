//! Remembers statements that use several parts, since those break when the parts separate.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use segue_core::{Finding, Route, TrafficType, WorkflowName};
use xxhash_rust::xxh3::xxh3_64;

use super::{Layout, Parts};
use crate::lock;

const MAX_RECORDS: usize = 1_000;

#[derive(Default)]
pub struct Splits(Mutex<Records>);

#[derive(Default)]
struct Records {
    by_key: BTreeMap<(u64, TrafficType), Record>,
    /// Counts sightings, to tell which record was seen longest ago.
    clock: u64,
}

struct Record {
    statement: String,
    /// Whether only its transaction uses several parts.
    through_transaction: bool,
    workflows: Vec<Option<WorkflowName>>,
    last_seen: u64,
}

impl Splits {
    /// `statement` must be short and hold no literals. It uses `own`, and its transaction has used
    /// `earlier`.
    pub fn record(&self, layout: &Layout, statement: String, own: Parts, earlier: Parts) {
        let workflows = layout.workflows(own | earlier);
        let key = (xxh3_64(format!("{statement}{workflows:?}").as_bytes()), layout.traffic);
        let mut records = lock(&self.0);
        records.clock += 1;
        let (through_transaction, last_seen) = (!own.is_several(), records.clock);
        records.by_key.insert(key, Record { statement, through_transaction, workflows, last_seen });
        if records.by_key.len() > MAX_RECORDS
            && let Some((&oldest, _)) = records.by_key.iter().min_by_key(|(_, it)| it.last_seen)
        {
            records.by_key.remove(&oldest);
        }
    }

    pub fn findings(&self, next: &Route, cell: Option<&str>) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (&(hash, traffic), record) in &lock(&self.0).by_key {
            let database = |workflow: &Option<WorkflowName>| {
                let scope = next.scopes.iter().find(|it| Some(&it.workflow) == workflow.as_ref());
                scope.map_or(&next.rest, |scope| &scope.placement).database(traffic, cell)
            };
            if record.workflows.iter().map(database).collect::<BTreeSet<_>>().len() > 1 {
                let subject = match record.through_transaction {
                    true => "a transaction would need two databases when it reaches",
                    false => "a statement would need two databases",
                };
                findings.push(Finding::choice(
                    format!("split-statement:{:08x}", hash as u32),
                    format!("{subject}: {}", record.statement),
                    "move all the tables that it uses together, or split it in the application",
                    "have it fail after the switch",
                ));
            }
        }
        findings.dedup();
        findings
    }
}
