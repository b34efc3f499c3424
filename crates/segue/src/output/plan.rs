//! What `check` prints.

use segue_core::{Accepted, ColumnMapping, Finding, Phase, Plan, Severity, TableMapping};
use serde::Serialize;

use super::text;

#[derive(Serialize)]
pub struct Report {
    pub ok: bool,
    source: String,
    target: String,
    creates_target: bool,
    tables: Vec<PlannedTable>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mappings: Vec<TableMapping>,
    objects: usize,
    indexes: usize,
    findings: Vec<Judged>,
}

#[derive(Serialize)]
struct PlannedTable {
    table: String,
    estimated_rows: u64,
    estimated_bytes: u64,
    key: Vec<String>,
    streamed: bool,
    supplied: bool,
}

#[derive(Serialize)]
struct Judged {
    #[serde(flatten)]
    finding: Finding,
    stops: bool,
}

/// Logs the findings that stop nothing.
pub fn warn(findings: &[Finding]) {
    for finding in findings.iter().filter(|finding| finding.severity == Severity::Warning) {
        tracing::warn!("{}", finding.explain("  "));
    }
}

impl Report {
    pub fn new([source, target]: [String; 2], accepted: &Accepted, plan: &Plan) -> Self {
        let judge =
            |finding: &Finding| Judged { finding: finding.clone(), stops: finding.stops(accepted) };
        let mut findings: Vec<_> = plan.findings.iter().map(judge).collect();
        findings.sort_by_key(|judged| (judged.stops, std::cmp::Reverse(judged.finding.severity)));
        let table = |table: &segue_core::Table| PlannedTable {
            table: table.name.to_string(),
            estimated_rows: table.estimated_rows,
            estimated_bytes: table.estimated_bytes,
            key: table.key.clone(),
            streamed: table.streamed,
            supplied: plan.supplied.contains(&table.name),
        };
        let indexes = plan.steps.iter().filter(|step| step.phase == Phase::Indexes).count();
        Self {
            ok: !findings.iter().any(|judged| judged.stops),
            source,
            target,
            creates_target: plan.creates_target,
            tables: plan.tables.iter().map(table).collect(),
            mappings: plan.mappings.clone(),
            objects: plan.steps.len() - indexes,
            indexes,
            findings,
        }
    }

    pub fn text(&self) -> String {
        let created = if self.creates_target { " (will be created)" } else { "" };
        let mut sections = vec![format!("from  {}\nto    {}{created}", self.source, self.target)];
        sections.extend(self.mappings.iter().map(mapping));
        if !self.tables.is_empty() {
            let header = ["TABLE", "ROWS (EST.)", "SIZE", "KEY", ""].map(String::from);
            sections.push(text::table(
                [header].into_iter().chain(self.tables.iter().map(PlannedTable::row)),
            ));
            let size = text::bytes(self.tables.iter().map(|table| table.estimated_bytes).sum());
            sections.push(format!(
                "plan: copy {} ({size}), build {} and run {}",
                text::count(self.tables.len() as u64, "table"),
                if self.indexes == 1 {
                    "1 index".to_owned()
                } else {
                    format!("{} indexes", self.indexes)
                },
                text::count(self.objects as u64, "other schema statement"),
            ));
        }
        // Problems come last, where the eye lands.
        for Judged { finding, stops } in &self.findings {
            sections.push(match (finding.severity, stops) {
                (Severity::Warning, _) => format!("warning: {}", finding.explain("  ")),
                (_, false) => format!("accepted: {}", finding.message),
                (_, true) => format!("problem: {}", finding.explain("  ")),
            });
        }
        let problems = self.findings.iter().filter(|judged| judged.stops).count() as u64;
        sections.push(if self.ok {
            "ready".to_owned()
        } else {
            format!("{} to solve", text::count(problems, "problem"))
        });
        sections.join("\n\n")
    }
}

fn mapping(table: &TableMapping) -> String {
    let rows = table.columns.iter().map(|column| {
        let ColumnMapping { from, from_type, to, to_type, note } = column.clone();
        [format!("  {from}"), from_type, "->".to_owned(), to, to_type, note]
    });
    format!("{} -> {}\n{}", table.from, table.to, text::table(rows))
}

impl PlannedTable {
    fn row(&self) -> [String; 5] {
        let notes = [
            (self.supplied, "target's own definition"),
            (!self.streamed, "copied again at the switch"),
        ];
        let notes: Vec<_> =
            notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect();
        [
            self.table.clone(),
            text::number(self.estimated_rows),
            text::bytes(self.estimated_bytes),
            if self.key.is_empty() { "none".to_owned() } else { self.key.join(", ") },
            notes.join("; "),
        ]
    }
}
