//! Brings tables from nothing to following the stream: copy, settle, build, replay.

pub mod chunks;
mod settle;
pub mod steps;

use std::sync::Arc;

use segue_core::{Checkpoint, Engine, Part, Phase, Position, Reader, Result, Role, Split};
use tokio::task::JoinSet;

use self::chunks::{Chunk, copy_chunks, replace_rows};
use self::steps::{Steps, analyze, refresh};
use crate::pair::{Counters, Pair, refresh_receiving};
use crate::state::{
    self, Applied, Baseline, Built, ChunkDone, Drained, Record, TableLoad, table_id,
};
use crate::stream::{self, Link};
use crate::term::Term;
use crate::{failpoint, jobs};

/// A round of replay that was this small leaves little for the log to hold during the last one.
const SMALL_BACKLOG_BYTES: usize = 8 << 20;

/// Loads the tables that need it and empties the backlog. Returns where the stream goes on.
pub async fn load(term: &Term, pairs: &mut [Pair], applied: Checkpoint) -> Result<Checkpoint> {
    let drained = state::one::<Drained>(&*term.to.database).await?;
    let built = state::one::<Built>(&*term.side(Role::Target).database).await?.is_some();
    if built && drained.is_none() && pairs.iter().all(|pair| pair.record.is_loaded()) {
        return Ok(applied);
    }
    let drained = drained.map(|drained| drained.0).filter(|d| d.position > applied.position);
    let start = drained.unwrap_or_else(|| applied.clone());
    let drainer = stream::drainer(term, start.position).await?;
    let (link, drain) = stream::follow(term, pairs, &start, drainer).await?;
    let mut draining = JoinSet::new();
    draining.spawn(drain);

    let mut position = applied.position;
    tokio::select! {
        result = work(term, pairs, &link, built, &mut position) => result?,
        Some(error) = draining.join_next() => return Err(jobs::joined(error)),
    }
    // Whatever the drain has reached by now is in the backlog, or needs no storing.
    let reached = link.reached();
    draining.shutdown().await;
    let drained = state::one::<Drained>(&*term.to.database).await?;
    let reached = drained.map_or(reached, |drained| drained.0.position.max(reached));
    replay(term, pairs, &mut position, Position(u64::MAX)).await?;

    let timeline = term.from.database.timeline().await?;
    let checkpoint = term.from.checkpoint(&timeline, position.max(reached))?;
    let mut writer = term.to.writer().await?;
    writer.clear_backlog();
    writer.remove(Drained::KIND);
    Applied { version: term.fence.state.version, checkpoint: checkpoint.clone() }.put(&mut *writer);
    failpoint::commit(&mut *writer, "backlog.clear").await?;
    Ok(checkpoint)
}

async fn work(
    term: &Term,
    pairs: &mut [Pair],
    link: &Link,
    built: bool,
    position: &mut Position,
) -> Result<()> {
    copy(term, pairs, link, built).await?;
    settle::settle(term, pairs, link).await?;
    if !built {
        let steps = Steps::pending(&term.workflow, &term.to).await?;
        steps.run(Phase::Indexes).await?;
        refresh_receiving(&term.workflow, &term.to, pairs).await?;
        // Tables settle at different instants, and foreign keys hold only at a common one.
        let latest = pairs.iter().filter_map(|pair| pair.record.settled_at()).max();
        replay(term, pairs, position, latest.unwrap_or_default()).await?;
        steps.run(Phase::Constraints).await?;
        refresh_receiving(&term.workflow, &term.to, pairs).await?;
        replace_unstreamed(term, pairs).await?;
    }
    let definitions =
        async { if built { Ok(None) } else { term.to.database.definitions().await.map(Some) } };
    let (receiving, ()) = tokio::try_join!(definitions, analyze(&term.workflow, &term.to, pairs))?;
    if !built {
        let counters = Counters::new(&term.workflow, pairs);
        term.workflow.planner.carry_loose_data(term.direction(), term.to.epoch, None).await?;
        refresh(&term.workflow, &term.to, &counters.read(&term.workflow, term.from.role).await?)
            .await?;
        let mut writer = term.to.writer().await?;
        if let Some(baseline) = state::one::<Baseline>(&*term.to.database).await? {
            Baseline { receiving, ..baseline }.put(&mut *writer);
        }
        Built.put(&mut *writer);
        failpoint::commit(&mut *writer, "load.built").await?;
    }
    term.workflow.activity.begin("applying the changes made meanwhile");
    while replay(term, pairs, position, link.reached()).await? > SMALL_BACKLOG_BYTES {}
    Ok(())
}

async fn replay(
    term: &Term,
    pairs: &[Pair],
    position: &mut Position,
    enough: Position,
) -> Result<usize> {
    let streamed = pairs.iter().filter(|pair| pair.from.streamed);
    let first_needed = streamed.filter_map(|pair| pair.record.settled_at()).min();
    let start = first_needed.map_or(*position, |first| first.max(*position));
    let mut applier = stream::applier(term, pairs, start).await?;
    let bytes = stream::replay(&term.to, &mut applier, enough).await?;
    *position = applier.reached;
    Ok(bytes)
}

/// Copies what no earlier run did, and marks the tables without a key as settled.
async fn copy(term: &Term, pairs: &mut [Pair], link: &Link, built: bool) -> Result<()> {
    if pairs.iter().all(|pair| pair.record.settled_at().is_some()) {
        return Ok(());
    }
    let since = link.catch_up().await?;
    let mut done = state::all::<ChunkDone>(&*term.to.database).await?;
    for pair in pairs.iter_mut() {
        let parts_done = done.iter().filter(|chunk| chunk.table == pair.id()).count();
        let starts_over = match &pair.record.load {
            TableLoad::Pending => true,
            // The snapshot of a table without a key ended with the earlier run.
            TableLoad::Copying { .. } if !pair.from.is_keyed() => true,
            TableLoad::Copying { parts, .. } => {
                parts_done < parts.len() && parts.iter().any(|part| part.is_void(&pair.from))
            }
            TableLoad::Settled { .. } => false,
        };
        if starts_over {
            done.retain(|chunk| chunk.table != pair.id());
            begin_table(term, pair, since, built).await?;
        }
    }

    // Nothing can find a keyless row again, so those tables are read as of one known instant.
    let unsettled = pairs.iter_mut().filter(|pair| pair.record.settled_at().is_none());
    let (keyed, mut keyless): (Vec<_>, Vec<_>) = unsettled.partition(|pair| pair.from.is_keyed());
    let chunks = |pairs: &[&mut Pair], reader: Arc<dyn Reader>| {
        pairs.iter().flat_map(|pair| Chunk::all_of(&term.to, pair, &reader)).collect()
    };
    keyless.sort_by_key(|pair| pair.from.estimated_bytes);
    // A table that is rewritten meanwhile spoils its snapshot, so only small ones share theirs.
    let is_small = |pair: &Pair| pair.from.estimated_bytes < term.workflow.tuning.chunk_bytes;
    for group in keyless.chunk_by_mut(|_, larger| is_small(larger)) {
        let (snapshot, at) = link.align().await?.resume();
        let doing = "copying the tables that have no key";
        copy_chunks(&term.workflow, &term.to, doing, chunks(group, snapshot), &done).await?;
        let mut writer = term.to.writer().await?;
        for pair in group {
            settle::finish_table(term, &mut *writer, pair, at).await?;
        }
    }
    let keyed = chunks(&keyed, term.from.database.latest().into());
    copy_chunks(&term.workflow, &term.to, "copying", keyed, &done).await
}

async fn begin_table(term: &Term, pair: &mut Pair, since: Position, built: bool) -> Result<()> {
    let chunk_bytes = term.workflow.tuning.chunk_bytes;
    let mut writer = term.to.writer().await?;
    writer.remove(&format!("{}{}", ChunkDone::KIND, table_id(pair.id())));
    if pair.from.streamed {
        // Another engine's table has its key from the start, which no two chunks may then share.
        let by_key = term.workflow.mapping.changes_engine() && pair.from.is_keyed();
        let split = if by_key && term.from.database.engine() == Engine::Postgres {
            Split::ByKey
        } else {
            Split::Fastest
        };
        let parts = term.from.database.split(&pair.from, split, chunk_bytes).await?;
        // Chunks read at different times can clash, so a table with constraints is filled beside.
        let staged = built || !pair.record.created || pair.to.has_other_unique;
        if staged {
            writer.create_staging(&term.to.database.staging(pair.id(), &pair.to), &pair.to).await?;
        } else if parts.len() > 1 {
            writer.delete(&pair.to, &Part::Whole).await?;
        }
        pair.record.load = TableLoad::Copying { since, parts, staged };
    } else {
        pair.record.load = TableLoad::Settled { at: since, analyzed: false };
    }
    pair.record.put(&mut *writer);
    failpoint::commit(&mut *writer, "copy.begin").await
}

/// Copies, as of one instant, the tables whose changes no stream carries.
pub async fn replace_unstreamed(term: &Term, pairs: &[Pair]) -> Result<()> {
    let unstreamed: Vec<_> = pairs.iter().filter(|pair| !pair.from.streamed).collect();
    if unstreamed.is_empty() {
        return Ok(());
    }
    let (snapshot, mut writer) = tokio::try_join!(term.from.database.snapshot(), term.to.writer())?;
    for pair in unstreamed {
        replace_rows(&*snapshot, &mut *writer, pair, &pair.to, &Part::Whole).await?;
    }
    failpoint::commit(&mut *writer, "copy.unstreamed").await
}
