//! The right to run a workflow, and the requests that come with it.

use std::{io, net::Ipv4Addr, time::Duration};

use serde::de::DeserializeOwned;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::claims::Claims;
use crate::presence::Presence;
use crate::{Error, Holder, Responder, Result, listener};

const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);
const QUEUED_REQUESTS: usize = 64;

/// Renews itself until it is released or dropped.
///
/// A process that was frozen learns only afterwards that it was replaced, so a lease alone must
/// not guard writes.
#[derive(Debug)]
pub struct Lease {
    claims: Claims,
    holder: Holder,
    lost: CancellationToken,
    requests: Mutex<mpsc::Receiver<(String, Responder)>>,
    _presence: Presence,
    tasks: JoinSet<()>,
}

impl Lease {
    pub(crate) async fn take(claims: &Claims, workflow: &str) -> Result<Option<Self>> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(Error::Listen)?;
        let address = socket.local_addr().map_err(Error::Listen)?.to_string();
        let Some((holder, presence)) = claims.take(workflow, address).await? else {
            return Ok(None);
        };
        let (sender, requests) = mpsc::channel(QUEUED_REQUESTS);
        let (lost, mut tasks) = (CancellationToken::new(), JoinSet::new());
        tasks.spawn(listener::serve(socket, holder.token.clone(), sender));
        tasks.spawn(renew_until_lost(claims.clone(), holder.clone(), lost.clone()));
        let (claims, requests) = (claims.clone(), Mutex::new(requests));
        Ok(Some(Self { claims, holder, lost, requests, _presence: presence, tasks }))
    }

    /// Resolves once another process has taken the lease.
    pub async fn lost(&self) {
        self.lost.cancelled().await;
    }

    /// The next authenticated request. One that is not a `Req` is hung up on. Cancel-safe.
    pub async fn accept<Req: DeserializeOwned>(&self) -> Result<(Req, Responder)> {
        let mut requests = self.requests.lock().await;
        while let Some((json, responder)) = requests.recv().await {
            match serde_json::from_str(&json) {
                Ok(request) => return Ok((request, responder)),
                Err(error) => tracing::warn!("{}", Error::unreadable("a request", &error)),
            }
        }
        Err(Error::Listen(io::Error::other("the listener has stopped")))
    }

    /// Frees the lease for others. Cannot fail: dropping the presence is enough for that.
    pub async fn release(mut self) {
        self.tasks.shutdown().await;
        if let Err(error) = self.claims.give_up(&self.holder).await {
            tracing::debug!("cannot tidy up a released lease: {error}");
        }
    }
}

async fn renew_until_lost(claims: Claims, holder: Holder, lost: CancellationToken) {
    loop {
        tokio::time::sleep(RENEWAL_INTERVAL).await;
        match claims.renew(&holder).await {
            Ok(true) => {}
            Ok(false) => return lost.cancel(),
            Err(error) => tracing::warn!("cannot renew the lease: {error}"),
        }
    }
}
