//! The proxy as its owner sees it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use segue_core::{Error, Finding, Result, Route, Severity};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::RwLock;

use crate::clients::{self, Protocol};
use crate::traffic::{Board, Hold};
use crate::workers::Workers;
use crate::{mysql, postgres};

/// Room for a whole pool that reconnects at once.
const BACKLOG: u32 = 4096;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// The ids under which clients know types, by name.
pub type TypeIds = BTreeMap<String, u32>;

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub listen: String,
    /// A URL of the engine whose protocol to speak. The default is the one that has the writes.
    pub upstream: Option<String>,
    pub cell: Option<String>,
    /// The certificate chain and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Names and passwords of the clients that log in by a challenge.
    pub users: Option<PathBuf>,
}

/// Sessions end when the last clone is dropped.
#[derive(Clone)]
pub struct Proxy(Arc<Inner>);

struct Inner {
    /// `None` once the proxy has shut down.
    listener: RwLock<Option<TcpListener>>,
    address: SocketAddr,
    board: Arc<Board>,
    protocol: Protocol,
    frontend: Frontend,
    workers: Workers,
}

#[derive(Clone)]
enum Frontend {
    Postgres(Arc<postgres::Frontend>),
    MySql(Arc<mysql::Frontend>),
}

impl Frontend {
    async fn serve(self, socket: std::net::TcpStream, peer: SocketAddr) {
        let Ok(socket) = clients::adopt(socket) else { return };
        match self {
            Self::Postgres(frontend) => frontend.serve(socket, peer).await,
            Self::MySql(frontend) => Box::pin(frontend.serve(socket, peer)).await,
        }
    }
}

impl Proxy {
    pub async fn bind(options: Options, route: Route) -> Result<Self> {
        let primary = &route.databases[route.rest.primary].url;
        let protocol = Protocol::of(options.upstream.as_ref().unwrap_or(primary))?;
        let board = Arc::new(Board::new(route, options.cell.clone()));
        let frontend = match protocol {
            Protocol::Postgres => {
                Frontend::Postgres(postgres::Frontend::new(&options, board.clone())?.into())
            }
            Protocol::MySql => {
                Frontend::MySql(mysql::Frontend::new(&options, board.clone())?.into())
            }
        };
        let cannot_listen = |error| {
            Error::failed(format!("cannot listen on {}: {error}", options.listen))
                .hint("give a free address and port, such as 127.0.0.1:6432")
        };
        let listener = listen(&options.listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let workers = Workers::start()
            .map_err(|error| Error::failed(format!("cannot start the proxy's threads: {error}")))?;
        let listener = RwLock::new(Some(listener));
        Ok(Self(Arc::new(Inner { listener, address, board, protocol, frontend, workers })))
    }

    /// Fails if no client could be served from the database at `url`.
    pub fn can_serve(url: &str) -> Result<()> {
        Protocol::of(url).map(drop)
    }

    pub fn local_address(&self) -> SocketAddr {
        self.0.address
    }

    /// Accepts clients, and returns only if the listener breaks. After [`Proxy::shut_down`] it
    /// waits for ever.
    pub async fn serve(&self) -> Error {
        let limit = getrlimit(Resource::Nofile);
        // A system that refuses still serves as many clients as it did before.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        if let Some(listener) = &*self.0.listener.read().await {
            tokio::select! {
                error = self.accept_all(listener) => return error,
                () = self.0.board.closing() => {}
            }
        }
        std::future::pending().await
    }

    async fn accept_all(&self, listener: &TcpListener) -> Error {
        let mut failing = false;
        loop {
            let accepted = listener.accept().await;
            match accepted.and_then(|(socket, peer)| Ok((socket.into_std()?, peer))) {
                Ok((socket, peer)) => {
                    failing = false;
                    self.0.workers.spawn(self.0.frontend.clone().serve(socket, peer));
                }
                Err(error) => {
                    if matches!(Errno::from_io_error(&error), Some(Errno::BADF | Errno::INVAL)) {
                        return Error::failed(format!("cannot accept clients: {error}"));
                    }
                    if !std::mem::replace(&mut failing, true) {
                        tracing::warn!("cannot accept a client, and will keep trying: {error}");
                    }
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }

    /// Each session moves at its next transaction boundary. An older revision is ignored.
    pub fn set_route(&self, route: Route) {
        self.0.board.set_route(route);
    }

    /// Says that the route has just been read from where it is kept.
    pub fn confirm_route(&self) {
        self.0.board.freshness.confirm();
    }

    /// Resolves when the route should be read at once.
    pub async fn route_wanted(&self) {
        self.0.board.freshness.wanted().await;
    }

    /// What would break if `next` became the route.
    pub async fn inspect(&self, next: &Route) -> Vec<Finding> {
        let mut findings = match &self.0.frontend {
            Frontend::Postgres(frontend) => frontend.inspect(next).await,
            Frontend::MySql(frontend) => frontend.inspect(next).await,
        };
        findings.extend(self.dead_end(next));
        findings.extend(self.0.board.splits.findings(next, self.0.board.cell()));
        findings
    }

    fn dead_end(&self, next: &Route) -> Option<Finding> {
        let protocol = self.0.protocol;
        let moves = self.0.board.moves(next, |url| protocol.cannot_reach(url).is_none());
        let database = moves.iter().find_map(|change| change.dead_end)?;
        let reason = protocol.cannot_reach(&next.databases[database].url)?;
        let message = format!("the proxy on {} will refuse its clients: {reason}", self.0.address);
        let remedy = "start the ported application with --after-switch";
        Some(Finding::new(Severity::Warning, "other-engine", message, remedy))
    }

    /// Opens the connections that `next` will need, so that the pause holds no login, and reports
    /// the sessions that could not be set up there.
    pub async fn prepare(&self, next: &Route) -> Vec<Finding> {
        match &self.0.frontend {
            Frontend::Postgres(frontend) => frontend.prepare(next).await,
            Frontend::MySql(frontend) => frontend.prepare(next).await,
        }
    }

    /// Adopts the ids that other proxies have given out, and returns them with this one's own.
    pub fn merge_type_ids(&self, known: &TypeIds) -> TypeIds {
        match &self.0.frontend {
            Frontend::Postgres(frontend) => frontend.merge_type_ids(known),
            Frontend::MySql(_) => known.clone(),
        }
    }

    /// Makes new primary transactions that `next` would send elsewhere wait, and returns once the
    /// open ones have ended. After `wait` it lets traffic flow again and describes those left.
    pub async fn hold(&self, next: &Route, wait: Duration) -> Result<Hold, Vec<String>> {
        let hold = self.0.board.hold(next, wait).await?;
        if let Frontend::Postgres(frontend) = &self.0.frontend {
            frontend.prepare_listeners(next).await;
        }
        Ok(hold)
    }

    /// Stops accepting, gives open transactions `grace` to end, and closes every session.
    pub async fn shut_down(&self, grace: Duration) {
        let close_listener = async { self.0.listener.write().await.take() };
        tokio::join!(self.0.board.close(grace), async { drop(close_listener.await) });
    }

    pub fn cell(&self) -> Option<&str> {
        self.0.board.cell()
    }

    /// How many clients are logged in.
    pub fn clients(&self) -> usize {
        match &self.0.frontend {
            Frontend::Postgres(frontend) => frontend.clients(),
            Frontend::MySql(frontend) => frontend.clients(),
        }
    }
}

async fn listen(address: &str) -> std::io::Result<TcpListener> {
    let mut outcome = Err(std::io::Error::other("the name has no address"));
    for address in tokio::net::lookup_host(address).await? {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        outcome = socket.bind(address).and_then(|()| socket.listen(BACKLOG));
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}
