//! MySQL's side of the proxy: logins, sessions, and what it takes to move them.

mod account;
mod inspect;
mod key;
mod link;
mod login;
mod names;
mod pins;
mod session;
mod state;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use segue_mysqlclient::Error;
use segue_wire::{Malformed, mysql::Failure};
use tokio::net::TcpStream;

use self::login::Door;
use self::session::{Handle, Session};
use crate::traffic::Board;
use crate::{Options, clients, lock};

/// Connection ids start here, far above a server's own, and stay positive as 32-bit integers.
const FIRST_ID: u32 = 1 << 30;

pub struct Frontend {
    board: Arc<Board>,
    door: Door,
    /// Starts at random, so that a KILL sent through another proxy finds nobody.
    next_id: AtomicU32,
    /// The sessions that are logged in, by the id that their clients were told.
    handles: Mutex<BTreeMap<u32, Arc<Handle>>>,
}

impl Frontend {
    pub fn new(options: &Options, board: Arc<Board>) -> segue_core::Result<Self> {
        let next_id = clients::random().map_or(0, u32::from_le_bytes).into();
        Ok(Self { board, door: Door::new(options)?, next_id, handles: Mutex::default() })
    }

    pub fn clients(&self) -> usize {
        lock(&self.handles).len()
    }

    pub async fn serve(self: Arc<Self>, socket: TcpStream, peer: SocketAddr) {
        let id = FIRST_ID + self.next_id.fetch_add(1, Relaxed) % FIRST_ID;
        if let Some((client, account)) =
            Box::pin(self.door.receive(socket, peer, id, &self.board)).await
        {
            Session::new(self, id, client, account).run().await;
        }
    }
}

/// Why a request is not passed on.
#[derive(Debug)]
enum Stop {
    /// The client is told, and may go on.
    Refused(Failure),
    /// The client is told, and its session ends.
    Fatal(Failure),
    /// A socket has closed.
    Gone,
}

impl Stop {
    fn unsupported(message: impl Into<String>) -> Self {
        Self::Refused(Failure::new(1235, "0A000", message))
    }

    fn denied(message: impl Into<String>) -> Self {
        Self::Fatal(Failure::new(1045, "28000", message))
    }

    /// Drivers take this SQLSTATE to mean that they must connect again.
    fn ended(message: impl Into<String>) -> Self {
        Self::Fatal(Failure::new(1053, "08S01", message))
    }

    fn message(&self) -> &str {
        match self {
            Self::Refused(failure) | Self::Fatal(failure) => &failure.message,
            Self::Gone => "the server closed the connection",
        }
    }
}

impl From<io::Error> for Stop {
    fn from(_: io::Error) -> Self {
        Self::Gone
    }
}

impl From<Malformed> for Stop {
    fn from(_: Malformed) -> Self {
        Self::Fatal(Failure::new(1835, "08S01", "malformed packet"))
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error {
            Error::Server { code, state, message, .. } => {
                Self::Fatal(Failure { code, state, message })
            }
            Error::Auth(reason) => Self::denied(format!("the proxy cannot log in: {reason}")),
            error => Self::ended(format!("the proxy cannot reach the server: {error}")),
        }
    }
}
