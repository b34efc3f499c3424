//! An applier process: follows the worker's terms and the group's shares.

use std::sync::Arc;
use std::time::Duration;

use segue_core::{Epoch, Error, Member, Result};
use tokio::task::JoinSet;

use super::records::{Relay, Topic};
use super::shift::Shift;
use super::{Via, partition};
use crate::retry::{self, Backoff};
use crate::{Progress, Workflow, jobs, state};

const LOOK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Ended,
    Stopped,
}

/// Applies a share of the topic until the workflow ends, or `stop` comes. The workflow must
/// have a topic.
pub async fn attend(workflow: Arc<Workflow>, stop: impl Future<Output = ()>) -> Result<Outcome> {
    let via = workflow.via.clone().expect("the caller has seen to it");
    let mut attendant =
        Attendant { workflow, via, has_started: false, member: None, share: Vec::new() };
    let result = tokio::select! {
        result = attendant.persist() => result.map(|()| Outcome::Ended),
        () = stop => Ok(Outcome::Stopped),
    };
    if let Some(member) = attendant.member {
        member.leave().await;
    }
    result
}

struct Attendant {
    workflow: Arc<Workflow>,
    via: Via,
    /// Whether the workflow was seen to run, after which its absence means that it has ended.
    has_started: bool,
    member: Option<Box<dyn Member>>,
    share: Vec<u32>,
}

enum Standing {
    Ended,
    /// Tables are being copied, the target takes the writes, or the worker has stopped.
    Closed,
    Open(Relay),
}

impl Standing {
    fn epoch(&self) -> Option<i64> {
        if let Self::Open(relay) = self { Some(relay.epoch) } else { None }
    }
}

impl Attendant {
    async fn persist(&mut self) -> Result<()> {
        let mut backoff = Backoff::new();
        loop {
            let error = match self.work().await {
                Ok(()) => return Ok(()),
                Err(error) => error,
            };
            if self.has_started && self.workflow.target.exists().await.is_ok_and(|exists| !exists) {
                return Ok(());
            } else if !error.is_transient() {
                return Err(error.or_hint("remove the cause, then start this applier again"));
            }
            retry::announce(&error);
            backoff.failed();
            backoff.rest().await;
            // A client that has failed for good would never get a share again.
            if self.share.is_empty() {
                self.member = None;
            }
        }
    }

    async fn work(&mut self) -> Result<()> {
        let mut shift: Option<Arc<Shift>> = None;
        let (mut partitions, mut failure) = (JoinSet::new(), None);
        loop {
            let standing = self.look().await?;
            if standing.epoch() != shift.as_ref().map(|shift| shift.relay.epoch) {
                // Whatever failed, failed because its term had ended.
                partitions.shutdown().await;
                (shift, failure) = (None, None);
            }
            failure.take().map_or(Ok(()), Err)?;
            match standing {
                Standing::Ended => return Ok(()),
                Standing::Closed => self.workflow.activity.begin("waiting for the worker to send"),
                Standing::Open(relay) => {
                    let shift = match &shift {
                        Some(shift) => shift,
                        None => {
                            let begun = Shift::begin(&self.workflow, &self.via, relay).await?;
                            shift.insert(Arc::new(begun))
                        }
                    };
                    if partitions.is_empty() {
                        self.start(shift, &mut partitions);
                    }
                }
            }
            let next_share = async {
                match &mut self.member {
                    Some(member) => member.next_share().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                share = next_share => {
                    partitions.shutdown().await;
                    self.share.clear();
                    self.share = share?;
                }
                Some(error) = partitions.join_next() => failure = Some(jobs::joined(error)),
                () = tokio::time::sleep(LOOK_INTERVAL) => {}
            }
        }
    }

    fn start(&self, shift: &Arc<Shift>, partitions: &mut JoinSet<Error>) {
        let mut share: Vec<_> = self.share.iter().map(|number| *number as usize).collect();
        share.retain(|number| *number < shift.relay.ends.len());
        for number in &share {
            partitions.spawn(partition::apply(shift.clone(), *number, share.len()));
        }
        self.workflow.activity.begin(&match share.len() {
            0 => "waiting for a share of the partitions".to_owned(),
            _ => format!("applying partitions {share:?}"),
        });
    }

    /// Also joins the group, once there is a topic.
    async fn look(&mut self) -> Result<Standing> {
        let (via, target) = (&self.via, &*self.workflow.target);
        if !self.has_started {
            match self.workflow.progress().await? {
                Progress::NotStarted => return Ok(Standing::Closed),
                Progress::Completed => return Ok(Standing::Ended),
                Progress::Started => {}
            }
        }
        match state::one::<Topic>(target).await? {
            None if !self.has_started => return Ok(Standing::Closed),
            None | Some(Topic { ended: true, .. }) => return Ok(Standing::Ended),
            Some(_) => self.has_started = true,
        }
        let (relay, epoch) = tokio::try_join!(state::one::<Relay>(target), target.epoch())?;
        if self.member.is_none() && via.broker.offsets(&via.topic).await?.is_some() {
            self.member = Some(via.broker.join(&via.topic, &via.topic).await?);
        }
        let current = relay.filter(|relay| Some(Epoch(relay.epoch)) == epoch);
        Ok(current.map_or(Standing::Closed, Standing::Open))
    }
}
