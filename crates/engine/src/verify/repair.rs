use segue_core::{Part, Result};

use super::Verified;
use crate::failpoint;
use crate::load::chunks::replace_rows;
use crate::worker::Live;

#[derive(PartialEq, Eq)]
pub enum Repaired {
    Now,
    /// Some tables were marked to be copied again, which the next term does.
    InNextTerm,
}

/// Copies the differing rows again, while the applier waits at the instant that they are read at.
pub async fn repair(live: &Live, differing: &[Verified]) -> Result<Repaired> {
    let alignment = live.link.align().await?;
    let mut writer = live.term.to.writer().await?;
    let mut repaired = Repaired::Now;
    for table in differing {
        let Some(pair) = live.pairs.iter().find(|pair| pair.from.name == table.name) else {
            continue;
        };
        match &table.keys {
            Some(keys) => {
                let part = Part::Keys(keys.clone());
                replace_rows(&*alignment.snapshot, &mut *writer, &pair.from, &pair.to, &part)
                    .await?;
            }
            None => {
                pair.record.mark_for_copy(&mut *writer);
                repaired = Repaired::InNextTerm;
            }
        }
    }
    failpoint::commit(&mut *writer, "verify.repair").await?;
    Ok(repaired)
}
