//! Sends the rows that the stream does not carry. Each is read in a snapshot that holds exactly
//! the changes sent so far, so no message is older than the one before it.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use segue_core::{Error, Part, Result, Snapshot, Split, Table};
use segue_envelope::Stamp;

use super::Publish;
use super::outlet::Outlet;
use super::session::Session;
use super::state::{Step, part_key};
use crate::failpoint;

/// Small tables share a snapshot for this long.
const TURN: Duration = Duration::from_millis(500);
const KEYS_PER_READ: usize = 1000;

pub async fn run(feed: &Publish, session: &Session) -> Result<Infallible> {
    let mut arrears = session.arrears.clone();
    loop {
        if !arrears.borrow().any {
            feed.activity.begin("streaming from the source to Kafka");
        }
        let _ = arrears.wait_for(|arrears| arrears.any).await;
        let plan = plan_next(feed, session).await?;
        let alignment = session.link.align().await?;
        session.require_same_schema().await?;
        let mut outlet = session.lock().await?;
        outlet.is_torn = true;
        let stamp = Stamp::of_snapshot(alignment.position);
        let mut turn = Turn { feed, outlet: &mut outlet, snapshot: &*alignment.snapshot, stamp };
        failpoint::around("publish.part", turn.take(plan)).await?;
        outlet.is_torn = false;
    }
}

/// Cuts up the next table that needs it. That can take long, so no snapshot is held meanwhile.
async fn plan_next(feed: &Publish, session: &Session) -> Result<Option<(usize, Vec<Part>)>> {
    let next = {
        let tables = &session.lock().await?.tables;
        let lacks_rows = |id: &usize| !matches!(tables[*id].state.step, Step::Copied { .. });
        let is_large = |id: &usize| !is_one_part(feed, tables[*id].envelope.table());
        (0..tables.len()).filter(lacks_rows).find(is_large).and_then(|id| {
            let is_under_way = matches!(tables[id].state.step, Step::Copying { done: 1.., .. });
            (!is_under_way).then(|| (id, tables[id].envelope.clone()))
        })
    };
    let Some((id, envelope)) = next else { return Ok(None) };
    let split = |how| feed.source.split(envelope.table(), how, feed.part_bytes);
    let parts = split(Split::Fastest).await?;
    // A changed row can move to a page that has been sent.
    match parts.iter().any(|part| matches!(part, Part::Pages { .. })) {
        true => Ok(Some((id, split(Split::ByKey).await?))),
        false => Ok(Some((id, parts))),
    }
}

fn is_one_part(feed: &Publish, table: &Table) -> bool {
    !table.is_keyed() || table.estimated_bytes <= feed.part_bytes
}

/// What is sent while the stream waits at one snapshot.
struct Turn<'a> {
    feed: &'a Publish,
    outlet: &'a mut Outlet,
    snapshot: &'a dyn Snapshot,
    stamp: Stamp,
}

impl Turn<'_> {
    async fn take(&mut self, mut plan: Option<(usize, Vec<Part>)>) -> Result<()> {
        let ids = 0..self.outlet.tables.len();
        for id in ids.clone() {
            if self.outlet.tables[id].envelope.table().is_keyed() {
                self.unmute(id, Step::UNCOPIED).await?;
            }
        }
        // Consumers may see rows of a turn that fails, and must then hear of their changes.
        self.outlet.commit().await?;
        let began = Instant::now();
        for id in ids.clone() {
            self.send_owed(id).await?;
        }
        for id in ids {
            let table = &self.outlet.tables[id];
            let is_whole = is_one_part(self.feed, table.envelope.table());
            let is_last = match (table.state.step, plan.take_if(|plan| plan.0 == id)) {
                (Step::Copied { .. }, _) => continue,
                (Step::Copying { done: done @ 1.., parts }, _) => {
                    self.send_part(id, done, parts).await?
                }
                (_, Some((_, parts))) => self.begin(id, &parts).await?,
                (_, None) if is_whole => self.begin(id, &[Part::Whole]).await?,
                (_, None) => continue,
            };
            if !is_last || began.elapsed() > TURN {
                break;
            }
        }
        self.outlet.commit().await
    }

    async fn unmute(&mut self, id: usize, next: Step) -> Result<()> {
        let table = &self.outlet.tables[id];
        let Step::Muted { has_messages } = table.state.step else { return Ok(()) };
        if has_messages {
            let name = &table.state.record.name;
            tracing::warn!("sending a truncation of {name}, and then all of its rows again");
            self.outlet.writer.truncate(&table.envelope, &Stamp { index: 0, ..self.stamp }).await?;
        }
        self.outlet.set_step(id, next);
        self.outlet.take_owed(id).map(drop)
    }

    /// Like [`Self::send_part`] for the first of `parts`.
    async fn begin(&mut self, id: usize, parts: &[Part]) -> Result<bool> {
        let table = &mut self.outlet.tables[id];
        let (name, is_keyed) = (table.state.record.name.clone(), table.envelope.table().is_keyed());
        table.state.rows_sent = 0;
        if !is_keyed {
            // Nothing tells its rows from their repeats, so a second try must start afresh.
            self.unmute(id, Step::Muted { has_messages: true }).await?;
            self.outlet.commit().await?;
        }
        for (index, part) in parts.iter().enumerate() {
            self.outlet.writer.put(&part_key(&name, index), part);
        }
        self.send_part(id, 0, parts.len()).await
    }

    /// Says whether it was the table's last.
    async fn send_part(&mut self, id: usize, index: usize, parts: usize) -> Result<bool> {
        self.feed.activity.begin("sending the rows that were there already");
        let key = part_key(&self.outlet.tables[id].state.record.name, index);
        let part = self.outlet.writer.progress.get(&key)?.ok_or_else(|| {
            Error::failed(format!("the progress '{key}' is missing in Kafka"))
                .hint("abort the workflow, and start again")
        })?;
        self.outlet.tables[id].state.rows_sent += self.send(id, &part, true).await?;
        let (done, is_last) = (index + 1, index + 1 == parts);
        let step = if is_last { Step::Copied { parts } } else { Step::Copying { done, parts } };
        self.outlet.set_step(id, step);
        self.outlet.writer.remove(&key);
        Ok(is_last)
    }

    async fn send_owed(&mut self, id: usize) -> Result<()> {
        if self.outlet.tables[id].owed > 0 {
            for keys in self.outlet.take_owed(id)?.chunks(KEYS_PER_READ) {
                let is_snapshot = !matches!(self.outlet.tables[id].state.step, Step::Copied { .. });
                self.send(id, &Part::Keys(keys.to_vec()), is_snapshot).await?;
            }
        }
        Ok(())
    }

    async fn send(&mut self, id: usize, part: &Part, is_snapshot: bool) -> Result<u64> {
        let Outlet { writer, tables, .. } = &mut *self.outlet;
        let envelope = &tables[id].envelope;
        let mut rows = self.snapshot.packed_rows(envelope.table(), part).await?;
        writer
            .write_rows(
                envelope,
                &mut *rows,
                &Stamp { is_snapshot, ..self.stamp },
                &self.feed.activity,
            )
            .await
    }
}
