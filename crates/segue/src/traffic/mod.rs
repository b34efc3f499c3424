//! Sends a workflow's clients to one side or the other: by its route's proxies, and by hooks.

pub mod hooks;
pub mod proxies;
mod replicas;
pub mod routes;

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use segue_control::Replies;
use segue_core::{Finding, Placement, Result, Role, Route, TrafficType};
use segue_engine::{Traffic, TrafficChange, Workflow};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use self::hooks::{HookName, run_hook};
use self::proxies::{Proxies, ProxyRequest};
use self::routes::{Membership, StoredRoute};
use crate::stored::{Entry, Stored};

/// A switch has begun, and the route and the hook for its outcome are still owed.
#[derive(Serialize, Deserialize)]
pub struct Unsettled(TrafficChange);

impl Entry for Unsettled {
    const KEY: &'static str = "unsettled";
}

pub struct Clients {
    stored: Stored,
    workflow: Arc<Workflow>,
    pause: Mutex<Prepared>,
}

/// Gathered before the pause, which then has nothing to look up.
#[derive(Default)]
struct Prepared {
    proxies: Proxies,
    next: Option<Route>,
    holds: Vec<Replies>,
}

impl Clients {
    pub fn new(stored: Stored, workflow: Arc<Workflow>) -> Self {
        Self { stored, workflow, pause: Mutex::default() }
    }

    async fn join(&self) -> Result<Membership> {
        Membership::join(&self.stored, &self.workflow, &self.stored.spec().await?).await
    }

    async fn route(&self) -> Result<(Membership, StoredRoute)> {
        let membership = match self.stored.get::<Membership>().await? {
            Some(membership) => membership,
            None => self.join().await?,
        };
        let route =
            StoredRoute { store: self.stored.store.clone(), name: membership.route.clone() };
        Ok((membership, route))
    }

    /// The route now, and as `change` would leave it.
    async fn preview(&self, change: &TrafficChange) -> Result<(Route, Route, StoredRoute)> {
        let (membership, stored) = self.route().await?;
        let now = stored.read().await?;
        let mut next = now.clone();
        let destination = membership.database(change.direction.to());
        membership.placements(&mut next).for_each(|placement| send(placement, change, destination));
        Ok((now, next, stored))
    }

    async fn update(&self, change: impl Fn(&Membership, &mut Placement)) -> Result<()> {
        let (membership, stored) = self.route().await?;
        let fallback = stored.read().await?;
        let update = |before: Option<Route>| {
            let mut route = before.unwrap_or(fallback);
            membership.placements(&mut route).for_each(|placement| change(&membership, placement));
            Ok(route)
        };
        stored.update(Some(&self.stored.name), update).await
    }
}

fn send(placement: &mut Placement, change: &TrafficChange, destination: usize) {
    change.types.iter().for_each(|traffic| placement.send(*traffic, &change.cells, destination));
}

#[async_trait]
impl Traffic for Clients {
    async fn is_done(&self, change: &TrafficChange) -> Result<bool> {
        let mut reads = change.clone();
        reads.types.remove(&TrafficType::Primary);
        let (now, next, _) = self.preview(&reads).await?;
        Ok(now == next)
    }

    async fn has_reads_on(&self, role: Role) -> Result<bool> {
        let Some(membership) = self.stored.get::<Membership>().await? else { return Ok(false) };
        let mut route = self.route().await?.1.read().await?;
        let database = membership.database(role);
        Ok(membership.placements(&mut route).any(|placement| placement.has_reads_on(database)))
    }

    async fn check(&self, change: &TrafficChange) -> Result<Vec<Finding>> {
        let (workflow, role) = (&self.workflow, change.direction.to());
        if !workflow.selection.is_everything() {
            // Tables may have joined the workflow since it started.
            self.join().await?;
        }
        let (_, next, route) = self.preview(change).await?;
        let mut findings =
            Proxies::registered(&route).await?.answering().await.inspect(&next).await;
        let database = if role == Role::Source { &workflow.source } else { &workflow.target };
        let replicas = &self.stored.spec().await?.replicas[role as usize];
        findings.extend(replicas::lagging(&**database, replicas, change).await?);
        Ok(findings)
    }

    async fn prepare(&self, change: &TrafficChange) -> Result<()> {
        let (_, next, route) = self.preview(change).await?;
        let proxies = Proxies::registered(&route).await?.answering().await;
        proxies.prepare(&next).await;
        *self.pause.lock().await = Prepared { proxies, next: Some(next), holds: Vec::new() };
        Ok(())
    }

    async fn begin(&self, change: &TrafficChange) -> Result<Duration> {
        self.stored.put(&Unsettled(change.clone())).await?;
        let began = Instant::now();
        run_hook(&self.stored, &self.workflow, HookName::BeforePause, change.direction).await?;
        Ok(began.elapsed())
    }

    async fn hold(&self, wait: Duration, most: Duration) -> Result<()> {
        let mut prepared = self.pause.lock().await;
        let Some(next) = prepared.next.clone() else { return Ok(()) };
        let request = ProxyRequest::Hold { workflow: self.stored.name.clone(), next, wait, most };
        let (holds, drained) = prepared.proxies.hold(&request, wait).await;
        prepared.holds = holds;
        drained
    }

    async fn resume(&self) {
        let mut prepared = self.pause.lock().await;
        prepared.proxies.release(&self.stored.name).await;
        prepared.holds.clear();
    }

    async fn settle(&self, writable: Role) -> Result<()> {
        let unsettled = self.stored.get::<Unsettled>().await?.map(|unsettled| unsettled.0);
        let follow_writes = |membership: &Membership, placement: &mut Placement| {
            let database = membership.database(writable);
            match &unsettled {
                _ if placement.primary == database => {}
                Some(change) if change.direction.to() == writable => {
                    send(placement, change, database)
                }
                // The switch was made through another control store.
                _ => *placement = Placement::all_on(database),
            }
        };
        let updated = self.update(follow_writes).await;
        // Closing a hold that was not released has its proxy ask for this again.
        self.pause.lock().await.holds.clear();
        updated?;
        let Some(TrafficChange { direction, .. }) = unsettled else { return Ok(()) };
        let hook =
            if writable == direction.to() { HookName::AfterSwitch } else { HookName::OnUndo };
        run_hook(&self.stored, &self.workflow, hook, direction).await?;
        self.stored.delete::<Unsettled>().await
    }

    async fn move_reads(&self, change: &TrafficChange) -> Result<()> {
        let mut reads = change.clone();
        reads.types.remove(&TrafficType::Primary);
        let role = change.direction.to();
        self.update(|membership, placement| send(placement, &reads, membership.database(role)))
            .await
    }
}
