//! PostgreSQL's side of the proxy: logins, sessions, and what it takes to move them.

mod account;
mod catalog;
mod handle;
mod inspect;
mod link;
mod login;
mod pipe;
mod routines;
mod script;
mod session;
mod state;
mod statement;
mod types;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use segue_wire::Malformed;
use tokio::net::TcpStream;

use self::catalog::Catalogs;
use self::handle::Handle;
use self::login::{Arrival, Door};
use self::session::Session;
use crate::traffic::Board;
use crate::{Options, TypeIds, lock};

pub struct Frontend {
    board: Arc<Board>,
    door: Door,
    catalogs: Catalogs,
    /// The sessions that are logged in, by seat.
    handles: Mutex<BTreeMap<u64, Arc<Handle>>>,
}

impl Frontend {
    pub fn new(options: &Options, board: Arc<Board>) -> segue_core::Result<Self> {
        let door = Door::new(options)?;
        Ok(Self { board, door, catalogs: Catalogs::default(), handles: Mutex::default() })
    }

    pub fn clients(&self) -> usize {
        lock(&self.handles).len()
    }

    pub fn merge_type_ids(&self, known: &TypeIds) -> TypeIds {
        self.catalogs.merge_type_ids(known)
    }

    pub async fn serve(self: Arc<Self>, socket: TcpStream, peer: SocketAddr) {
        // What only a login needs is boxed, so that an idle session does not carry it.
        match Box::pin(self.door.receive(socket, peer, &self.board)).await {
            Some(Arrival::Client(client, account)) => {
                Box::new(Session::new(self, client, account)).run().await;
            }
            Some(Arrival::Cancel { key, connection }) => {
                let handle = lock(&self.handles).values().find(|it| it.has_key(key)).cloned();
                if let Some(handle) = handle {
                    Box::pin(handle.cancel()).await;
                }
                // The client takes the close to mean that its request can hit no later statement.
                drop(connection);
            }
            None => {}
        }
    }
}

/// An error in the proxy's own words.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Complaint {
    code: String,
    message: String,
    hint: Option<String>,
}

impl Complaint {
    fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.to_owned(), message: message.into(), hint: None }
    }

    fn hint(self, hint: &str) -> Self {
        Self { hint: Some(hint.to_owned()), ..self }
    }

    fn encode(&self, severity: &str, out: &mut Vec<u8>) {
        let Self { code, message, hint } = self;
        segue_wire::protocol::backend::error(out, severity, code, message, hint.as_deref());
    }
}

/// Why a session ends.
#[derive(Debug)]
enum End {
    /// The client has gone, or has been told already.
    Quiet,
    Fatal(Box<Complaint>),
}

impl End {
    fn fatal(code: &str, message: impl Into<String>) -> Self {
        Complaint::new(code, message).into()
    }

    fn server_lost() -> Self {
        Self::fatal(code::CONNECTION_FAILURE, "the proxy lost its connection to the server")
    }
}

impl From<Complaint> for End {
    fn from(complaint: Complaint) -> Self {
        Self::Fatal(Box::new(complaint))
    }
}

impl From<Malformed> for End {
    fn from(_: Malformed) -> Self {
        Self::fatal(code::PROTOCOL_VIOLATION, "malformed message")
    }
}

/// SQLSTATEs.
mod code {
    pub const ADMIN_SHUTDOWN: &str = "57P01";
    pub const CANCELED: &str = "57014";
    pub const CONNECTION_FAILURE: &str = "08006";
    pub const FAILED_TRANSACTION: &str = "25P02";
    pub const LIMIT_EXCEEDED: &str = "54000";
    pub const NOT_AUTHORIZED: &str = "28000";
    pub const NOT_SUPPORTED: &str = "0A000";
    pub const PROTOCOL_VIOLATION: &str = "08P01";
    pub const READ_ONLY: &str = "25006";
    pub const SYSTEM_ERROR: &str = "58000";
    pub const UNKNOWN_DATABASE: &str = "3D000";
    pub const WRONG_PASSWORD: &str = "28P01";
}

fn random<const BYTES: usize>() -> Result<[u8; BYTES], End> {
    crate::clients::random()
        .ok_or_else(|| End::fatal(code::SYSTEM_ERROR, "the proxy has no source of random numbers"))
}
