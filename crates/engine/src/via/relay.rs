//! A term's use of the topic: opening it for the stream, and emptying it before a table is copied.

use std::convert::Infallible;
use std::sync::Arc;

use segue_core::{Checkpoint, Error, Result};

use super::Via;
use super::appliers::Appliers;
use super::records::{Consumed, Relay};
use super::send::{Outbox, Sender};
use crate::failpoint;
use crate::pair::Pair;
use crate::state::{self, Applied, Record};
use crate::stream::{self, Batcher, Link};
use crate::term::Term;

/// Each takes a connection and some memory in its applier, and one applier may have them all.
const MOST_PARTITIONS: usize = 32;

impl Via {
    /// Loading goes directly and starts from one position, which all partitions must have reached.
    /// Returns that position, or `applied` if there is nothing to load.
    pub(crate) async fn empty_before_loading(
        &self,
        term: &Term,
        pairs: &[Pair],
        applied: Checkpoint,
    ) -> Result<Checkpoint> {
        if pairs.iter().all(|pair| pair.record.is_loaded()) {
            return Ok(applied);
        }
        let Some(relay) = take_over(term).await? else { return Ok(applied) };
        term.workflow.activity.begin("waiting for the appliers to empty the topic");
        let appliers = Appliers::new(term, self, &relay.ends);
        tokio::select! {
            result = appliers.catch_up() => result?,
            Err(error) = appliers.tend() => return Err(error),
        }
        let mut writer = term.to.writer().await?;
        writer.remove(Relay::KIND);
        Applied { version: relay.version, checkpoint: relay.confirmed.clone() }.put(&mut *writer);
        failpoint::commit(&mut *writer, "via.close").await?;
        Ok(relay.confirmed)
    }

    /// Like [`stream::follow`], into the topic. `applied` counts unless the topic is in use.
    pub(crate) async fn follow(
        &self,
        term: &Term,
        pairs: &[Pair],
        applied: Checkpoint,
    ) -> Result<(Link, impl Future<Output = Error> + Send + use<>)> {
        let relay = match take_over(term).await? {
            Some(relay) => relay,
            None => self.open(term, applied).await?,
        };
        let (appliers, outbox) = (Arc::new(Appliers::new(term, self, &relay.ends)), Arc::default());
        let sender =
            Sender::new(term, pairs, &relay, appliers.clone(), Arc::clone(&outbox)).await?;
        let batcher = Batcher::new(sender, relay.confirmed.position, None);
        let (link, send) = stream::follow(term, pairs, &relay.confirmed, batcher).await?;
        let (link, term) = (link.through(appliers.clone()), term.clone());
        let run = async move {
            let result: Result<Infallible> = tokio::select! {
                error = send => Err(error),
                result = Outbox::confirm(&outbox, &term, relay) => result,
                result = appliers.tend() => result,
            };
            let Err(error) = result;
            error
        };
        Ok((link, run))
    }

    async fn open(&self, term: &Term, start: Checkpoint) -> Result<Relay> {
        let gone = || Error::transient(format!("the topic {} has been deleted", self.topic));
        let mut held = self.broker.offsets(&self.topic).await?.ok_or_else(gone)?;
        held.truncate(MOST_PARTITIONS);
        let mut writer = term.to.writer().await?;
        writer.remove(Consumed::KIND);
        for (partition, held) in held.iter().enumerate() {
            Consumed { partition, offset: held.end, position: start.position }.put(&mut *writer);
        }
        let relay = Relay {
            epoch: term.to.epoch.0,
            version: term.fence.state.version,
            ends: vec![start.position; held.len()],
            confirmed: start,
            earlier: Vec::new(),
        };
        relay.put(&mut *writer);
        failpoint::commit(&mut *writer, "via.open").await.map(|()| relay)
    }
}

/// Makes the stored relay this term's, which lets the appliers go on. `None` if there is none.
async fn take_over(term: &Term) -> Result<Option<Relay>> {
    let target = &*term.to.database;
    let relay = state::one::<Relay>(target).await?;
    let Some(mut relay) = relay.filter(|relay| relay.version == term.fence.state.version) else {
        return Ok(None);
    };
    let behind = Consumed::behind(&Consumed::all(target).await?, &relay.ends);
    relay.earlier.push((relay.epoch, relay.confirmed.position));
    relay.earlier.dedup_by_key(|(_, confirmed)| *confirmed);
    relay.earlier.retain(|(_, confirmed)| behind.is_some_and(|behind| behind < *confirmed));
    relay.epoch = term.to.epoch.0;
    let mut writer = term.to.writer().await?;
    relay.put(&mut *writer);
    failpoint::commit(&mut *writer, "via.open").await.map(|()| Some(relay))
}
