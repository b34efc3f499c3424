//! `proxy`: serves a route until a signal comes.

use std::sync::Arc;
use std::time::Duration;

use segue_control::Store;
use segue_core::{Error, Result, Route};
use segue_proxy::{Options, Proxy};
use serde_json::json;
use tokio::task::JoinSet;

use crate::args::ProxyArgs;
use crate::connect;
use crate::host::stop_signal;
use crate::output::{Exit, Output};
use crate::stored::control_error;
use crate::traffic::agent::Agent;
use crate::traffic::proxies::{REGISTRATION_KEY, owner_prefix};
use crate::traffic::routes::{StoredRoute, same_database};

const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

pub async fn proxy(store: Store, args: ProxyArgs, output: &Output) -> Result<Exit> {
    let route = StoredRoute { store: store.clone(), name: args.route.clone() };
    set_up_route(&route, &args).await?;
    let stop = stop_signal();
    let tls = args.tls_cert.zip(args.tls_key);
    let upstream = args.upstream.as_deref().map(connect::client_url).transpose()?;
    let options =
        Options { listen: args.listen, upstream, cell: args.cell, tls, users: args.users };
    let proxy = Proxy::bind(options, route.read().await?).await?;

    let owner = format!("{}{:016x}", owner_prefix(&route.name), fastrand::u64(..));
    let lease = store.try_lease(&owner).await.map_err(control_error)?;
    let lease =
        lease.ok_or_else(|| Error::failed("another proxy has drawn the same name; start again"))?;
    forget_dead_proxies(&store).await?;
    let (name, address) = (route.name.clone(), proxy.local_address());
    let agent = Arc::new(Agent::new(proxy.clone(), route, owner.clone()));
    agent.confirm().await?;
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
            error = async { agent.await_switches().await; proxy.serve().await } => return Err(error),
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
    let _ = store.delete(&owner, REGISTRATION_KEY).await;
    result
}

/// `--upstream` only creates a route. Later it may name a database that traffic has left.
async fn set_up_route(route: &StoredRoute, args: &ProxyArgs) -> Result<()> {
    let Some(upstream) = &args.upstream else { return Ok(()) };
    let (url, replicas) =
        (connect::client_url(upstream)?, connect::client_replicas(&args.replica)?);
    Proxy::can_serve(&url)?;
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
        database.url = url.clone();
        if !replicas.is_empty() {
            database.replicas = replicas.clone();
        }
        Ok(route)
    };
    route.update(change).await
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
