//! What an applier's partitions share during one of the worker's terms.

use std::sync::Arc;
use std::time::Instant;

use segue_core::{Direction, Epoch, Error, Position, Result, Role};
use tokio::sync::Mutex;

use super::Via;
use super::appliers::pace;
use super::message::Header;
use super::records::{Consumed, Relay};
use crate::Workflow;
use crate::pair::{Pair, list_tables};
use crate::schema::needs_copy;
use crate::side::Side;
use crate::state::{self, TableRecord};

pub struct Shift {
    pub workflow: Arc<Workflow>,
    pub via: Via,
    pub target: Side,
    /// As it was when the shift began.
    pub relay: Relay,
    /// Without the tables that are to be copied again, whose changes are skipped.
    pub pairs: Vec<Pair>,
    seen: Mutex<Seen>,
}

/// What the target said when it was last asked. Both only ever grow.
#[derive(Default)]
struct Seen {
    confirmed: Position,
    consumed: Vec<Consumed>,
}

impl Seen {
    fn has_applied(&self, needs: &[(u8, Position)]) -> bool {
        needs.iter().all(|&(partition, needed)| {
            self.consumed.get(usize::from(partition)).is_some_and(|it| it.position >= needed)
        })
    }

    fn allows(&self, header: &Header) -> bool {
        self.confirmed > header.start && self.has_applied(&header.needs)
    }
}

impl Shift {
    pub async fn begin(workflow: &Arc<Workflow>, via: &Via, relay: Relay) -> Result<Self> {
        let epoch = Epoch(relay.epoch);
        let side = |role| Side::under(epoch, workflow, role);
        let (source, target) = (side(Role::Source), side(Role::Target));
        let (records, writable, receiving) = tokio::try_join!(
            state::all::<TableRecord>(&*target.database),
            list_tables(&source),
            list_tables(&target)
        )?;
        let mut pairs = Vec::new();
        for record in records.into_iter().filter(|it| it.streamed && it.settled_at().is_some()) {
            // The messages have the columns that the table had when the worker last looked.
            let Some(listed) = writable.get(&record.name).filter(|it| !needs_copy(&record, it))
            else {
                let name = &record.name;
                return Err(Error::transient(format!(
                    "the worker has yet to see that {name} has changed"
                )));
            };
            pairs.push(Pair::new(workflow, Direction::Forward, record, listed, &receiving).await?);
        }
        let seen = Mutex::new(Seen { confirmed: relay.confirmed.position, ..Seen::default() });
        Ok(Self { workflow: workflow.clone(), via: via.clone(), target, relay, pairs, seen })
    }

    /// Whether the batch is known to be confirmed, and to follow only what is applied.
    pub async fn allows(&self, header: &Header) -> bool {
        self.seen.lock().await.allows(header)
    }

    pub async fn wait_until_allowed(&self, header: &Header) -> Result<()> {
        let (target, began) = (&*self.target.database, Instant::now());
        loop {
            // One look at a time serves all partitions.
            let mut seen = self.seen.lock().await;
            if seen.confirmed <= header.start
                && let Some(relay) = state::one::<Relay>(target).await?
                && relay.epoch == self.relay.epoch
            {
                seen.confirmed = relay.confirmed.position;
            }
            if !seen.has_applied(&header.needs) {
                seen.consumed = Consumed::all(target).await?;
            }
            if seen.allows(header) {
                return Ok(());
            }
            drop(seen);
            pace(began).await;
        }
    }
}
