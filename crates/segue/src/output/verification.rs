//! What `verify` prints.

use segue_core::WorkflowName;
use segue_engine::{DifferenceKind, TableReport, VerifyReport};

use super::text::count;

pub fn text(name: &WorkflowName, report: &VerifyReport) -> String {
    let mut lines = Vec::new();
    report.repaired.iter().for_each(|table| differences("repaired ", table, &mut lines));
    report.tables.iter().for_each(|table| differences("", table, &mut lines));
    for table in &report.copied_at_switch {
        lines.push(format!("{table} is not streamed; the switch copies it anew"));
    }
    let rows = count(report.tables.iter().map(|table| table.rows).sum(), "row");
    let tables = count(report.tables.len() as u64, "table");
    let found = count(report.tables.iter().map(|table| table.differences).sum(), "difference");
    lines.push(match report.equal {
        true => format!("equal: {rows} in {tables}"),
        false => format!("{found} among {rows} in {tables}\n  hint: segue verify {name} --repair"),
    });
    lines.join("\n")
}

fn differences(prefix: &str, table: &TableReport, lines: &mut Vec<String>) {
    for example in &table.examples {
        let what = match (example.kind, &example.columns[..]) {
            (DifferenceKind::Missing, _) => "missing from the copy".to_owned(),
            (DifferenceKind::Extra, _) => "only in the copy".to_owned(),
            (DifferenceKind::Changed, [column]) => format!("column {column} differs"),
            (DifferenceKind::Changed, columns) => format!("columns {} differ", columns.join(", ")),
        };
        lines.push(format!("{prefix}{}, row {}: {what}", table.table, example.key));
    }
    let unlisted = table.differences - table.examples.len() as u64;
    if unlisted > 0 {
        lines.push(format!("{prefix}{}: and {}", table.table, count(unlisted, "more difference")));
    }
}
