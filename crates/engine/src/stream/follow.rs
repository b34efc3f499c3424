//! Carries blocks from the capture to a sink.

use segue_core::{Acknowledge, Changes, Checkpoint, Error, Result};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::batch::{Batcher, IDLE_COMMIT_INTERVAL, Sink};
use super::evaluate::evaluated;
use super::link::{Alignment, Link, ended};
use super::pump::{Item, Pump};
use crate::pair::Pair;
use crate::side::Side;
use crate::term::Term;

/// Opens the stream at `start`. The future feeds `batcher` for as long as it is polled.
pub async fn follow<S: Sink + 'static>(
    term: &Term,
    pairs: &[Pair],
    start: &Checkpoint,
    batcher: Batcher<S>,
) -> Result<(Link, impl Future<Output = Error> + Send + use<S>)> {
    let tables: Vec<_> = pairs.iter().map(|pair| (pair.id(), pair.logged())).collect();
    let name = &term.workflow.name;
    let remedy = match term.fence.state.version {
        1 => format!("the target must be copied again: segue abort {name}, then segue move"),
        _ => format!(
            "the {} cannot catch up any more; end the workflow with complete or abort",
            term.to.role
        ),
    };
    let opened = term.from.capture()?.open(start, &tables).await;
    let (changes, acknowledge) = opened.map_err(|error| error.or_hint(remedy))?;
    Ok(carry(&term.from, evaluated(changes, &term.from, pairs), acknowledge, start, batcher))
}

/// Like [`follow`], for `changes` that are open at `start` already.
pub fn carry<S: Sink + 'static>(
    from: &Side,
    changes: Box<dyn Changes>,
    acknowledge: Acknowledge,
    start: &Checkpoint,
    mut batcher: Batcher<S>,
) -> (Link, impl Future<Output = Error> + Send + use<S>) {
    let (items, mut queue) = mpsc::unbounded_channel();
    let (requests, pending) = mpsc::channel(1);
    let (reached, watched) = watch::channel(start.position);
    let pump = Pump::new(from, changes, start.position, items);
    let mut task = JoinSet::new();
    task.spawn(pump.run(pending));

    let run = async move {
        let _task = task;
        loop {
            // Larger batches fold better, so while more is on its way it is worth waiting for.
            let mut may_wait = false;
            match tokio::time::timeout(IDLE_COMMIT_INTERVAL, queue.recv()).await {
                Ok(Some(Item::Block { block, room, is_behind })) => {
                    drop(room);
                    batcher.push(block).await?;
                    may_wait = is_behind && !batcher.is_overdue();
                }
                Ok(Some(Item::Aligned(snapshot, position, reply))) => {
                    batcher.flush().await?;
                    let (alignment, resumed) = Alignment::new(snapshot.into(), position);
                    let _ = reply.send(alignment);
                    let _ = resumed.await;
                }
                Ok(Some(Item::Failed(error))) => return Err(error),
                Ok(None) => return Err(ended()),
                Err(_idle) => {}
            }
            let drained = queue.is_empty() && !may_wait;
            if drained {
                batcher.flush().await?;
            }
            reached
                .send_if_modified(|old| std::mem::replace(old, batcher.reached) != batcher.reached);
            acknowledge(batcher.durable());
            if drained && !S::REST.is_zero() {
                tokio::time::sleep(S::REST).await;
            }
        }
    };
    let link = Link::new(from, watched, requests);
    (link, async { run.await.unwrap_or_else(|error| error) })
}
