//! Runs a proxy, and keeps it in touch with the control store and with workers.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use segue_control::{Responder, Store};
use segue_core::{Error, Result, Route, WorkflowName};
use segue_proxy::{Options, Proxy};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::args::ProxyArgs;
use crate::connect;
use crate::host::stop_signal;
use crate::output::{Exit, Output};
use crate::request::{Request, send};
use crate::stored::{Stored, control_error};
use crate::traffic::proxies::{ProxyRequest, REGISTRATION_KEY, owner_prefix};
use crate::traffic::routes::{StoredRoute, same_database};

/// Changes are pushed. Reading as well covers one that was announced while we were frozen.
const CONFIRM_INTERVAL: Duration = Duration::from_millis(250);
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);
/// Beyond the worker's own limit, before we conclude that it is frozen.
const HOLD_MARGIN: Duration = Duration::from_secs(1);
/// After this, held clients are better served by an error from the fence than by more waiting.
const RECOVERY_PATIENCE: Duration = Duration::from_secs(30);
const RECOVERY_INTERVAL: Duration = Duration::from_millis(200);

pub async fn proxy(store: Store, args: ProxyArgs, output: &Output) -> Result<Exit> {
    let route = StoredRoute { store: store.clone(), name: args.route.clone() };
    set_up_route(&route, &args).await?;
    let stop = stop_signal();
    let tls = args.tls_cert.zip(args.tls_key);
    let options = Options { listen: args.listen, cell: args.cell, tls, users: args.users };
    let proxy = Proxy::bind(options, route.read().await?).await?;

    let owner = format!("{}{:016x}", owner_prefix(&route.name), fastrand::u64(..));
    let lease = store.try_lease(&owner).await.map_err(control_error)?;
    let lease =
        lease.ok_or_else(|| Error::failed("another proxy has drawn the same name; start again"))?;
    forget_dead_proxies(&store).await?;
    let agent = Arc::new(Agent { proxy: proxy.clone(), route, owner, holds: Mutex::default() });
    agent.confirm().await?;
    let (name, address) = (&agent.route.name, proxy.local_address());
    output.result(&json!({"route": name, "listening": address}), || {
        format!("route {name} is served on {address}")
    });

    let answer = async {
        let mut requests = JoinSet::new();
        loop {
            let (request, responder) = lease.accept().await.map_err(control_error)?;
            while requests.try_join_next().is_some() {}
            requests.spawn(agent.clone().answer(request, responder));
        }
    };
    // Workers are answered to the last, so that a switch can still hold the remaining clients.
    let serve = async {
        tokio::select! {
            error = proxy.serve() => return Err(error),
            () = stop => {}
        }
        proxy.shut_down(SHUTDOWN_GRACE).await;
        Ok(Exit::Done)
    };
    let result = tokio::select! {
        result = serve => result,
        result = answer => result,
        never = agent.keep_confirming() => match never {},
    };
    let _ = store.delete(&agent.owner, REGISTRATION_KEY).await;
    result
}

/// `--upstream` only creates a route. Later it may name a database that traffic has left.
async fn set_up_route(route: &StoredRoute, args: &ProxyArgs) -> Result<()> {
    let Some(upstream) = &args.upstream else { return Ok(()) };
    let (url, replicas) =
        (connect::client_url(upstream)?, connect::client_replicas(&args.replica)?);
    let name = &route.name;
    if route.get().await?.is_none()
        && let Some(other) = StoredRoute::serving(&route.store, &url).await?
    {
        return Err(Error::failed(format!("route {} serves that database already", other.name))
            .hint(format!("run this proxy for it: segue proxy {}", other.name)));
    }
    let change = |before: Option<Route>| {
        let mut route = before.unwrap_or_else(|| Route::to(url.clone()));
        let Some(database) = route.databases.iter_mut().rfind(|d| same_database(&d.url, &url))
        else {
            return Err(Error::failed(format!(
                "route {name} exists, and leads to other databases"
            ))
            .hint("leave out --upstream, or choose another name"));
        };
        database.url = url;
        if !replicas.is_empty() {
            database.replicas = replicas;
        }
        Ok(route)
    };
    route.update(None, change).await
}

/// One that is only frozen registers again when it wakes.
async fn forget_dead_proxies(store: &Store) -> Result<()> {
    for owner in store.workflows(REGISTRATION_KEY).await.map_err(control_error)? {
        if store.holder(&owner).await.map_err(control_error)?.is_none() {
            store.delete(&owner, REGISTRATION_KEY).await.map_err(control_error)?;
        }
    }
    Ok(())
}

struct Agent {
    proxy: Proxy,
    route: StoredRoute,
    owner: String,
    /// Dropping an entry ends that workflow's hold.
    holds: Mutex<HashMap<String, oneshot::Sender<Infallible>>>,
}

impl Agent {
    /// Registers before it reads, so that a change is either read here or announced to us.
    async fn confirm(&self) -> Result<()> {
        let (store, pid) = (&self.route.store, std::process::id());
        if store.get::<u32>(&self.owner, REGISTRATION_KEY).await.map_err(control_error)?.is_none() {
            store.put(&self.owner, REGISTRATION_KEY, &pid).await.map_err(control_error)?;
        }
        self.proxy.set_route(self.route.read().await?);
        self.proxy.confirm_route();
        Ok(())
    }

    async fn keep_confirming(&self) -> Infallible {
        let mut failing = false;
        loop {
            let _ = tokio::time::timeout(CONFIRM_INTERVAL, self.proxy.route_wanted()).await;
            let error = self.confirm().await.err();
            if let Some(error) = error.as_ref().filter(|_| !failing) {
                tracing::warn!("serving the last known route: {error}");
            }
            failing = error.is_some();
        }
    }

    async fn answer(self: Arc<Self>, request: ProxyRequest, mut responder: Responder) {
        let _ = match request {
            ProxyRequest::Ping => responder.send(&self.proxy.clients()).await,
            ProxyRequest::Inspect { next } => {
                responder.send(&self.proxy.inspect(&next).await).await
            }
            ProxyRequest::Prepare { next } => {
                responder.send(&self.proxy.prepare(&next).await).await
            }
            ProxyRequest::Hold { workflow, next, wait, most } => {
                return self.hold(workflow, &next, wait, most, responder).await;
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
