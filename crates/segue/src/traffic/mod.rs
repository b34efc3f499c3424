//! Sends a workflow's clients to one side or the other: by its route's proxies, and by hooks.

pub mod agent;
pub mod hooks;
pub mod lull;
pub mod membership;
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

use self::hooks::{HookName, Hooks, run_hook};
use self::membership::Membership;
use self::proxies::{Proxies, ProxyRequest};
use self::routes::StoredRoute;
use crate::stored::{Entry, Stored};

/// A switch has begun, and the hook for its outcome is still owed.
#[derive(Serialize, Deserialize)]
pub struct Unsettled {
    change: TrafficChange,
    /// Whether the route follows the outcome.
    pub is_routed: bool,
}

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
    silent: Proxies,
    next: Option<(Route, StoredRoute)>,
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

    /// Returns the switch that was under way, if one was.
    async fn follow_writes(&self, writable: Role) -> Result<Option<TrafficChange>> {
        let (membership, stored) = self.route().await?;
        let database = membership.database(writable);
        loop {
            // Read in this order, nothing that a stalled worker believes can replace a newer route.
            let before = stored.read().await?;
            let unsettled = self.stored.get::<Unsettled>().await?.map(|it| it.change);
            let mut route = before.clone();
            let astray: Vec<_> =
                membership.placements(&mut route).filter(|it| it.primary != database).collect();
            match unsettled.as_ref().filter(|change| change.direction.to() == writable) {
                Some(change) => astray.into_iter().for_each(|it| send(it, change, database)),
                // The switch was made through another control store.
                None if !astray.is_empty() && self.workflow.takes_writes(writable).await? => {
                    astray.into_iter().for_each(|it| *it = Placement::all_on(database));
                }
                None => {}
            }
            if let Some(route) = stored.replace(Some(&before), route).await? {
                Proxies::registered(&stored).await?.announce(&route, Some(&self.stored.name)).await;
                return Ok(unsettled);
            }
        }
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
        let (proxies, _) = Proxies::registered(&route).await?.by_answer().await;
        let mut findings = proxies.inspect(&next).await;
        if !change.cells.is_empty() {
            let served: Vec<_> =
                proxies.report().await.into_iter().filter_map(|it| it.cell).collect();
            findings.extend(change.cells.iter().filter(|cell| !served.contains(cell)).map(
                |cell| {
                    let message = format!("no running proxy is in cell {cell}");
                    Finding::choice(
                        format!("cell:{cell}"),
                        message,
                        "correct its name",
                        "route it all the same",
                    )
                },
            ));
        }
        let database = if role == Role::Source { &workflow.source } else { &workflow.target };
        let replicas = &self.stored.spec().await?.replicas[role as usize];
        findings.extend(replicas::lagging(&**database, replicas, change).await?);
        Ok(findings)
    }

    async fn prepare(&self, change: &TrafficChange) -> Result<Vec<Finding>> {
        let (_, next, route) = self.preview(change).await?;
        let (proxies, silent) = Proxies::registered(&route).await?.by_answer().await;
        let findings = proxies.prepare(&next).await;
        if !silent.is_empty() {
            tokio::time::sleep(segue_proxy::ROUTE_TRUSTED_FOR).await;
        }
        let next = Some((next, route));
        *self.pause.lock().await = Prepared { proxies, silent, next, holds: Vec::new() };
        Ok(findings)
    }

    async fn begin(&self, change: &TrafficChange) -> Result<Duration> {
        self.stored.put(&Unsettled { change: change.clone(), is_routed: false }).await?;
        let began = Instant::now();
        run_hook(&self.stored, &self.workflow, HookName::BeforePause, change.direction).await?;
        Ok(began.elapsed())
    }

    async fn hold(&self, wait: Duration, most: Duration) -> Result<()> {
        let mut prepared = self.pause.lock().await;
        let Some((next, route)) = prepared.next.clone() else { return Ok(()) };
        // One that starts later still sees the unsettled switch, and waits for its outcome.
        prepared.proxies = Proxies::registered(&route).await?.without(&prepared.silent);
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
        let followed = self.follow_writes(writable).await;
        // Closing a hold that was not released has its proxy ask for this again.
        self.pause.lock().await.holds.clear();
        let Some(change) = followed? else { return Ok(()) };
        let direction = change.direction;
        if self.stored.get::<Hooks>().await?.is_some_and(|hooks| hooks.follow_a_switch()) {
            self.stored.put(&Unsettled { change, is_routed: true }).await?;
        }
        let hook =
            if writable == direction.to() { HookName::AfterSwitch } else { HookName::OnUndo };
        run_hook(&self.stored, &self.workflow, hook, direction).await?;
        self.stored.delete::<Unsettled>().await
    }

    async fn move_reads(&self, change: &TrafficChange) -> Result<()> {
        let mut reads = change.clone();
        reads.types.remove(&TrafficType::Primary);
        let (membership, stored) = self.route().await?;
        let (current, database) =
            (stored.read().await?, membership.database(change.direction.to()));
        let change = |before: Option<Route>| {
            let mut route = before.unwrap_or_else(|| current.clone());
            membership.placements(&mut route).for_each(|it| send(it, &reads, database));
            Ok(route)
        };
        stored.update(change).await
    }
}
