//! Keeps a running proxy in touch with the control store and with workers.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use segue_control::Responder;
use segue_core::{Result, Route, WorkflowName};
use segue_proxy::Proxy;
use tokio::sync::oneshot;

use super::Unsettled;
use super::membership::Membership;
use super::proxies::{ProxyRequest, REGISTRATION_KEY};
use super::routes::StoredRoute;
use crate::output::Output;
use crate::request::{Request, send};
use crate::stored::{Entry, Stored, control_error};

/// Changes are pushed. Reading as well covers one that was announced while we were frozen.
const CONFIRM_INTERVAL: Duration = Duration::from_millis(250);
/// Beyond the worker's own limit, before we conclude that it is frozen.
const HOLD_MARGIN: Duration = Duration::from_secs(1);
const LONGEST_LULL: Duration = Duration::from_secs(1);
/// After this, held clients are better served by an error from the fence than by more waiting.
const RECOVERY_PATIENCE: Duration = Duration::from_secs(30);
const RECOVERY_INTERVAL: Duration = Duration::from_millis(200);

pub struct Agent {
    proxy: Proxy,
    route: StoredRoute,
    owner: String,
    /// The revision of the route at which the ids of types were last shared.
    shared_at: AtomicU64,
    /// Dropping an entry ends that workflow's hold.
    holds: Mutex<HashMap<String, oneshot::Sender<Infallible>>>,
}

impl Agent {
    pub fn new(proxy: Proxy, route: StoredRoute, owner: String) -> Self {
        Self { proxy, route, owner, shared_at: AtomicU64::new(0), holds: Mutex::default() }
    }

    /// No worker holds the clients of a proxy that starts in the middle of its switch.
    pub async fn await_switches(&self) {
        let settled = async {
            while self.switching().await.is_ok_and(|workflows| !workflows.is_empty()) {
                tokio::time::sleep(RECOVERY_INTERVAL / 10).await;
            }
        };
        let _ = tokio::time::timeout(RECOVERY_PATIENCE, settled).await;
        let _ = self.confirm().await;
    }

    /// The route's workflows whose writes may be elsewhere than it says.
    async fn switching(&self) -> Result<Vec<Stored>> {
        let mut found = Vec::new();
        for name in self.route.store.workflows(Unsettled::KEY).await.map_err(control_error)? {
            let stored = Stored { store: self.route.store.clone(), name: name.parse()? };
            if stored.get::<Unsettled>().await?.is_some_and(|it| !it.is_routed)
                && stored.get::<Membership>().await?.is_some_and(|it| it.route == self.route.name)
            {
                found.push(stored);
            }
        }
        Ok(found)
    }

    /// A hold's end tells only the proxies that were there when the worker died.
    async fn recover_abandoned(&self) -> Result<()> {
        for stored in self.switching().await? {
            if stored.holder().await?.is_none() {
                send::<()>(&stored, &Output::silent(), Request::Recover).await?;
            }
        }
        Ok(())
    }

    async fn share_type_ids(&self) -> Result<()> {
        self.route.share_type_ids(|known| self.proxy.merge_type_ids(known)).await
    }

    /// Registers before it reads, so that a change is either read here or announced to us.
    pub async fn confirm(&self) -> Result<()> {
        let (store, pid) = (&self.route.store, std::process::id());
        if store.get::<u32>(&self.owner, REGISTRATION_KEY).await.map_err(control_error)?.is_none() {
            store.put(&self.owner, REGISTRATION_KEY, &pid).await.map_err(control_error)?;
        }
        let route = self.route.read().await?;
        if self.shared_at.swap(route.revision, Ordering::Relaxed) != route.revision {
            self.share_type_ids().await?;
        }
        self.proxy.set_route(route);
        self.proxy.confirm_route();
        Ok(())
    }

    pub async fn keep_confirming(&self) -> Infallible {
        let mut failing = false;
        loop {
            let _ = tokio::time::timeout(CONFIRM_INTERVAL, self.proxy.route_wanted()).await;
            let error = self.recover_abandoned().await.and(self.confirm().await).err();
            if let Some(error) = error.as_ref().filter(|_| !failing) {
                tracing::warn!("serving the last known route: {error}");
            }
            failing = error.is_some();
        }
    }

    pub async fn answer(self: Arc<Self>, request: ProxyRequest, mut responder: Responder) {
        let _ = match request {
            ProxyRequest::Ping => responder.send(&(self.proxy.clients(), self.proxy.cell())).await,
            ProxyRequest::Inspect { next } => {
                responder.send(&self.proxy.inspect(&next).await).await
            }
            ProxyRequest::Prepare { next } => {
                let findings = self.proxy.prepare(&next).await;
                if let Err(error) = self.share_type_ids().await {
                    tracing::warn!("cannot store the ids of types: {error}");
                }
                responder.send(&findings).await
            }
            ProxyRequest::Hold { workflow, next, wait, most } => {
                return self.hold(workflow, &next, wait, most, responder).await;
            }
            ProxyRequest::Lull { next, wait } => {
                let held = self.proxy.hold(&next, wait).await;
                let sent = responder.send(&held.as_ref().err().cloned().unwrap_or_default()).await;
                if held.is_ok() {
                    let _ = tokio::time::timeout(LONGEST_LULL, responder.closed()).await;
                }
                sent
            }
            ProxyRequest::Announce { route, release } => {
                route.into_iter().for_each(|route| self.proxy.set_route(route));
                release.iter().for_each(|workflow| drop(self.holds().remove(workflow.as_str())));
                responder.send(&()).await
            }
        };
    }

    async fn hold(
        &self,
        workflow: WorkflowName,
        next: &Route,
        wait: Duration,
        most: Duration,
        mut responder: Responder,
    ) {
        let (release, mut released) = oneshot::channel();
        self.holds().insert(workflow.to_string(), release);
        let held = tokio::select! {
            held = self.proxy.hold(next, wait) => held,
            _ = &mut released => return,
        };
        let _ = responder.send(&held.as_ref().err().cloned().unwrap_or_default()).await;
        let Ok(_hold) = held else { return };
        tokio::select! {
            biased;
            _ = &mut released => return,
            _ = tokio::time::timeout(most + HOLD_MARGIN, responder.closed()) => {}
        }
        // Recovery releases the hold half-way through, and goes on to the hooks.
        tracing::warn!("the worker of {workflow} left clients waiting; recovering its switch");
        let recovery =
            tokio::spawn(recover(Stored { store: self.route.store.clone(), name: workflow }));
        tokio::select! {
            _ = released => {}
            _ = tokio::time::timeout(RECOVERY_PATIENCE, recovery) => drop(self.confirm().await),
        }
    }

    fn holds(&self) -> std::sync::MutexGuard<'_, HashMap<String, oneshot::Sender<Infallible>>> {
        self.holds.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn recover(stored: Stored) {
    let deadline = tokio::time::Instant::now() + RECOVERY_PATIENCE;
    while let Err(error) = send::<()>(&stored, &Output::silent(), Request::Recover).await {
        if tokio::time::Instant::now() > deadline {
            return tracing::error!("cannot recover workflow {}: {error}", stored.name);
        }
        tokio::time::sleep(RECOVERY_INTERVAL).await;
    }
}
