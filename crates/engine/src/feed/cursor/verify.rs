//! Compares the target with the instant of the source that a run has just read.

use segue_core::{Part, Result, Role, Snapshot};

use crate::load::chunks::replace_rows;
use crate::pair::Pair;
use crate::side::Side;
use crate::verify::compare::{Findings, compare};
use crate::{TableReport, VerifyReport};

/// Rows that the source has deleted count as extra, and `repair` deletes them.
pub async fn verify(
    instant: &dyn Snapshot,
    target: &Side,
    pairs: &[Pair],
    repair: bool,
) -> Result<VerifyReport> {
    let mut report = VerifyReport::default();
    for pair in pairs {
        let compared = async || {
            compare([instant, &*target.database.snapshot().await?], pair, &Part::Whole).await
        };
        let mut found = compared().await?;
        if repair && found.differences > 0 {
            let part = match pair.own_part(Role::Source, &Part::Keys(found.keys.clone())) {
                Part::Keys(keys) if keys.len() as u64 == found.differences => Part::Keys(keys),
                _ => Part::Whole,
            };
            let mut writer = target.writer().await?;
            replace_rows(instant, &mut *writer, pair, &pair.to, &part).await?;
            writer.commit().await?;
            report.repaired.push(table_report(pair, found));
            found = compared().await?;
        }
        report.tables.push(table_report(pair, found));
    }
    report.equal = report.tables.iter().all(|table| table.differences == 0);
    Ok(report)
}

fn table_report(
    pair: &Pair,
    Findings { rows, differences, examples, .. }: Findings,
) -> TableReport {
    TableReport { table: pair.name().to_string(), rows, differences, examples }
}
