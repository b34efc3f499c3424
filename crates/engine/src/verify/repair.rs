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
        let Some(pair) = live.pairs.iter().find(|pair| *pair.name() == table.name) else {
            continue;
        };
        let keys = table.keys.clone().map(Part::Keys);
        let count = table.keys.as_ref().map(Vec::len);
        match keys.map(|keys| pair.own_part(pair.direction.from(), &keys)) {
            // A stray row may have a key that the writable side could not even spell.
            Some(Part::Keys(keys)) if Some(keys.len()) == count => {
                let part = Part::Keys(keys);
                replace_rows(&*alignment.snapshot, &mut *writer, pair, &pair.to, &part).await?;
            }
            _ => {
                pair.record.mark_for_copy(&mut *writer);
                repaired = Repaired::InNextTerm;
            }
        }
    }
    failpoint::commit(&mut *writer, "verify.repair").await?;
    Ok(repaired)
}
