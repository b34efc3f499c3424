//! Hands a logged-in socket to a caller that speaks the protocol itself.

use std::collections::HashMap;

pub use segue_net::Stream;

use super::Connection;
use crate::Canceller;

/// Why the server let the session in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Password,
    /// It asked for nothing over TCP, as with `trust`.
    Address,
    /// It asked for nothing over a Unix socket, as with `peer` or `trust`.
    LocalSocket,
}

pub struct Detached {
    pub stream: Box<dyn Stream>,
    /// What has been read from the stream and not yet used.
    pub unread: Vec<u8>,
    pub parameters: HashMap<String, String>,
    pub backend_pid: i32,
    pub canceller: Canceller,
    pub admission: Admission,
}

impl Connection {
    pub fn detach(self) -> Detached {
        Detached {
            backend_pid: self.backend_pid(),
            unread: self.wire.inbox.unread().to_vec(),
            stream: self.wire.stream,
            parameters: self.parameters,
            canceller: self.canceller,
            admission: self.admission,
        }
    }
}
